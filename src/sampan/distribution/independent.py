"""Batch axes read as axes of one event."""

from __future__ import annotations

from sampan.distribution._common import SampleShape, sum_last
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class Independent(Distribution):
    """`base`, with its last `reinterpreted_batch_rank` batch axes made part of the event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"Independent: base must be a Distribution, not {type(base).__name__}")
        rank, batch = reinterpreted_batch_rank, tuple(base.batch_shape)
        if not 0 < rank <= len(batch):
            raise ValueError(f"Independent: cannot take {rank} axes from the batch {list(batch)}")
        self._base, self._reinterpreted_batch_rank = base, rank
        super().__init__(batch[:-rank], (*batch[-rank:], *base.event_shape))

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: SampleShape = []) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._reinterpreted_batch_rank)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._reinterpreted_batch_rank)
