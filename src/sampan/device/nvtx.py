"""Named ranges, under NVIDIA's spelling. They show in Sampan's own profiles."""

from __future__ import annotations

import threading

from sampan.profiler import RecordEvent


class _Open(threading.local):
    def __init__(self) -> None:
        self.ranges: list[RecordEvent] = []


_open = _Open()


def range_push(msg: str) -> None:
    """Begin a range inside those that this thread has open."""
    _open.ranges.append(event := RecordEvent(msg))
    event.begin()


def range_pop() -> None:
    """End the innermost one, if there is any."""
    if _open.ranges:
        _open.ranges.pop().end()
