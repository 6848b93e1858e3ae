"""Numbered names, such as `linear_0`, for layers and parameters."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator

from sampan.framework._inherited import Inherited
from sampan.lazy import missing


class UniqueNameGenerator:
    """Counts the names made from each key."""

    def __init__(self, prefix: str | None = None) -> None:
        self.prefix = prefix or ""
        self._counters: dict[str, Iterator[int]] = defaultdict(itertools.count)

    def __call__(self, key: str) -> str:
        return f"{self.prefix}{key}_{next(self._counters[key])}"


_generator = Inherited(UniqueNameGenerator())


def generate(key: str) -> str:
    """`key` with the next number that it has not had yet."""
    return _generator.get()(key)


def switch(
    new_generator: UniqueNameGenerator | None = None, new_para_name_checker: None = None
) -> tuple[UniqueNameGenerator, None]:
    """Count with another generator, by default from zero. Returns the arguments that undo it."""
    return _generator.swap(new_generator or UniqueNameGenerator()), None


@contextlib.contextmanager
def guard(new_generator: UniqueNameGenerator | str | bytes | None = None) -> Iterator[None]:
    """A block in which names count from zero, after a prefix if a string is given."""
    if isinstance(new_generator, bytes):
        new_generator = new_generator.decode()
    if isinstance(new_generator, str):
        new_generator = UniqueNameGenerator(new_generator)
    outside = switch(new_generator)
    try:
        yield
    finally:
        switch(*outside)


def __getattr__(name: str) -> UniqueNameGenerator:
    return _generator.get() if name == "generator" else missing(__name__, name)
