"""The Gumbel distribution."""

from __future__ import annotations

import math

import numpy as np

from sampan import tensor as T
from sampan.distribution._common import Parameter, SampleShape, broadcast, like
from sampan.distribution.distribution import Distribution
from sampan.distribution.exponential import Exponential
from sampan.distribution.transform.base import Transform
from sampan.distribution.transform.basic import AffineTransform
from sampan.distribution.transformed_distribution import TransformedDistribution
from sampan.engine.eager.tensor import Tensor


class Gumbel(TransformedDistribution):
    """The limit of the largest of many draws, with its mode at `loc`."""

    def __init__(self, loc: Parameter, scale: Parameter) -> None:
        self.loc, self.scale = broadcast(loc, scale)
        self.base_dist = Exponential(T.ones_like(self.loc))
        self.transforms = (_Logarithm(), AffineTransform(self.loc, -self.scale))
        super().__init__(self.base_dist, self.transforms)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return self.scale * (math.pi / math.sqrt(6))

    def sample(self, shape: SampleShape = []) -> Tensor:
        return Distribution.sample(self, shape)

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self.loc - like(self.loc, value)) / self.scale
        return z - z.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of `value` or less."""
        return (-((self.loc - value) / self.scale).exp()).exp()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)


class _Logarithm(Transform):
    def _forward(self, x: Tensor) -> Tensor:
        return x.log()
