"""Orders in which to visit a dataset. As in Paddle, the random ones follow `numpy.random.seed`."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

_Index = TypeVar("_Index")


def require_count(owner: object, error: type[Exception], **argument: Any) -> None:
    """Refuse an argument that is not a positive integer."""
    ((name, value),) = argument.items()
    if not isinstance(value, numbers.Integral) or value <= 0:
        raise error(f"{type(owner).__name__}: {name} must be a positive integer, not {value!r}")


class Sampler(Generic[_Index]):
    """The base of samplers, whose `__iter__` gives indices."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[_Index]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequenceSampler(Sampler[int]):
    """Each index in turn."""

    def __init__(self, data_source: Any) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default one for each sample, or those of `generator`."""

    def __init__(
        self,
        data_source: Any,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator
        if not isinstance(replacement, bool):
            raise TypeError(f"RandomSampler: replacement must be a bool, not {replacement!r}")
        require_count(self, ValueError, num_samples=self.num_samples)
        if not replacement and self.num_samples > len(data_source):
            raise ValueError(
                f"RandomSampler: {num_samples} of {len(data_source)} samples need replacement"
            )

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, self.num_samples)
        drawn = np.random.choice(len(self.data_source), self.num_samples, self.replacement)
        return iter(drawn.tolist())

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each with a chance in proportion to its weight."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        require_count(self, ValueError, num_samples=num_samples)
        self.weights, self.num_samples, self.replacement = weights, num_samples, replacement

    def __iter__(self) -> Iterator[int]:
        weights = np.asarray(self.weights, "float64")
        needed = 1 if self.replacement else self.num_samples
        if weights.ndim != 1 or not np.all((weights >= 0) & np.isfinite(weights)):
            raise AssertionError(
                "WeightedRandomSampler: weights must be a list of finite numbers >= 0"
            )
        if np.count_nonzero(weights) < needed:
            raise AssertionError(f"WeightedRandomSampler: fewer than {needed} weights are above 0")
        chances = weights / weights.sum()
        drawn = np.random.choice(len(weights), self.num_samples, self.replacement, chances)
        return iter(drawn.tolist())

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices in a random order."""

    def __init__(self, indices: Sequence[int]) -> None:
        if len(indices) == 0:
            raise ValueError("SubsetRandomSampler: indices is empty")
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in np.random.permutation(len(self.indices)).tolist())

    def __len__(self) -> int:
        return len(self.indices)
