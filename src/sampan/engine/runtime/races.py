"""Finds accesses that nothing orders on a GPU, although Sampan itself would get them right.

Vector clocks count only the user's own operations and waits, as they are asked for, so a verdict
never depends on timing.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import numpy as np

from sampan.engine.ir.views import View
from sampan.engine.runtime.streams import Stream

Clock = dict[int, int]  # for each stream's handle, how many of its accesses are known to be over


class RaceError(RuntimeError):
    """Two streams use the same memory, one of them writes, and no wait lies between."""


class Access(NamedTuple):
    """A read or a write of a view of a storage, or with None of all of it."""

    stream: Stream
    tick: int
    writes: bool
    view: View | None
    operation: str
    line: str

    def __str__(self) -> str:
        verb = "writes" if self.writes else "reads"
        return f"{self.operation} on {self.stream} {verb} it at {self.line}"


def _overlap(a: View | None, b: View | None) -> bool:
    if a is None or b is None:
        return all(view is None or 0 not in view.shape for view in (a, b))
    # NumPy decides exactly, from addresses alone; these arrays are never read.
    origin = np.empty(1, np.uint8)
    first, second = (
        np.lib.stride_tricks.as_strided(origin, (2, *v.shape), (v.offset, *v.strides))[1, ...]
        for v in (a, b)
    )
    return np.shares_memory(first, second)


def _join(clock: Clock, other: Clock) -> None:
    for handle, tick in other.items():
        clock[handle] = max(tick, clock.get(handle, 0))


class Checker:
    """The clocks of the host and of each stream, and the accesses that may still conflict."""

    def __init__(self) -> None:
        self.last_operation = ""  # that computed something, and did not just copy
        self._host: Clock = {}
        self._clocks: weakref.WeakKeyDictionary[Stream, Clock] = weakref.WeakKeyDictionary()
        self._accesses: weakref.WeakKeyDictionary[Any, list[Access]] = weakref.WeakKeyDictionary()

    def clock(self, stream: Stream) -> Clock:
        """What is over before the stream's next work starts. Copy it to keep it."""
        clock = self._clocks.setdefault(stream, {})
        _join(clock, self._host)
        return clock

    def wait(self, stream: Stream | None, clock: Clock) -> None:
        """A stream, or with None the host, waits for all that a clock covers."""
        _join(self._host if stream is None else self.clock(stream), clock)

    def wait_for_device(self, device: Any) -> None:
        """The host waits for every stream of a device."""
        for stream, clock in list(self._clocks.items()):
            if stream.device is device:
                self.wait(None, clock)

    def access(
        self,
        stream: Stream,
        storage: Any,
        view: View | None,
        writes: bool,
        operation: str,
        line: str,
    ) -> None:
        """Note an access, or raise if it races with an earlier one."""
        if writes and operation not in ("assign", "memcpy"):
            self.last_operation = operation
        clock, kept = self.clock(stream), []
        clock[stream.handle] = tick = clock.get(stream.handle, 0) + 1
        new = Access(stream, tick, writes, view, operation, line)
        for old in self._accesses.get(storage, ()):
            ordered = clock.get(old.stream.handle, 0) >= old.tick
            if not ordered and (writes or old.writes) and _overlap(view, old.view):
                raise RaceError(
                    f"race on a tensor {storage.type}: {old}, and then {new}. The missing wait: "
                    f"{stream} must first wait for {old.stream}, with wait_stream or with "
                    "wait_event on an event recorded there"
                )
            if not (ordered and (writes or not old.writes) and view in (None, old.view)):
                kept.append(old)
        self._accesses[storage] = [*kept, new]
