"""Collections of samples, reached by index or by iteration."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from sampan.engine.eager.generator import default_generator
from sampan.framework.random import Generator

_Sample = TypeVar("_Sample")


class _NoLength(RuntimeError, ValueError, TypeError):
    """Paddle raises one of the first two, and `list()` overlooks only the third."""


class Dataset(Generic[_Sample]):
    """The base of datasets with `__getitem__` and `__len__`."""

    def __init__(self) -> None:
        pass

    def __getitem__(self, idx: int) -> _Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__")


class IterableDataset(Dataset[_Sample]):
    """The base of datasets with `__iter__`. Each worker runs it whole: see `get_worker_info`."""

    def __iter__(self) -> Iterator[_Sample]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")

    def __getitem__(self, idx: int) -> _Sample:
        raise RuntimeError(f"{type(self).__name__} is an IterableDataset, so it has no indices")

    def __len__(self) -> int:
        raise _NoLength(f"{type(self).__name__} is an IterableDataset, so it has no length")


def _require_one_length(kind: str, parts: Sequence[Any]) -> None:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        raise AssertionError(f"{kind}: expected parts of one length, but got lengths {lengths}")


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Sample `i` is row `i` of each tensor."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        _require_one_length("TensorDataset", tensors)
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


def _indexable(kind: str, datasets: Iterable[Any]) -> list[Any]:
    listed = list(datasets)
    if not listed or any(isinstance(dataset, IterableDataset) for dataset in listed):
        raise AssertionError(f"{kind}: expected one or more datasets, and no IterableDataset")
    return listed


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Sample `i` has the fields of sample `i` of each dataset."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _indexable("ComposeDataset", datasets)
        _require_one_length("ComposeDataset", self.datasets)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = (dataset[idx] for dataset in self.datasets)
        return tuple(x for s in samples for x in (s if isinstance(s, list | tuple) else [s]))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ConcatDataset(Dataset[_Sample]):
    """Several datasets, one after another."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _indexable("ConcatDataset", datasets)
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of some datasets' lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: int) -> _Sample:
        total = len(self)
        if not -total <= idx < total:
            error = ValueError if idx < 0 else IndexError
            raise error(f"ConcatDataset: index {idx} is out of range for {total} samples")
        idx %= total
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Several iterable datasets, one after another."""

    def __init__(self, datasets: Iterable[IterableDataset[Any]]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or not all(isinstance(d, IterableDataset) for d in self.datasets):
            raise AssertionError("ChainDataset: expected one or more of IterableDataset")

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class Subset(Dataset[_Sample]):
    """The samples of a dataset at some indices."""

    def __init__(self, dataset: Dataset[_Sample], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: int) -> _Sample:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Dataset[_Sample], lengths: Sequence[Any], generator: Any = None
) -> list[Subset[_Sample]]:
    """Disjoint subsets of these lengths, or fractions that sum to 1; `paddle.seed` fixes them."""
    if generator is not None and not isinstance(generator, Generator):  # there is only one
        raise TypeError(f"random_split: generator must be a paddle.Generator, not {generator!r}")
    total, counts = len(dataset), list(lengths)
    if math.isclose(sum(counts), 1) and all(0 <= share <= 1 for share in counts):
        counts = [math.floor(total * share) for share in counts]
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
    if sum(counts) != total or min(counts) < 0:
        raise ValueError(f"random_split: lengths {list(lengths)} do not divide up {total} samples")
    order = np.random.default_rng(default_generator.next_key() % 2**64).permutation(total).tolist()
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [Subset(dataset, order[start:end]) for start, end in bounds]
