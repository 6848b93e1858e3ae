"""The uniform distribution."""

from __future__ import annotations

import math

from sampan import tensor as T
from sampan.distribution._common import Parameter, SampleShape, broadcast, like, repeated
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class Uniform(Distribution):
    """Even over the interval from `low` to `high`. As in Paddle, both ends have density 0."""

    def __init__(self, low: Parameter, high: Parameter, name: str | None = None) -> None:
        self.low, self.high = broadcast(low, high)
        self.name, self.dtype = name or "Uniform", self.low.dtype
        super().__init__(self.low.shape)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def sample(self, shape: SampleShape = [], seed: int = 0) -> Tensor:
        """Draws, which as in Paddle are differentiable. A `seed` other than 0 fixes them."""
        unit = T.uniform_(T.zeros_like(repeated(self.low, shape)), 0.0, 1.0, seed)
        return self.low + unit * (self.high - self.low)

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return self.sample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        value = like(self.low, value)
        return T.where((self.low < value) & (value < self.high), -self.entropy(), -math.inf)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
