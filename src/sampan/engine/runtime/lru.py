"""A cache with a limit in bytes."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Forgets the entries that have gone unused for longest."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.nbytes = 0
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.RLock()  # a signal's handler may compute

    def get(self, key: Hashable) -> T | None:
        """The entry for a key, if there is one."""
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: T, nbytes: int) -> None:
        """Add an entry."""
        with self._lock:
            self.nbytes += nbytes - self._entries.pop(key, (value, 0))[1]
            self._entries[key] = value, nbytes
            while self.nbytes > self.limit and len(self._entries) > 1:
                self.nbytes -= self._entries.popitem(last=False)[1][1]

    def keys(self) -> list[Hashable]:
        """The keys, the most recently used last."""
        with self._lock:
            return list(self._entries)
