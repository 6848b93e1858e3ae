"""Initializers that draw nothing at random."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan.engine.eager.inplace import rebind
from sampan.engine.eager.tensor import Tensor, detached, upload
from sampan.engine.ir.types import TensorType
from sampan.engine.ops import creation, elementwise
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.initializer.initializer import Initializer


class ConstantInitializer(Initializer):
    """The older spelling of `Constant`."""

    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        if value is None:
            raise ValueError("Constant: the value cannot be None")
        self._value = value

    def _values(self, like: TensorType) -> Tensor:
        value = detached(self._value) if isinstance(self._value, Tensor) else self._value
        return creation.full_like(like, value, dtype=like.dtype)


class Constant(ConstantInitializer):
    """One value everywhere."""

    def __init__(self, value: float = 0.0) -> None:
        super().__init__(value)


class Assign(Initializer):
    """The values of an array, a list or a tensor. The parameter takes their shape as well."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        if isinstance(value, Tensor):
            self._value = elementwise.assign(detached(value))
        elif isinstance(value, np.ndarray | list | tuple):
            self._value = np.array(value)
        else:
            raise TypeError(
                f"Assign: expected an array, list or tensor, got {type(value).__name__}"
            )

    def forward(self, var: Tensor, block: Any = None) -> None:
        """Write the values into `var`."""
        if tuple(self._value.shape) == var._type.shape or not in_dynamic_mode():
            super().forward(var, block)
        else:
            rebind(var, self._values(var._type))

    def _values(self, like: TensorType) -> Tensor:
        value = self._value
        if not isinstance(value, Tensor):
            if value.dtype != np.uint16:
                return upload(value, like.dtype)
            value = upload(value.view("bfloat16"))
        return elementwise.cast(value, dtype=like.dtype)


class Dirac(Initializer):
    """A convolution's weight that passes as many channels through unchanged as it can."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        if not isinstance(groups, int) or groups < 1:
            raise AssertionError(f"Dirac: groups must be a positive integer, but got {groups!r}")
        self._groups = groups

    def forward(self, param: Tensor, block: Any = None) -> None:
        """Write the initial values into `param`."""
        super().forward(param, block)

    def _values(self, like: TensorType) -> Tensor:
        if like.ndim not in (3, 4, 5) or like.shape[0] % self._groups:
            raise AssertionError(
                f"Dirac: {list(like.shape)} is not the weight of a convolution with "
                f"groups={self._groups}"
            )
        outputs, inputs, *kernel = like.shape
        weight = np.zeros(like.shape, "float32")
        identity = np.eye(outputs // self._groups, inputs)
        centre: Any = (..., *(k // 2 for k in kernel))
        weight[centre] = np.tile(identity, (self._groups, 1))
        return upload(weight)


class Bilinear(Initializer):
    """The weight with which a transposed convolution interpolates bilinearly."""

    def _values(self, like: TensorType) -> Tensor:
        if like.ndim != 4 or like.shape[2] != like.shape[3]:
            raise ValueError(f"Bilinear: the weight must be [a, b, k, k], not {list(like.shape)}")
        size = like.shape[3]
        tent = 1 - np.abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2)
        return upload(np.broadcast_to(np.outer(tent, tent), like.shape), like.dtype)
