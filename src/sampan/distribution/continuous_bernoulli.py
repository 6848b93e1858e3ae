"""The continuous Bernoulli distribution."""

from __future__ import annotations

from collections.abc import Callable

from sampan import tensor as T
from sampan.distribution._common import (
    Parameter,
    SampleShape,
    as_tensors,
    inside_unit,
    like,
    open_unit,
)
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class ContinuousBernoulli(Distribution):
    """On [0, 1], with a density in proportion to probs**x * (1 - probs)**(1 - x).

    The closed forms divide 0 by 0 at a half, so series stand in where `probs` is in `lims`.
    """

    def __init__(self, probs: Parameter, lims: tuple[float, float] = (0.499, 0.501)) -> None:
        self.probs = inside_unit(T.atleast_1d(*as_tensors(probs)))
        self.lims, self.dtype = lims, self.probs.dtype
        super().__init__(self.probs.shape)

    def _of_logit(
        self, exact: Callable[[Tensor], Tensor], series: Callable[[Tensor], Tensor]
    ) -> Tensor:
        # Just outside `lims` the closed forms still cancel more digits than float32 has.
        logit = self._probs_to_logits(self.probs.astype("float64"), is_binary=True)
        near = (self.probs > self.lims[0]) & (self.probs <= self.lims[1])
        return T.where(near, series(logit), exact(T.where(near, 1, logit))).astype(self.dtype)

    @property
    def mean(self) -> Tensor:
        return self._of_logit(
            lambda t: -1 / (-t).expm1() - 1 / t, lambda t: 0.5 + t / 12 - t**3 / 720
        )

    @property
    def variance(self) -> Tensor:
        return self._of_logit(
            lambda t: 1 / t**2 - 0.25 / (t / 2).sinh() ** 2,
            lambda t: 1 / 12 - t**2 / 240 + t**4 / 6048,
        )

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return self.icdf(open_unit(self.probs, shape))

    def log_prob(self, value: Tensor) -> Tensor:
        x = like(self.probs, value)
        return self._of_logit(
            lambda t: t * x - (t.expm1() / t).log(),
            lambda t: t * (x - 0.5) - t**2 / 24 + t**4 / 2880,
        )

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)  # which is linear in the value

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of `value` or less."""
        x = like(self.probs, value).clip(0, 1)
        return self._of_logit(
            lambda t: (t * x).expm1() / t.expm1(),
            lambda t: x + x * (x - 1) * (t / 2 + (2 * x - 1) * t**2 / 12),
        )

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        u = like(self.probs, value)
        return self._of_logit(
            lambda t: (u * t.expm1()).log1p() / t,
            lambda t: u + u * (1 - u) * (t / 2 + (1 - 2 * u) * t**2 / 6),
        )
