"""The Laplace distribution."""

from __future__ import annotations

import math

from sampan import tensor as T
from sampan.distribution._common import Parameter, SampleShape, broadcast, like, open_unit
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class Laplace(Distribution):
    """A density that falls by a factor of e for each `scale` away from `loc`."""

    def __init__(self, loc: Parameter, scale: Parameter) -> None:
        self.loc, self.scale = broadcast(loc, scale)
        super().__init__(self.loc.shape)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return math.sqrt(2) * self.scale

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return self.icdf(open_unit(self.loc, shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return -(like(self.loc, value) - self.loc).abs() / self.scale - (2 * self.scale).log()

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of `value` or less."""
        z = (like(self.loc, value) - self.loc) / self.scale
        tail = T.where(z < 0, z, -z).exp() / 2
        return T.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        u = like(self.loc, value)
        distance = -(2 * T.where(u < 0.5, u, 1 - u)).log()
        return self.loc + self.scale * T.where(u < 0.5, -distance, distance)
