"""The distribution of a function of a random variable."""

from __future__ import annotations

from collections.abc import Sequence

from sampan.distribution._common import SampleShape, as_tensors, sum_last
from sampan.distribution.distribution import Distribution
from sampan.distribution.transform.base import Transform
from sampan.distribution.transform.composed import ChainTransform
from sampan.engine.eager.tensor import Tensor


class TransformedDistribution(Distribution):
    """Draws of `base`, passed through each of `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"the base must be a Distribution, not {type(base).__name__}")
        self._base, self._transforms, self._chain = base, transforms, ChainTransform(transforms)
        whole, taken = (*base.batch_shape, *base.event_shape), self._chain._domain.event_rank
        if len(whole) < taken:
            raise ValueError(f"the transforms need {taken} axes, but a draw has {list(whole)}")
        shape = self._chain.forward_shape(whole)
        # Axes of the base's event that the transforms treat one by one.
        self._spare = len(base.event_shape) - taken
        batch_rank = len(shape) - self._chain._codomain.event_rank - max(self._spare, 0)
        super().__init__(shape[:batch_rank], shape[batch_rank:])

    def sample(self, shape: SampleShape = []) -> Tensor:
        return self._chain.forward(self._base.sample(shape))

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        x, stretch = self._chain._pulled_back(*as_tensors(value))
        return sum_last(self._base.log_prob(x), -self._spare) - sum_last(stretch, self._spare)
