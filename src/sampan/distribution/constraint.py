"""Sets that values may be required to lie in."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor


class Constraint:
    """A set of values. Calling it says which of some values belong."""

    def __call__(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not say what belongs to it")

    def check(self, value: Tensor) -> Tensor:
        """Which of `value` belong."""
        return self(value)


class Real(Constraint):
    """All but NaN."""

    def __call__(self, value: Tensor) -> Tensor:
        return value == value


class Range(Constraint):
    """From `lower` to `upper`, both included."""

    def __init__(self, lower: Any, upper: Any) -> None:
        self._lower, self._upper = lower, upper

    def __call__(self, value: Tensor) -> Tensor:
        return (value >= self._lower) & (value <= self._upper)


class Positive(Constraint):
    """Zero and above."""

    def __call__(self, value: Tensor) -> Tensor:
        return value >= 0


class Simplex(Constraint):
    """Vectors of probabilities that sum to 1."""

    def __call__(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


real, positive, simplex = Real(), Positive(), Simplex()
