"""Handles on a predictor's inputs and outputs. They stay valid from one run to the next."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager import tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import TensorType
from sampan.engine.runtime.buffers import Array
from sampan.static.builder import dynamic_mode


class DataType(enum.Enum):
    """The element types of inputs and outputs."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """The size of one element."""
    return dtypes.BY_LABEL[dtype.name.lower()].itemsize


class Tensor:
    """One input or output of a predictor."""

    def __init__(self, name: str, declared: TensorType) -> None:
        self._name, self._declared = name, declared
        self._shape = list(declared.shape)
        self._value: tensor.Tensor | None = None

    def _hold(self, value: tensor.Tensor) -> None:
        self._value, self._shape = value, list(value.shape)

    def _check(self, shape: Sequence[int], dtype: Any) -> None:
        # As in Paddle, an input may have other extents than those it was exported with.
        wanted = self._declared
        if len(shape) != wanted.ndim or dtype != wanted.dtype.numpy:
            raise ValueError(f"the input '{self._name}' must be {wanted}, not {dtype}{list(shape)}")

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce the shape of the next data. `copy_from_cpu` does not need that."""
        self._shape = [int(n) for n in shape]

    def copy_from_cpu(self, data: Array) -> None:
        """Take a copy of an array."""
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu: expected an array, but got {type(data).__name__}")
        self._check(data.shape, data.dtype)
        with dynamic_mode():
            self._hold(tensor.upload(data))

    def share_external_data(self, data: tensor.Tensor) -> None:
        """Use a tensor itself, with the values that it has at each run."""
        if not isinstance(data, tensor.Tensor):
            raise TypeError(f"share_external_data: expected a tensor, not {type(data).__name__}")
        self._check(data.shape, data.dtype.numpy)
        self._hold(data)

    def copy_to_cpu(self) -> Array:
        """A copy of its values."""
        if self._value is None:
            raise RuntimeError(f"'{self._name}' has no data yet; set the inputs and call run")
        return self._value.numpy()

    def shape(self) -> list[int]:
        """Its extents; before it has data, those that the model declares."""
        return list(self._shape)

    def type(self) -> DataType:
        """Its element type."""
        return DataType[self._declared.dtype.label.upper()]

    def lod(self) -> list[list[int]]:
        """Empty: no tensor has levels of detail."""
        return []

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Refused, unless `lod` is empty."""
        if len(lod):
            raise NotImplementedError("set_lod: tensors with LoD are not supported")
