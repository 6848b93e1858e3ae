"""Initializers, with their old names and arguments. A seed other than 0 fixes the draw."""

from __future__ import annotations

from sampan.nn import initializer as current
from sampan.nn.initializer import (
    Bilinear,
    Initializer,
    NumpyArrayInitializer,
    set_global_initializer,
)

__all__ = [
    "MSRA", "Bilinear", "BilinearInitializer", "Constant", "ConstantInitializer", "Initializer",
    "MSRAInitializer", "Normal", "NormalInitializer", "NumpyArrayInitializer", "TruncatedNormal",
    "TruncatedNormalInitializer", "Uniform", "UniformInitializer", "Xavier", "XavierInitializer",
    "set_global_initializer",
]  # fmt: skip


class Normal(current.Normal):
    """Normal values with mean `loc` and deviation `scale`."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(loc, scale)
        self._seed = seed


class TruncatedNormal(current.TruncatedNormal):
    """Normal values within two deviations of `loc`."""

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(loc, scale, loc - 2 * scale, loc + 2 * scale)
        self._seed = seed


class Uniform(current.Uniform):
    """Uniform values between `low` and `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        super().__init__(low, high)
        self._seed = seed


Constant = ConstantInitializer = current.ConstantInitializer
MSRA = MSRAInitializer = current.MSRAInitializer
Xavier = XavierInitializer = current.XavierInitializer
BilinearInitializer, NormalInitializer = Bilinear, Normal
TruncatedNormalInitializer, UniformInitializer = TruncatedNormal, Uniform
