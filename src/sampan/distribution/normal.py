"""The normal distribution."""

from __future__ import annotations

import math

from sampan import tensor as T
from sampan.distribution._common import (
    Parameter,
    SampleShape,
    as_tensors,
    broadcast,
    like,
    repeated,
)
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import rules
from sampan.tensor.random import gaussian_


class Normal(Distribution):
    """A Gaussian with mean `loc` and standard deviation `scale`; circular if `loc` is complex."""

    def __init__(self, loc: Parameter, scale: Parameter, name: str | None = None) -> None:
        tensors = all(isinstance(x, Tensor) for x in (loc, scale))
        self.loc, self.scale = (as_tensors if tensors else broadcast)(loc, scale)
        if self.scale.dtype.is_complex:
            raise TypeError("Normal: scale must be real")
        self.name, self.dtype = name or "Normal", self.loc.dtype
        super().__init__(rules.broadcast_shape(self.loc._type.shape, self.scale._type.shape))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def sample(self, shape: SampleShape = [], seed: int = 0) -> Tensor:
        """Draws, which as in Paddle are differentiable. A `seed` other than 0 fixes them."""
        noise = gaussian_(T.zeros_like(repeated(self.loc + self.scale, shape)), seed=seed)
        return self.loc + noise * self.scale

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return self.sample(shape)

    def entropy(self) -> Tensor:
        nats = self.scale.log() + T.zeros_like(self.loc.real())
        if self.dtype.is_complex:
            return 2 * nats + math.log(math.pi * math.e)
        return nats + 0.5 * math.log(2 * math.pi * math.e)

    def log_prob(self, value: Tensor) -> Tensor:
        z = (like(self.loc, value) - self.loc) / self.scale
        if self.dtype.is_complex:
            return -(z.conj() * z) - 2 * self.scale.log() - math.log(math.pi)
        return -0.5 * z.square() - self.scale.log() - 0.5 * math.log(2 * math.pi)
