"""The Cauchy distribution."""

from __future__ import annotations

import math

from sampan.distribution._common import Parameter, SampleShape, broadcast, like, open_unit
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class Cauchy(Distribution):
    """A bell with its median at `loc` and its quartiles `scale` away. It has no moments."""

    def __init__(self, loc: Parameter, scale: Parameter, name: str | None = None) -> None:
        self.loc, self.scale = broadcast(loc, scale)
        self.name, self.dtype = name or "Cauchy", self.loc.dtype
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        raise ValueError("a Cauchy distribution has no mean, variance or standard deviation")

    variance = stddev = mean

    def sample(self, shape: SampleShape = [], name: str | None = None) -> Tensor:
        return super().sample(shape)

    def rsample(self, shape: SampleShape = [], name: str | None = None) -> Tensor:
        return self.loc + self.scale * (math.pi * (open_unit(self.loc, shape) - 0.5)).tan()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (like(self.loc, value) - self.loc) / self.scale
        return -z.square().log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of `value` or less."""
        return ((like(self.loc, value) - self.loc) / self.scale).atan() / math.pi + 0.5

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()
