"""Penalties on the size of weights, which an optimizer adds to their gradients."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.elementwise import sign

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    """The base of penalties. Called with a parameter, one gives the penalty's gradient."""

    def __call__(self, param: Tensor, grad: Tensor, block: Any = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")


class _Scaled(WeightDecayRegularizer):
    def __init__(self, coeff: float = 0.0) -> None:
        if coeff is None:
            raise AssertionError(f"{type(self).__name__}: coeff must be a number, but got None")
        self._coeff = coeff

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(_Scaled):
    """The penalty `coeff * sum(abs(w))`."""

    def __call__(self, param: Tensor, grad: Tensor, block: Any = None) -> Tensor:
        return sign(param) * self._coeff


class L2Decay(_Scaled):
    """The penalty `coeff * sum(w * w) / 2`."""

    def __call__(self, param: Tensor, grad: Tensor, block: Any = None) -> Tensor:
        return param * self._coeff
