"""Readers, which are functions that return an iterator of samples, and ways to combine them."""

from __future__ import annotations

import functools
import itertools
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

__all__ = [
    "ComposeNotAligned", "buffered", "cache", "chain", "compose", "firstn", "map_readers",
    "shuffle", "xmap_readers",
]  # fmt: skip

Reader = Callable[[], Iterable[Any]]

_END = object()


class ComposeNotAligned(ValueError):
    """Readers that are read side by side have different lengths."""


def _chunks(samples: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(samples)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """A reader of lists of `batch_size` samples; the last is shorter, unless it is dropped."""
    size = int(batch_size)
    if size < 1:
        raise ValueError(f"batch: batch_size must be positive, but got {batch_size}")
    return lambda: (x for x in _chunks(reader(), size) if len(x) == size or not drop_last)


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """A reader that shuffles each run of `buf_size` samples, with Python's `random`."""

    def shuffled() -> Iterator[Any]:
        for chunk in _chunks(reader(), max(buf_size, 1)):
            random.shuffle(chunk)
            yield from chunk

    return shuffled


def cache(reader: Reader) -> Reader:
    """A reader of the samples that `reader` gives now, kept in memory."""
    return functools.partial(iter, list(reader()))


def chain(*readers: Reader) -> Reader:
    """A reader of each reader's samples in turn."""
    return lambda: (sample for reader in readers for sample in reader())


def compose(*readers: Reader, check_alignment: bool = True) -> Reader:
    """A reader of flat tuples, made of one sample from each reader."""

    def composed() -> Iterator[tuple[Any, ...]]:
        for row in itertools.zip_longest(*(reader() for reader in readers), fillvalue=_END):
            if any(sample is _END for sample in row):
                if check_alignment:
                    raise ComposeNotAligned("compose: one reader ended before the others")
                return
            yield tuple(x for part in row for x in (part if isinstance(part, tuple) else [part]))

    return composed


def firstn(reader: Reader, n: int) -> Reader:
    """A reader of the first `n` samples."""
    return lambda: itertools.islice(reader(), n)


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    """A reader of what `func` makes of one sample from each reader."""
    return lambda: map(func, *(reader() for reader in readers))


def _ahead(work: Callable[[Any], Any], items: Iterable[Any], threads: int, size: int) -> Any:
    """The results of `work` in order, of which threads prepare up to `size` in advance."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Any]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def buffered(reader: Reader, size: int) -> Reader:
    """A reader that a thread keeps up to `size` samples ahead."""

    def read() -> Iterator[Any]:
        samples = _ahead(
            lambda source: next(source, _END), itertools.repeat(iter(reader())), 1, size
        )
        return itertools.takewhile(lambda sample: sample is not _END, samples)

    return read


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Reader,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """A reader of samples that `process_num` threads have mapped. They always keep their order."""
    return lambda: _ahead(mapper, reader(), process_num, max(buffer_size, process_num))
