"""Samplers that give the indices of one batch at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sampan.distributed import environment
from sampan.io.dataloader.dataset import IterableDataset
from sampan.io.dataloader.sampler import RandomSampler, Sampler, SequenceSampler, require_count


def batched(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    """Lists of `size` items, and a shorter one at the end unless `drop_last`."""
    remaining = iter(items)
    while len(batch := list(itertools.islice(remaining, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


class BatchSampler(Sampler[list[int]]):
    """Batches of a dataset's indices, in order or shuffled, or of those that `sampler` gives."""

    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise AssertionError("BatchSampler: give either a dataset or a sampler")
        if sampler is not None and shuffle:
            raise AssertionError("BatchSampler: shuffle cannot be set together with a sampler")
        if isinstance(dataset, IterableDataset):
            raise AssertionError("BatchSampler: an IterableDataset has no indices")
        require_count(self, AssertionError, batch_size=batch_size)
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        self.sampler, self.shuffle = sampler, shuffle
        self.batch_size, self.drop_last = batch_size, drop_last

    def _batches_in(self, samples: int) -> int:
        return (samples + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return self._batches_in(len(self.sampler))


class DistributedBatchSampler(BatchSampler):
    """The batches of process `rank` among `num_replicas`, by default this one of the job.

    The first samples repeat until all get as many. A shuffle depends on nothing but the epoch.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.nranks = environment.world_size() if num_replicas is None else num_replicas
        self.local_rank = environment.rank() if rank is None else rank
        require_count(self, AssertionError, batch_size=batch_size)
        require_count(self, AssertionError, num_replicas=self.nranks)
        if self.local_rank not in range(self.nranks):
            raise AssertionError(
                f"DistributedBatchSampler: rank {self.local_rank} is outside [0, {self.nranks})"
            )
        self.dataset, self.batch_size = dataset, batch_size
        self.shuffle, self.drop_last = shuffle, drop_last
        self.epoch = 0
        self.num_samples = -(-len(dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Choose the next shuffle. Each shuffled pass also counts one on."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        # Processes take a batch each in turn, and share the last, short round evenly.
        for round_ in batched(order.tolist(), self.batch_size * self.nranks, False):
            size = len(round_) // self.nranks
            if size == self.batch_size or not self.drop_last:
                yield round_[self.local_rank * size : (self.local_rank + 1) * size]

    def __len__(self) -> int:
        return self._batches_in(self.num_samples)
