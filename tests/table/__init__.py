"""The table of value and gradient tests. Each module here lists the `CASES` of one area."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """`function` on tensors must equal `expected` on float64 arrays, for the arrays of `inputs`.

    Either may return several results. Gradients, up to the order `gradients`, are checked for all
    floating-point inputs.
    """

    name: str
    function: Callable
    expected: Callable
    inputs: Callable
    gradients: int = 2


class Draw:
    """Seeded inputs, either small or large enough for full tiles, tails and several threads."""

    def __init__(self, large):
        self.large = large
        self.rng = np.random.default_rng(7)
        self.rows, self.columns = (131, 267) if large else (3, 5)

    def pick(self, small, large):
        return large if self.large else small

    def _shape(self, shape):
        return shape or (self.rows, self.columns)

    def normal(self, *shape):
        return self.rng.standard_normal(self._shape(shape))

    def uniform(self, low, high, *shape):
        return self.rng.uniform(low, high, self._shape(shape))

    def distinct(self, *shape):
        """Values that still differ in float32, for anything that picks an extreme or sorts."""
        size = np.prod(self._shape(shape))
        return self.rng.permutation(np.linspace(-2, 2.1, size)).reshape(self._shape(shape))

    def integers(self, low, high, *shape):
        return self.rng.integers(low, high, self._shape(shape))

    def mask(self, *shape):
        return self.rng.random(self._shape(shape)) < 0.5


def all_cases():
    areas = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return {
        f"{area}.{case.name}": case
        for area in areas
        for case in importlib.import_module(f"table.{area}").CASES
    }
