"""The loader that a training loop iterates over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan.device.place import device_of
from sampan.engine.eager import recorder
from sampan.engine.eager.inplace import placed
from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.engine.runtime.devices import Device
from sampan.io.dataloader import _tuning
from sampan.io.dataloader._pool import Pool
from sampan.io.dataloader.batch_sampler import BatchSampler
from sampan.io.dataloader.collate import map_fields
from sampan.io.dataloader.dataset import IterableDataset, _NoLength
from sampan.io.dataloader.fetcher import Fetcher
from sampan.io.dataloader.sampler import require_count
from sampan.utils.layers_utils import flatten

__all__ = ["DataLoader"]


def _as_field(x: Any, device: Device) -> Any:
    if isinstance(x, Tensor):
        return placed(x, device)
    if not isinstance(x, np.ndarray) or x.dtype.kind in "OSU":
        return x
    return upload(x.view(dtypes.bfloat16.numpy) if x.dtype == np.uint16 else x, device=device)


class DataLoader:
    """Batches of a dataset, with tensors for arrays.

    With `num_workers`, other processes make them, and they come in the same order. Each epoch the
    workers get new seeds for NumPy, `random` and Sampan, drawn from `numpy.random`.
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: Any = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        for name, value in (("num_workers", num_workers), ("timeout", timeout)):
            if value < 0:
                raise AssertionError(f"DataLoader: {name} must be at least 0, but got {value}")
        require_count(self, AssertionError, prefetch_factor=prefetch_factor)
        self._streams = isinstance(dataset, IterableDataset)
        if self._streams and (shuffle or batch_sampler is not None):
            raise ValueError("DataLoader: an IterableDataset takes no shuffle or batch_sampler")
        if batch_sampler is not None:
            if batch_size != 1 or shuffle or drop_last:
                raise AssertionError(
                    "DataLoader: batch_size, shuffle and drop_last are the batch_sampler's to set"
                )
            batch_size = None
        elif batch_size is not None:
            require_count(self, AssertionError, batch_size=batch_size)
            if not self._streams:
                batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.dataset, self.batch_sampler, self.collate_fn = dataset, batch_sampler, collate_fn
        self.batch_size, self.drop_last = batch_size, drop_last
        self.auto_collate_batch = batch_sampler is not None or batch_size is not None
        self.feed_list, self.places, self.return_list = feed_list, places, return_list
        self.num_workers, self.worker_init_fn = num_workers, worker_init_fn
        self.prefetch_factor, self.timeout = prefetch_factor, timeout
        self.use_buffer_reader, self.reader_buffer_size = use_buffer_reader, reader_buffer_size
        self.use_shared_memory = use_shared_memory
        self._shuffle = shuffle
        self._persistent_workers = persistent_workers
        self._idle_pool: Pool | None = None
        if _tuning.steps and not num_workers:
            self.num_workers = _tuning.fastest_worker_count(self)

    def __len__(self) -> int:
        if self._streams:
            raise _NoLength("DataLoader: an IterableDataset has no length")
        return len(self.batch_sampler if self.auto_collate_batch else self.dataset)

    def __iter__(self) -> _Epoch:
        return _Epoch(self)

    def __call__(self) -> _Epoch:
        return self.__iter__()

    def _indices(self) -> Any:
        """What to fetch for each batch, or None for an iterable dataset."""
        if self._streams or self.auto_collate_batch:
            return self.batch_sampler
        count = len(self.dataset)
        return np.random.permutation(count).tolist() if self._shuffle else range(count)

    def _batches(self) -> Iterator[Any]:
        collates, indices = self.auto_collate_batch, self._indices()
        fetcher = Fetcher(self.dataset, self.collate_fn, collates, self.batch_size, self.drop_last)
        if not self.num_workers:
            yield from fetcher.stream() if indices is None else (fetcher.fetch(i) for i in indices)
            return
        # An epoch owns its workers, so that two at once, or one left half way, cannot mix batches.
        pool = self._idle_pool or Pool(
            fetcher, self.num_workers, self.worker_init_fn, self.use_shared_memory
        )
        self._idle_pool = None
        try:
            yield from pool.epoch(indices, self.prefetch_factor, self.timeout)
            if self._persistent_workers:
                self._idle_pool = pool
        finally:
            if self._idle_pool is not pool:
                pool.close()


class _Epoch:
    """One pass over a loader."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader, places = loader, loader.places
        self._device = device_of(
            next(iter(places), None) if isinstance(places, list | tuple) else places
        )
        self._batches = loader._batches()
        self._failed = False

    def __iter__(self) -> _Epoch:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._failed:
            raise RuntimeError("DataLoader: an earlier error ended this pass; start a new one")
        if recorder.this_thread.trace.builder is not None:
            return self._next_feed()
        recorder.flush()
        try:
            batch = next(self._batches)
        except BaseException as error:
            self._failed = not isinstance(error, StopIteration)
            raise
        return map_fields(lambda x: _as_field(x, self._device), batch)

    def _next_feed(self) -> Any:
        """In static mode: real tensors, and unless `return_list`, by name as a run takes them."""
        from sampan.static.builder import dynamic_mode

        with dynamic_mode():
            batch = next(self)
        if self._loader.return_list:
            return batch
        names = [variable.name for variable in self._loader.feed_list or ()]
        fields = flatten(list(batch.values()) if isinstance(batch, dict) else batch)
        if len(names) != len(fields):
            raise ValueError(
                f"DataLoader: a batch has {len(fields)} fields, but feed_list names {names}"
            )
        if isinstance(batch, dict) and batch.keys() == set(names):
            return [batch]
        return [dict(zip(names, fields, strict=True))]
