"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Sequence

from sampan.distribution._common import (
    Parameter,
    SampleShape,
    broadcast,
    like,
    standard_gamma,
    xlogy,
)
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.engine.eager.tensor import Tensor


class Gamma(ExponentialFamily):
    """Positive, with a density in proportion to x**(concentration - 1) * exp(-rate * x)."""

    _mean_carrier_measure = 0

    def __init__(self, concentration: Parameter, rate: Parameter) -> None:
        self.concentration, self.rate = broadcast(concentration, rate)
        self.dtype = self.rate.dtype
        super().__init__(self.rate.shape)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return standard_gamma(self.concentration, shape) / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        value = like(self.rate, value)
        kernel = xlogy(self.concentration - 1, value) - self.rate * value
        return kernel + self.concentration * self.rate.log() - self.concentration.lgamma()

    def entropy(self) -> Tensor:
        k = self.concentration
        return k - self.rate.log() + k.lgamma() + (1 - k) * k.digamma()

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, *parameters: Tensor) -> Tensor:
        power, decay = parameters
        return (power + 1).lgamma() - (power + 1) * (-decay).log()
