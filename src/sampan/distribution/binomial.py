"""The binomial distribution."""

from __future__ import annotations

import math

from sampan import tensor as T
from sampan.distribution._common import (
    Parameter,
    SampleShape,
    broadcast,
    counts_up_to,
    expectation,
    like,
    log_factorial,
    repeated,
    xlog1py,
    xlogy,
)
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class Binomial(Distribution):
    """How many of `total_count` trials succeed, each with probability `probs`."""

    def __init__(self, total_count: Parameter, probs: Parameter) -> None:
        self.total_count, self.probs = broadcast(total_count, probs)
        self.dtype = self.probs.dtype
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: SampleShape = []) -> Tensor:
        return T.binomial(self.total_count, repeated(self.probs, shape)).astype(self.dtype)

    def _log_mass(self, count: Tensor) -> Tensor:
        """In float64, since the factorials nearly cancel."""
        k, n, p = (x.astype("float64") for x in (count, self.total_count, self.probs))
        possible = (k >= 0) & (k <= n)
        k = T.where(possible, k, 0)
        ways = log_factorial(n) - log_factorial(k) - log_factorial(n - k)
        return T.where(possible, ways + xlogy(k, p) + xlog1py(n - k, -p), -math.inf)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_mass(like(self.probs, value)).astype(self.dtype)

    def entropy(self) -> Tensor:
        log_mass = self._log_mass(counts_up_to(self.total_count))
        return -expectation(log_mass, log_mass, 0).astype(self.dtype)
