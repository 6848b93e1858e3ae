"""Student's t distribution."""

from __future__ import annotations

import math

from sampan import tensor as T
from sampan.distribution._common import (
    Parameter,
    SampleShape,
    broadcast,
    like,
    positive,
    standard_gamma,
)
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class StudentT(Distribution):
    """A bell around `loc`, whose tails are the heavier the fewer degrees of freedom `df` it has."""

    def __init__(
        self, df: Parameter, loc: Parameter, scale: Parameter, name: str | None = None
    ) -> None:
        df, self.loc, scale = broadcast(df, loc, scale)
        self.df, self.scale = positive(df, "StudentT: df"), positive(scale, "StudentT: scale")
        self.name = name or "StudentT"
        super().__init__(df.shape)

    @property
    def mean(self) -> Tensor:
        return T.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / T.where(self.df > 2, self.df - 2, 1)
        return T.where(self.df > 2, finite, T.where(self.df > 1, math.inf, self.mean))

    def rsample(self, shape: SampleShape = []) -> Tensor:
        chi2 = 2 * standard_gamma(self.df / 2, shape)
        return self.loc + self.scale * T.randn_like(chi2) * self.df.sqrt() * chi2.rsqrt()

    def sample(self, shape: SampleShape = []) -> Tensor:
        """Draws, which as in Paddle are differentiable."""
        return self.rsample(shape)

    def _log_normalizer(self) -> Tensor:
        half = self.df.astype("float64") / 2  # the two terms nearly cancel
        ratio = like(self.df, half.lgamma() - (half + 0.5).lgamma())
        return ratio + 0.5 * (math.pi * self.df).log() + self.scale.log()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (like(self.loc, value) - self.loc) / self.scale
        return -(self.df + 1) / 2 * (z.square() / self.df).log1p() - self._log_normalizer()

    def entropy(self) -> Tensor:
        half = self.df.astype("float64") / 2
        tails = (half + 0.5) * ((half + 0.5).digamma() - half.digamma())
        return like(self.df, tails) + self._log_normalizer()
