"""The beta distribution."""

from __future__ import annotations

from collections.abc import Sequence

from sampan import tensor as T
from sampan.distribution._common import (
    Parameter,
    SampleShape,
    broadcast,
    like,
    log_beta,
    xlog1py,
    xlogy,
)
from sampan.distribution.dirichlet import Dirichlet
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.engine.eager.tensor import Tensor


class Beta(ExponentialFamily):
    """On (0, 1), with a density in proportion to x**(alpha - 1) * (1 - x)**(beta - 1)."""

    def __init__(self, alpha: Parameter, beta: Parameter) -> None:
        self.alpha, self.beta = broadcast(alpha, beta)
        self._dirichlet = Dirichlet(T.stack([self.alpha, self.beta], -1))
        super().__init__(self.alpha.shape)

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return self._dirichlet.rsample(shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        value = like(self.alpha, value)
        kernel = xlogy(self.alpha - 1, value) + xlog1py(self.beta - 1, -value)
        return kernel - log_beta(self.alpha, self.beta)

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        return self.alpha, self.beta

    def _log_normalizer(self, *parameters: Tensor) -> Tensor:
        return log_beta(*parameters)
