"""The source of keys for random operations: a seed and a count of the keys handed out."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from typing import Any

from sampan.engine.eager.recorder import live
from sampan.engine.ir.types import INT_SCALAR

_MASK = (1 << 64) - 1


def _mixed(x: int) -> int:
    for multiplier in (0x9E3779B97F4A7C15, 0xB504F333F9DE6485, 0xDDB3D742C265539D):
        x = ((x ^ (x >> 31)) * multiplier) & _MASK
    return x ^ (x >> 32)


class _Supplied(threading.local):
    keys: Iterator[Any] | None = None


supplied_keys = _Supplied()  # that a program has drawn for the function which it is calling


class Generator:
    """A stream of keys that depends on nothing but its state, (seed, count)."""

    def __init__(self, seed: int | None = None) -> None:
        self._lock = threading.Lock()
        self.state = (int.from_bytes(os.urandom(7)) if seed is None else seed, 0)

    def next_key(self) -> Any:
        """The `key` operand for one random operation; each replay of it draws another."""
        keys = supplied_keys.keys
        if keys is not None and self is default_generator and (key := next(keys, None)) is not None:
            return key
        return live(INT_SCALAR, self.draw)

    def draw(self) -> int:
        """The next key."""
        with self._lock:
            seed, count = self.state
            self.state = seed, count + 1
        return _mixed((_mixed((seed + 1) & _MASK) + count) & _MASK) - (1 << 63)


default_generator = Generator()
