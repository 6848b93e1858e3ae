"""Streams and events, on every device."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any

from sampan.device.place import Place, device_of, place_of
from sampan.engine.backends.registry import backend_of
from sampan.engine.eager import ordering
from sampan.engine.eager.recorder import this_thread
from sampan.engine.runtime import devices, streams

_URGENT = {1: True, -1: True, 2: False, 0: False, None: False}

_interned: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()


def _expect(caller: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{caller}: expected a paddle {kind.__name__}, not {type(value).__name__}")


def _face(queue: streams.Stream) -> Stream:
    """The one public object of an engine's stream."""
    fresh = object.__new__(Stream)
    fresh._queue = queue
    return _interned.setdefault(queue.handle, fresh)


class Stream:
    """A queue whose work a native worker does in order. A priority of 1 or -1 is high."""

    _queue: streams.Stream

    def __new__(
        cls, device: Any = None, priority: int | None = 2, stream_base: Stream | None = None
    ) -> Stream:
        if stream_base is not None:
            _expect("Stream", stream_base, Stream)
            return stream_base
        if priority not in _URGENT:
            raise ValueError(
                f"Stream: priority must be 1 or -1 (high), or 2 or 0 (normal), not {priority!r}"
            )
        where = device_of(device)
        if where is devices.PINNED:
            raise ValueError("Stream: pinned memory has no streams")
        stream = super().__new__(cls)
        stream._queue = streams.new_stream(where, _URGENT[priority])
        _interned[stream._queue.handle] = stream
        return stream

    def __repr__(self) -> str:
        return f"<paddle.device.Stream device={self.device} stream={self.cuda_stream:#x}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Stream cannot be pickled")

    def __deepcopy__(self, memo: dict[int, Any]) -> Stream:
        return self

    @property
    def device(self) -> Place:
        """The place whose work this stream does."""
        return place_of(self._queue.device)

    place = device

    @property
    def stream_base(self) -> Stream:
        """This stream: Sampan has one class where Paddle has a wrapper and a base."""
        return self

    @property
    def cuda_stream(self) -> int:
        """On a real GPU the driver's handle; elsewhere one for `get_stream_from_external`."""
        return self._queue.raw

    raw_stream = cuda_stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, by default a new one, after the work so far, and return it."""
        event = Event() if event is None else event
        _expect("record_event", event, Event)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Hold back later work until an event, as last recorded, is done."""
        _expect("wait_event", event, Event)
        ordering.wait_event(self._queue, event._mark)

    def wait_stream(self, stream: Stream) -> None:
        """Hold back later work until all that was asked of another stream so far is done."""
        _expect("wait_stream", stream, Stream)
        ordering.wait_stream(self._queue, stream._queue)

    def query(self) -> bool:
        """Whether all the work so far is done."""
        return ordering.query(self._queue)

    def synchronize(self) -> None:
        """Block until it is."""
        ordering.synchronize(self._queue)


class Event:
    """A point in a stream. One that was never recorded is done."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError("Event: interprocess is not supported")
        self.enable_timing = bool(enable_timing)
        self._mark = ordering.Event()

    @property
    def event_base(self) -> Event:
        """This event: Sampan has one class where Paddle has a wrapper and a base."""
        return self

    def record(self, stream: Stream | None = None) -> None:
        """Mark the end of the work so far of a stream, by default the current one."""
        stream = current_stream() if stream is None else stream
        _expect("Event.record", stream, Stream)
        self._mark.record(stream._queue)

    def query(self) -> bool:
        """Whether the stream has passed the mark."""
        return self._mark.query()

    def synchronize(self) -> None:
        """Block until it has."""
        self._mark.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another. Waits for both."""
        _expect("elapsed_time", end_event, Event)
        return end_event._reached().nanoseconds_since(self._reached()) / 1e6

    def _reached(self) -> streams.Ticket:
        if not self.enable_timing:
            raise RuntimeError("elapsed_time: both events must be made with enable_timing=True")
        self.synchronize()
        if self._mark.ticket is None:
            raise RuntimeError("elapsed_time: both events must be recorded, outside any capture")
        return self._mark.ticket


def current_stream(device: Any = None) -> Stream:
    """The stream to which this thread's work for a device goes."""
    return _face(ordering.current_stream(device_of(device)))


def set_stream(stream: Stream) -> Stream:
    """Send this thread's work for the stream's device to it, and return the stream before."""
    _expect("set_stream", stream, Stream)
    return _face(ordering.set_stream(stream._queue))


class stream_guard(contextlib.ContextDecorator):
    """A block in which a stream, and its device, are the current ones. None changes nothing."""

    def __init__(self, stream: Stream | None = None) -> None:
        if stream is not None:
            _expect("stream_guard", stream, Stream)
        self.stream = stream
        self._before: list[tuple[streams.Stream, devices.Device]] = []

    def _recreate_cm(self) -> stream_guard:
        return stream_guard(self.stream)  # threads may share a decorated function

    def __enter__(self) -> None:
        if self.stream is not None:
            self._before.append((ordering.set_stream(self.stream._queue), devices.current))
            devices.current = self.stream._queue.device

    def __exit__(self, *_: object) -> None:
        if self.stream is not None:
            queue, devices.current = self._before.pop()
            ordering.set_stream(queue)


StreamContext = stream_guard


def stream(stream: Stream | None) -> stream_guard:
    """The other spelling of `stream_guard`."""
    return stream_guard(stream)


def get_stream_from_external(data_ptr: int, device: Any = None) -> Stream:
    """The stream with a handle. As in CUDA, 0 is the device's default stream."""
    where = device_of(device)
    if data_ptr == 0:
        return _face(streams.default_stream(where))
    queue = backend_of(where).stream_with_handle(where, data_ptr)
    if queue is None:
        raise ValueError(
            f"get_stream_from_external: {data_ptr!r} is the handle of no living stream; "
            "another library's can be used on a real GPU alone"
        )
    if device is not None and queue.device is not where:
        raise ValueError(f"get_stream_from_external: the handle is of {queue}, not one of {where}")
    return _face(queue)


def is_current_stream_capturing() -> bool:
    """Whether this thread's work is being captured."""
    return this_thread.trace.capture is not None
