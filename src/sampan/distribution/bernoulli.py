"""The Bernoulli distribution."""

from __future__ import annotations

from collections.abc import Sequence

from sampan import tensor as T
from sampan.distribution._common import (
    Parameter,
    SampleShape,
    as_tensors,
    inside_unit,
    like,
    open_unit,
    repeated,
)
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.engine.eager.tensor import Tensor
from sampan.nn import functional as F


class Bernoulli(ExponentialFamily):
    """1 with probability `probs`, and otherwise 0."""

    def __init__(self, probs: Parameter, name: str | None = None) -> None:
        self.probs = inside_unit(*as_tensors(probs))
        self.logits = self._probs_to_logits(self.probs, is_binary=True)
        self.name, self.dtype = name or "Bernoulli", self.probs.dtype
        super().__init__(self.probs.shape)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: SampleShape = []) -> Tensor:
        return (T.rand_like(repeated(self.probs, shape)) < self.probs).astype(self.dtype)

    def rsample(self, shape: SampleShape = [], temperature: float = 1.0) -> Tensor:
        """The logits of relaxed draws: their sigmoid nears 0 or 1 as `temperature` falls."""
        noise = self._probs_to_logits(open_unit(self.probs, shape), is_binary=True)
        return (self.logits + noise) / temperature

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of `value` or less."""
        value = like(self.probs, value)
        return T.where(value < 0, 0, T.where(value < 1, 1 - self.probs, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        value = like(self.probs, value)
        return value * self.probs.log() + (1 - value) * (-self.probs).log1p()

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        return (self.logits,)

    def _log_normalizer(self, *parameters: Tensor) -> Tensor:
        return -F.log_sigmoid(-parameters[0])
