"""Programs for a dataset's `pipe_command`, which turn a user's lines into lines of slots."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any


def _line_of(sample: Any) -> str:
    """For each (name, values) slot, the number of values and then the values."""
    if not isinstance(sample, list | tuple | zip):
        raise ValueError(f"a sample is a list of (name, values) pairs, not {sample!r:.200}")
    words: list[Any] = []
    for name, values in sample:
        if not isinstance(values, list | tuple) or not values:
            raise ValueError(f"the slot {name!r} needs a list of values, but has {values!r:.200}")
        words += len(values), *values
    return " ".join(map(str, words)) + "\n"


class DataGenerator:
    """Subclass it with `generate_sample`, and call `run_from_stdin`."""

    batch_size_ = 32

    def set_batch(self, batch_size: int) -> None:
        """Choose how many samples `generate_batch` gets at a time."""
        self.batch_size_ = batch_size

    def generate_sample(self, line: str | None) -> Callable[[], Iterable[Any]]:
        """A generator function of the samples in a line, each a list of (name, values) pairs."""
        raise NotImplementedError("a data generator must define generate_sample")

    def generate_batch(self, samples: list[Any]) -> Callable[[], Iterable[Any]]:
        """A generator function of what is written for some samples: by default, they are."""
        return lambda: samples

    def _write(self, lines: Iterable[str | None]) -> None:
        found: Iterator[Any] = (x for line in lines for x in self.generate_sample(line)())
        samples = (x for x in found if x is not None)
        while batch := list(itertools.islice(samples, self.batch_size_)):
            sys.stdout.writelines(map(_line_of, self.generate_batch(batch)()))

    def run_from_stdin(self) -> None:
        """Write the samples of all lines of the standard input."""
        self._write(sys.stdin)

    def run_from_memory(self) -> None:
        """Write the samples of `generate_sample(None)`."""
        self._write([None])


class MultiSlotDataGenerator(DataGenerator):
    """A generator whose values are numbers."""


class MultiSlotStringDataGenerator(DataGenerator):
    """A generator whose values are numbers that are written out already."""
