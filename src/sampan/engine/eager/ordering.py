"""Streams and events as a program uses them: with this thread's deferred work, any capture that is
open, and the race checker all kept in step."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sampan.engine import settings
from sampan.engine.eager.recorder import Trace, all_traces, this_thread, user_call, user_line
from sampan.engine.runtime import devices, streams
from sampan.engine.runtime.devices import ACCELERATORS, Device
from sampan.engine.runtime.races import Checker, Clock
from sampan.engine.runtime.streams import Stream, Ticket

if TYPE_CHECKING:
    from sampan.engine.eager.capture import Capture
    from sampan.engine.eager.tensor import Tensor

_checker = Checker()


def checker(trace: Trace) -> Checker | None:
    """The race checker that is to see this thread's work, if any is."""
    if not settings.check_races or trace.unchecked:
        return None
    return _checker if trace.capture is None else trace.capture.checker


@contextlib.contextmanager
def unchecked() -> Iterator[None]:
    """A block whose order is Sampan's own business, and not the user's."""
    trace = this_thread.trace
    before, trace.unchecked = trace.unchecked, True
    try:
        yield
    finally:
        trace.unchecked = before


@contextlib.contextmanager
def uncaptured() -> Iterator[None]:
    """A block that runs now, and once, even during a capture: for state that is made on first use.

    It sees the values that tensors had before the capture.
    """
    trace = this_thread.trace
    if trace.capture is None:
        yield
        return
    with trace.lock:
        held = vars(trace).copy()
        waiting = trace.waiting()
        for storage in waiting:
            storage.trace = None
        trace.clear()
        trace.attach(None)
        try:
            with unchecked():
                yield
            trace.flush()
        finally:
            vars(trace).update(held)
            for storage, ref in waiting.items():
                storage.trace, storage.ref = trace, ref


def note_access(
    trace: Trace, stream: Stream, tensor: Tensor, writes: bool, operation: str, line: str = ""
) -> None:
    """Tell the race checker of a read or a write."""
    races = checker(trace)
    if races is not None and trace.builder is None:
        if tensor._storage.roams and tensor._storage.device is not stream.device:
            return  # Sampan's own constant, which Paddle would have made on this stream
        line = line or trace.line or user_line()
        races.access(stream, tensor._storage, tensor._view, writes, _named(operation), line)
        after_access(races, stream)


def after_access(races: Checker, stream: Stream) -> None:
    """Beside a GPU, the CPU's work is simply the host's, and so is over at once."""
    if stream.inline and ACCELERATORS:
        races.wait(None, races.clock(stream))


def note_device_wait(trace: Trace, waiter: Device, awaited: Device) -> None:
    """Tell the race checker that one device's current stream waits for another's."""
    if (races := checker(trace)) is not None:
        races.wait(trace.stream_of(waiter), races.clock(trace.stream_of(awaited)))


def note_host_wait(device: Device) -> None:
    """Tell the race checker that on a GPU the host would wait here for its current stream."""
    trace = this_thread.trace
    if (races := checker(trace)) is not None:
        races.wait(None, races.clock(trace.stream_of(device)))


def _named(operation: str) -> str:
    """An operation as the user knows it. An in-place write has only the name of their call."""
    call = user_call()
    if operation in ("", "assign", call):
        return call or operation or "an in-place write"
    return f"{operation} (in {call})" if call else operation


def before_host_read(tensor: Tensor) -> None:
    """On a GPU this is a copy on the current stream, and then a wait for that stream."""
    trace, device = this_thread.trace, tensor._storage.device
    if tensor._storage.is_shape and not tensor._storage.version:
        return
    if trace.capture is not None and (device is trace.capture.device or tensor._storage.trace):
        trace.capture.refuse("reading a tensor's values")
    stream = trace.stream_of(device)
    if trace.capture is None:
        note_access(trace, stream, tensor, False, "a copy to the host")
        note_host_wait(device)


