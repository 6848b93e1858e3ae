"""Finds accesses that nothing orders on a GPU, although Sampan itself would get them right.

Vector clocks count only the user's own operations and waits, as they are asked for, so a verdict
never depends on timing.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from sampan.engine.ir.views import View
from sampan.engine.runtime.streams import Stream

VIEWS_KEPT = 1 << 10  # for each storage and stream; a race with an older view goes unseen


class RaceError(RuntimeError):
    """Two streams use the same memory, one of them writes, and no wait lies between."""


class Lane:
    """What the checker knows of a stream. It outlives the stream while an access may conflict."""

    def __init__(self, stream: Stream) -> None:
        self.name, self.device = stream.name, stream.device
        self.tick = 0  # counts its accesses
        self.follows: MutableMapping[Lane, int] = weakref.WeakKeyDictionary()


Clock = Mapping[Lane, int]  # how many of each stream's accesses are known to be over


class Access(NamedTuple):
    """A read or a write of a view of a storage, or with None of all of it."""

    lane: Lane
    tick: int
    writes: bool
    view: View | None
    operation: str
    line: str

    def __str__(self) -> str:
        verb = "writes" if self.writes else "reads"
        return f"{self.operation} {verb} it on {self.lane.name}, at {self.line}"


_Log = dict[Lane, dict[tuple[bool, View | None], Access]]  # each lane's from the oldest


def _bounds(view: View) -> tuple[int, int]:
    low = high = view.offset
    for extent, stride in zip(view.shape, view.strides, strict=True):
        low += min((extent - 1) * stride, 0)
        high += max((extent - 1) * stride, 0)
    return low, high


def _overlap(a: View | None, b: View | None) -> bool:
    if a is None or b is None:
        return True
    (a_low, a_high), (b_low, b_high) = _bounds(a), _bounds(b)
    if a_high < b_low or b_high < a_low:
        return False
    # NumPy decides exactly, from addresses alone; these arrays are never read.
    origin = np.empty(1, np.uint8)
    first, second = (
        np.lib.stride_tricks.as_strided(origin, (2, *v.shape), (v.offset, *v.strides))[1, ...]
        for v in (a, b)
    )
    return np.shares_memory(first, second)


def _join(clock: MutableMapping[Lane, int], other: Clock) -> None:
    for lane, tick in other.items():
        if tick > clock.get(lane, 0):
            clock[lane] = tick


_Method = TypeVar("_Method", bound=Callable[..., Any])


def _locked(method: _Method) -> _Method:
    @functools.wraps(method)
    def call(self: Checker, *args: Any) -> Any:
        with self.lock:
            return method(self, *args)

    return cast(_Method, call)


class Checker:
    """The clocks of the host and of each stream, and the accesses that may still conflict."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._host: MutableMapping[Lane, int] = weakref.WeakKeyDictionary()
        self._polled: MutableMapping[Lane, int] = weakref.WeakKeyDictionary()
        self._lanes: MutableMapping[Stream, Lane] = weakref.WeakKeyDictionary()
        self._all_lanes: weakref.WeakSet[Lane] = weakref.WeakSet()
        self._logs: MutableMapping[Any, _Log] = weakref.WeakKeyDictionary()

    def _lane(self, stream: Stream) -> Lane:
        lane = self._lanes.get(stream)
        if lane is None:
            lane = self._lanes[stream] = Lane(stream)
            self._all_lanes.add(lane)
        return lane

    @_locked
    def clock(self, stream: Stream) -> Clock:
        """What is over once the work that was asked of a stream so far is."""
        lane = self._lane(stream)
        clock = {**lane.follows, lane: lane.tick}
        _join(clock, self._host)
        return clock

    @_locked
    def wait(self, stream: Stream | None, clock: Clock) -> None:
        """A stream, or with None the host, waits for all that a clock covers."""
        _join(self._host if stream is None else self._lane(stream).follows, clock)

    @_locked
    def wait_for_device(self, device: Any) -> None:
        """The host waits for every stream of a device."""
        for lane in list(self._all_lanes):
            if lane.device is device:
                self.wait(None, {**lane.follows, lane: lane.tick})

    @_locked
    def poll(self, clock: Clock) -> bool:
        """What a query is to answer: no the first time, as a slow device would, and then yes."""
        host, polled = self._host, self._polled
        done = all(n <= max(host.get(x, 0), polled.get(x, 0)) for x, n in clock.items())
        _join(polled, clock)
        return done

    @_locked
    def accesses(self) -> list[tuple[Any, Access]]:
        """All that may still conflict, each with its storage."""
        logs = self._logs.items()
        return [(storage, x) for storage, log in logs for own in log.values() for x in own.values()]

    @_locked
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
        if 0 in (storage.type if view is None else view).shape:
            return
        lane, log = self._lane(stream), self._logs.setdefault(storage, {})
        lane.tick += 1
        new = Access(lane, lane.tick, writes, view, operation, line)
        for other, earlier in list(log.items()):
            if other is not lane:
                self._compare(new, other, earlier, storage)
                if not earlier:
                    del log[other]
        if writes and view is None:
            log.clear()
        own = log.setdefault(lane, {})
        own.pop((writes, view), None)
        own[writes, view] = new
        if len(own) > VIEWS_KEPT:
            del own[next(iter(own))]

    def _compare(self, new: Access, other: Lane, earlier: dict[Any, Access], storage: Any) -> None:
        """Check another lane's accesses, and drop those that can no longer be first to conflict."""
        over = self._host.get(other, 0)
        ordered = max(over, new.lane.follows.get(other, 0))
        if next(reversed(earlier.values())).tick <= over:
            earlier.clear()
        for old in reversed(earlier.values()):
            if old.tick <= ordered:
                break
            if (new.writes or old.writes) and _overlap(new.view, old.view):
                raise RaceError(
                    f"race on a tensor {storage.type}:\n  first {old}\n  then {new}\n"
                    f"The missing wait: {new.lane.name} must wait for {other.name} in between, "
                    "with wait_stream, or with wait_event on an event recorded there."
                )
        for key in {(False, new.view), (new.writes, new.view)}:
            if key in earlier and earlier[key].tick <= ordered:
                del earlier[key]
