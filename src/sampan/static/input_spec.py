"""The description of an input that `jit.to_static` builds a program for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.dtypes import as_dtype
from sampan.engine.ir.types import UNKNOWN


def _extent(axis: int, n: Any) -> int:
    if n is None:
        return UNKNOWN
    if not isinstance(n, int | np.integer):
        raise ValueError(f"InputSpec: shape[{axis}] must be an int or None, but is {n!r}")
    return max(int(n), UNKNOWN)


class InputSpec:
    """A tensor's shape, dtype and name. An extent of None or -1 may differ between calls."""

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: Any = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise TypeError(f"InputSpec: the shape must be a list or a tuple, but is {shape!r}")
        self.shape = tuple(_extent(axis, n) for axis, n in enumerate(shape))
        self.dtype = None if dtype is None else as_dtype(dtype)
        self.name = name
        self.stop_gradient = stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> Self:
        """The description of a tensor, under its own name unless another is given."""
        if not isinstance(tensor, Tensor):
            raise ValueError(f"from_tensor: expected a tensor, but got {type(tensor).__name__}")
        return cls(tensor._type.shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray[Any, Any], name: str | None = None) -> Self:
        """The description of an array."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> Self:
        """Put an axis in front of the shape, in place."""
        if isinstance(batch_size, list | tuple):
            if len(batch_size) != 1:
                raise ValueError(f"batch: expected one batch size, but got {batch_size}")
            batch_size = batch_size[0]
        elif not isinstance(batch_size, int):
            raise TypeError(f"batch: the batch size must be an int, but is {batch_size!r}")
        self.shape = (_extent(0, batch_size), *self.shape)
        return self

    def unbatch(self) -> Self:
        """Take the first axis off the shape, in place."""
        if not self.shape:
            raise ValueError("unbatch: the shape has no axis to take off")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.stop_gradient))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype}, name={self.name}, "
            f"stop_gradient={self.stop_gradient})"
        )
