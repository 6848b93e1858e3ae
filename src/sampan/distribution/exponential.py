"""The exponential distribution."""

from __future__ import annotations

from collections.abc import Sequence

from sampan.distribution._common import Parameter, SampleShape, as_tensors, like, open_unit
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.engine.eager.tensor import Tensor


class Exponential(ExponentialFamily):
    """The wait for an event that occurs at a constant `rate`."""

    _mean_carrier_measure = 0

    def __init__(self, rate: Parameter) -> None:
        (self.rate,) = as_tensors(rate)
        self.dtype = self.rate.dtype
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean.square()

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return self.icdf(open_unit(self.rate, shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * like(self.rate, value)

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of `value` or less."""
        return -(-self.rate * like(self.rate, value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return -(-like(self.rate, value)).log1p() / self.rate

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        return (-self.rate,)

    def _log_normalizer(self, *parameters: Tensor) -> Tensor:
        return -(-parameters[0]).log()
