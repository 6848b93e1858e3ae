"""Noticing that a program's shapes change at every step."""

from __future__ import annotations

from sampan.engine.eager.recorder import this_thread

_FIRST_STEPS = 3  # these differ in any program: they make state and arrange weights
_REMEMBERED = 1 << 12


class Seam:
    """A point of each step after which the work is the same, whatever the step's shapes."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._novel = 0  # steps running

    def reach(self) -> None:
        """Flush here while each step is a new one, so that the rest is planned only once."""
        trace = this_thread.trace
        key = hash(tuple(trace.code))
        if key in self._seen:
            self._novel = 0
            return
        if len(self._seen) >= _REMEMBERED:
            self._seen.clear()
        self._seen.add(key)
        self._novel += 1
        if self._novel > _FIRST_STEPS:
            trace.flush()
