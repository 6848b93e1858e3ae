"""What ran when, on which stream and for which line of the user's, while someone is profiling."""

from __future__ import annotations

import dataclasses
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from sampan.engine.runtime.streams import Stream, Ticket

KEPT = 200_000  # the newest spans, ranges and waits; the totals count them all

_PENDING = 512  # entries, between two looks for those whose times are known


class Span(NamedTuple):
    """A kernel, a host step, a tiny operation or a user's range. Times are `time.monotonic_ns`."""

    name: str
    lane: str  # a stream's name, or a thread's
    line: str  # "file:number", or empty
    begin: int
    end: int


class Wait(NamedTuple):
    """A lane, asked to wait at `begin`, went on at `end`, since `source` got there at `reached`."""

    source: str
    reached: int
    lane: str
    begin: int
    end: int


@dataclasses.dataclass(slots=True)
class Total:
    """Some durations, in nanoseconds."""

    calls: int
    time: int
    longest: int
    shortest: int

    def __add__(self, other: Total) -> Total:
        extremes = max(self.longest, other.longest), min(self.shortest, other.shortest)
        return Total(self.calls + other.calls, self.time + other.time, *extremes)


class Spans:
    """The newest spans, and the totals of all by name, lane and line."""

    def __init__(self) -> None:
        self.newest: deque[Span] = deque(maxlen=KEPT)
        self.totals: dict[tuple[str, str, str], Total] = {}

    def add(self, span: Span, counted_as: str = "") -> None:
        """Keep one, and count it under its own name or another."""
        self.newest.append(span)
        key, taken = (counted_as or span.name, span.lane, span.line), span.end - span.begin
        total, before = Total(1, taken, taken, taken), self.totals.get(key)
        self.totals[key] = total if before is None else before + total


class Timeline:
    """A profile. It is whole after `settle`, once the streams are idle."""

    def __init__(self) -> None:
        self.work, self.ranges = Spans(), Spans()
        self.waits: deque[Wait] = deque(maxlen=KEPT)
        self._pending: list[tuple[Callable[[], Any], Callable[[], Iterable[Span | Wait]]]] = []
        self._limit = _PENDING
        self._lock = threading.RLock()

    def expect(self, busy: Callable[[], Any], source: Callable[[], Iterable[Span | Wait]]) -> None:
        """Add what `source` will give once `busy` is false."""
        with self._lock:
            self._pending.append((busy, source))
            if len(self._pending) > self._limit:
                self.settle(everything=False)

    def add_range(self, name: str, line: str, begin: int, counted_as: str = "") -> None:
        """Add a stretch of this thread's time that ends now."""
        with self._lock:
            self.ranges.add(Span(name, lane_of(None), line, begin, time.monotonic_ns()), counted_as)

    def settle(self, everything: bool = True) -> None:
        """Read the times of the work that is over."""
        with self._lock:
            pending, self._pending = self._pending, []
            for busy, source in pending:
                if not everything and busy():
                    self._pending.append((busy, source))
                    continue
                for entry in source():
                    self.work.add(entry) if isinstance(entry, Span) else self.waits.append(entry)
            self._limit = len(self._pending) + _PENDING


active: list[Timeline] = []


def lane_of(stream: Stream | None) -> str:
    """Where this thread's work for a stream is shown, or with None the thread's own doings."""
    thread = threading.current_thread()
    which = "" if thread is threading.main_thread() else f" ({thread.name})"
    if stream is None:
        return f"Python{which}"
    return stream.name + which if stream.inline else stream.name


def note(source: Callable[[], Iterable[Span | Wait]], owner: Any = None) -> None:
    """Add work. If it has an `owner`, its times are known only once that is gone."""
    for timeline in active:
        timeline.expect(bool if owner is None else weakref.ref(owner), source)


def note_wait(awaited: Ticket, waiter: Stream | None, begin: int, resumed: Ticket | None) -> None:
    """Add a stream's wait, or with None this thread's. It ends at `resumed`, or has just ended."""
    lane, now = lane_of(waiter), time.monotonic_ns()

    def end() -> int:
        return now if resumed is None else resumed.time

    def busy() -> bool:
        return not (awaited.time and end())

    def source() -> list[Wait]:
        return [] if busy() else [Wait(awaited.stream.name, awaited.time, lane, begin, end())]

    for timeline in active:
        timeline.expect(busy, source)
