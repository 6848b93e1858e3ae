"""The geometric distribution."""

from __future__ import annotations

import numpy as np

from sampan.distribution._common import Parameter, SampleShape, as_tensors, like, open_unit, xlog1py
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class Geometric(Distribution):
    """How many trials fail before the first success, each succeeding with probability `probs`."""

    def __init__(self, probs: Parameter) -> None:
        (self.probs,) = as_tensors(probs)
        super().__init__(self.probs.shape)

    def _count(self, k: int | Tensor) -> Tensor:
        if not isinstance(k, Tensor | int | np.integer):
            raise TypeError(f"Geometric: a count must be an integer or a tensor, but got {k!r}")
        return like(self.probs, k)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return self.variance.sqrt()

    def pmf(self, k: int | Tensor) -> Tensor:
        """The probability of `k` failures."""
        return self.log_pmf(k).exp()

    def log_pmf(self, k: int | Tensor) -> Tensor:
        """The logarithm of `pmf`."""
        return self.log_prob(self._count(k))

    def log_prob(self, value: Tensor) -> Tensor:
        return xlog1py(like(self.probs, value), -self.probs) + self.probs.log()

    def rsample(self, shape: SampleShape = []) -> Tensor:
        """Draws. They are whole numbers, so their gradient is zero."""
        return (open_unit(self.probs, shape).log() / (-self.probs).log1p()).floor()

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)  # which is linear in the value

    def cdf(self, k: int | Tensor) -> Tensor:
        """The probability of `k` failures or fewer."""
        return -xlog1py(self._count(k) + 1, -self.probs).expm1()
