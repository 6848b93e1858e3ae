"""Choosing a loader's number of workers by timing it."""

from __future__ import annotations

import math
import random
import time
import warnings
from typing import TYPE_CHECKING

import numpy as np

from sampan.engine.eager import recorder
from sampan.engine.eager.generator import default_generator
from sampan.io.dataloader._pool import Pool
from sampan.io.dataloader.batch_sampler import BatchSampler
from sampan.io.dataloader.fetcher import Fetcher

if TYPE_CHECKING:
    from sampan.io.reader import DataLoader

_MARGIN = 0.8  # workers take cores from the model, so they have to be clearly faster

steps = 0  # the batches that are timed; 0 while tuning is off


def fastest_worker_count(loader: DataLoader) -> int:
    """0, 2, 4, 8... for as long as more workers pay. The sampler and the seeds stay as they are."""
    from sampan.engine.runtime.threads import thread_count  # not with the module: it loads LLVM

    sampler = loader.batch_sampler
    size = getattr(sampler, "batch_size", None) if isinstance(sampler, BatchSampler) else None
    if not size or not hasattr(loader.dataset, "__len__"):
        warnings.warn(
            "DataLoader: dataloader tuning is not applied, since it needs a dataset with a length "
            "and a batch size",
            stacklevel=3,
        )
        return 0
    indices = range(min(len(loader.dataset), steps * size))
    batches = [list(indices[start : start + size]) for start in indices[::size]]
    total = math.ceil(len(loader.dataset) / size)
    recorder.flush()  # or the first fork would, and the workers be charged with that work
    states = np.random.get_state(), random.getstate(), default_generator.state
    try:
        best, least, count = 0, _epoch_seconds(loader, batches, total, 0, math.inf), 2
        while batches and count <= max(thread_count(), 2):
            seconds = _epoch_seconds(loader, batches, total, count, least)
            if seconds >= least * _MARGIN:
                break
            best, least, count = count, seconds, 2 * count
        return best
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])
        default_generator.state = states[2]


def _epoch_seconds(
    loader: DataLoader, batches: list[list[int]], total: int, workers: int, limit: float
) -> float:
    """The time for `total` batches, judged by some. Once it is sure to pass `limit`, that stops.

    Workers start once for each epoch, so the wait for the first batch counts only once.
    """
    fetcher = Fetcher(loader.dataset, loader.collate_fn, True, loader.batch_size, loader.drop_last)
    began = time.perf_counter()
    pool = (
        Pool(fetcher, workers, loader.worker_init_fn, loader.use_shared_memory) if workers else None
    )
    try:
        depth, timeout = loader.prefetch_factor, loader.timeout
        first, seconds, scale = None, 0.0, (total - 1) / max(len(batches) - 1, 1)
        for _ in pool.epoch(batches, depth, timeout) if pool else map(fetcher.fetch, batches):
            now = time.perf_counter() - began
            first = now if first is None else first
            if (seconds := first + (now - first) * scale) > limit:
                break
        return seconds
    finally:
        if pool:
            pool.close()
