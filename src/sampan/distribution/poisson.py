"""The Poisson distribution."""

from __future__ import annotations

from sampan import tensor as T
from sampan.distribution._common import (
    Parameter,
    SampleShape,
    as_tensors,
    counts_up_to,
    expectation,
    like,
    log_factorial,
    repeated,
    xlogy,
)
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class Poisson(Distribution):
    """How many independent events occur, if `rate` are expected."""

    def __init__(self, rate: Parameter) -> None:
        self.rate = rate if isinstance(rate, Tensor) else T.atleast_1d(*as_tensors(rate))
        self.dtype = self.rate.dtype
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean

    def sample(self, shape: SampleShape = []) -> Tensor:
        return T.poisson(repeated(self.rate, shape))

    def _log_mass(self, count: Tensor) -> Tensor:
        """In float64, since the terms nearly cancel."""
        count, rate = count.astype("float64"), self.rate.astype("float64")
        return xlogy(count, rate) - rate - log_factorial(count)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_mass(like(self.rate, value)).astype(self.dtype)

    def entropy(self) -> Tensor:
        # Beyond ten deviations and a few counts more, no mass is left that float64 can show.
        log_mass = self._log_mass(counts_up_to(self.rate + 10 * self.rate.sqrt() + 25))
        return -expectation(log_mass, log_mass, 0).astype(self.dtype)
