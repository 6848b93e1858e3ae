"""The Dirichlet distribution."""

from __future__ import annotations

from collections.abc import Sequence

from sampan.distribution._common import (
    Parameter,
    SampleShape,
    as_tensors,
    like,
    log_gamma_draws,
    xlogy,
)
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.engine.eager.tensor import Tensor
from sampan.framework.dtype import finfo
from sampan.nn import functional as F


class Dirichlet(ExponentialFamily):
    """Over vectors of probabilities, with a `concentration` for each along the last axis."""

    def __init__(self, concentration: Parameter) -> None:
        (self.concentration,) = as_tensors(concentration)
        shape = self.concentration.shape
        if not shape or 0 in shape:
            raise ValueError(f"Dirichlet: concentration cannot have the shape {list(shape)}")
        super().__init__(shape[:-1], shape[-1:])

    @property
    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @property
    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self._total.digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total

    @property
    def variance(self) -> Tensor:
        total = self._total
        return self.mean * (total - self.concentration) / (total * (total + 1))

    def rsample(self, shape: SampleShape = []) -> Tensor:
        limits = finfo(self.concentration.dtype)
        draws = F.softmax(log_gamma_draws(self.concentration, shape))
        return draws.clip(limits.tiny, 1 - limits.eps / 2)  # so that each has a finite density

    def log_prob(self, value: Tensor) -> Tensor:
        kernel = xlogy(self.concentration - 1, like(self.concentration, value)).sum(-1)
        return kernel - self._log_normalizer(self.concentration)

    def entropy(self) -> Tensor:
        mean_kernel = ((self.concentration - 1) * self._mean_log).sum(-1)
        return self._log_normalizer(self.concentration) - mean_kernel

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        return (self.concentration,)

    def _log_normalizer(self, *parameters: Tensor) -> Tensor:
        return parameters[0].lgamma().sum(-1) - parameters[0].sum(-1).lgamma()
