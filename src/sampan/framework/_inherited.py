"""Settings that a `with` block changes, in programs with several threads."""

from __future__ import annotations

import threading
from typing import Generic, TypeVar

T = TypeVar("T")


class Inherited(Generic[T]):
    """The main thread's value, which another thread sees until it sets one of its own."""

    def __init__(self, value: T) -> None:
        self._shared, self._own = value, threading.local()

    def get(self) -> T:
        """This thread's value."""
        return getattr(self._own, "value", self._shared)

    def swap(self, value: T) -> T:
        """Set this thread's value, and return the one before."""
        before = self.get()
        if threading.current_thread() is threading.main_thread():
            self._shared = value
        elif value is not self._shared:
            self._own.value = value
            return before
        vars(self._own).clear()
        return before