def current_stream(device: Device | None = None) -> Stream:
    """This thread's stream on a device, by default the current one."""
    return this_thread.trace.stream_of(device or devices.current)


def set_stream(stream: Stream) -> Stream:
    """Send this thread's work for the stream's device to it; returns the stream before."""
    trace = this_thread.trace
    before = trace.stream_of(stream.device)
    if trace.stream.device is stream.device:
        trace.switch(stream)
    trace.streams[stream.device] = stream
    return before


def _launch_all(stream: Stream | None, what: str | None = None) -> Capture | None:
    """Cut what was recorded for a stream, or for any. `what` is refused during a capture."""
    own = this_thread.trace
    if what is not None and own.capture is not None and own.capture.involves(stream):
        own.capture.refuse(what)
    for trace in all_traces():
        if stream in (None, trace.stream) and trace.capture is own.capture:
            trace.cut()
    return own.capture


class Event:
    """A point in a stream that others can wait for. One that was never recorded is done."""

    def __init__(self) -> None:
        self.ticket: Ticket | None = None
        self.captured: tuple[Capture, int] | None = None  # and its place there, instead
        self.clock: Clock = {}

    def record(self, stream: Stream) -> None:
        """Mark the end of what was asked of a stream so far."""
        capture = _launch_all(stream)
        self.ticket = stream.mark() if capture is None else None
        self.captured = None if capture is None else (capture, capture.record(stream))
        races = checker(this_thread.trace)
        self.clock = {} if races is None else races.clock(stream)

    def _on_host(self, what: str) -> None:
        if self.captured is not None and self.captured[0].is_open:
            self.captured[0].refuse(what)

    def _passed(self) -> None:
        if settings.check_races and self.captured is None:
            _checker.wait(None, self.clock)

    def query(self) -> bool:
        """Whether the stream has passed the mark."""
        self._on_host("querying a captured event")
        if not settings.check_races or self.captured is not None:
            return self.ticket is None or self.ticket.is_reached()
        # A yes orders later work, so it must not be luck that decides.
        if done := _checker.poll(self.clock):
            self.synchronize()
        return done

    def synchronize(self) -> None:
        """Block until it has."""
        self._on_host("waiting for a captured event")
        if self.ticket is not None:
            self.ticket.wait()
        self._passed()


def wait_event(stream: Stream, event: Event) -> None:
    """Hold back a stream's later work until an event, as last recorded, is done."""
    capture = _launch_all(stream)
    inside = capture is not None and event.captured is not None and event.captured[0] is capture
    if capture is not None and event.captured is not None and inside:
        capture.wait(stream, event.captured[1])
    elif event.ticket is not None:
        stream.wait_for([event.ticket])
    races = checker(this_thread.trace)
    if races is not None and (inside or event.captured is None):
        (races if inside else _checker).wait(stream, event.clock)


def wait_stream(stream: Stream, other: Stream) -> None:
    """Hold back a stream's later work until all that was asked of another so far is done."""
    event = Event()
    event.record(other)
    wait_event(stream, event)


def query(stream: Stream) -> bool:
    """Whether all that was asked of a stream is done."""
    _launch_all(stream, "querying the stream")
    if not (_checker.poll(_checker.clock(stream)) if settings.check_races else stream.is_idle()):
        return False
    synchronize(stream)
    return True


def synchronize(stream: Stream) -> None:
    """Block until it is."""
    _launch_all(stream, "waiting for the stream")
    if stream.device.is_remote:
        stream.mark()  # after whatever another library has put there
    stream.synchronize()
    if settings.check_races:
        _checker.wait(None, _checker.clock(stream))


def synchronize_device(device: Device) -> None:
    """Block until every stream of a device is idle."""
    _launch_all(None, "waiting for the device")
    for stream in streams.all_streams():
        if stream.device is device:
            stream.synchronize()
    if device.is_remote:
        device.backend.synchronize(device)
    if settings.check_races:
        _checker.wait_for_device(device)
