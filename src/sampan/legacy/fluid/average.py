"""A running mean on the host."""

from __future__ import annotations

from typing import Any

import numpy as np


class WeightedAverage:
    """The weighted mean of numbers or arrays."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all values."""
        self._total: Any = 0.0
        self._weight = 0.0

    def add(self, value: Any, weight: Any) -> None:
        """Take in one value."""
        weight = np.asarray(weight).item()
        self._total = self._total + np.asanyarray(value, "float64") * weight
        self._weight += weight

    def eval(self) -> Any:
        """The mean so far."""
        if not self._weight:
            raise ValueError(f"{type(self).__name__}: there is no value yet")
        return self._total / self._weight
