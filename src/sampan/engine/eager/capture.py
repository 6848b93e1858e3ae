"""Capture: work that is recorded once, with nothing run, and then replayed without its Python.

A recording is tied to storages, not to addresses. A replay reads whatever its input storages hold
by then, in whatever layout, and gives its output storages their next values.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from sampan.engine import settings
from sampan.engine.backends import cpu
from sampan.engine.backends.registry import backend_of
from sampan.engine.eager import ordering, submit
from sampan.engine.eager.recorder import Live, Trace, all_traces, captures, this_thread, user_line
from sampan.engine.eager.storage import Storage
from sampan.engine.ir.views import Order
from sampan.engine.runtime import devices
from sampan.engine.runtime.devices import Device
from sampan.engine.runtime.races import Checker
from sampan.engine.runtime.replay import Stopped
from sampan.engine.runtime.streams import Stream, Ticket

_opening = threading.RLock()  # the garbage collector may end a capture at any point


class Segment:
    """Operations of one stream with no event among them: one plan, and one native call."""

    def __init__(self, trace: Trace, serves: bool) -> None:
        waiting = trace.waiting()
        self.stream, self.code, self.lines = trace.stream, tuple(trace.code), trace.lines
        self.inputs, self.outputs = list(trace.inputs), list(waiting)
        self.refs = tuple(waiting.values())
        self.replaces = tuple(trace.inputs.get(s, (-1, -1))[1] for s in waiting)
        self.scalars, self.waits = trace.scalars, trace.waits
        self.weights = trace.served_weights() if serves else ()
        self.live = [(i, x) for i, x in enumerate(self.scalars) if isinstance(x, Live)]
        self.backend = backend_of(self.stream.device)
        self._plans: dict[tuple[Any, ...], Any] = {}

    def executable(
        self, replaces: tuple[int, ...] | None = None, orders: Sequence[Order | None] = ()
    ) -> Any:
        """The plan for some layouts of the inputs, by default those that they have now."""
        replaces = self.replaces if replaces is None else replaces
        switches = (settings.isa, settings.tunes_layout, settings.tiles)
        key = (switches, replaces, *(orders or [storage.order for storage in self.inputs]))
        found = self._plans.get(key)
        if found is None:
            each = iter(key[2:])
            code = tuple([x if x[0] else (None, x[1], next(each)) for x in self.code])
            request = cpu.Request(code, self.refs, replaces, *switches, weights=self.weights)
            with this_thread.trace.lock:  # which a fork waits for, since compiling takes locks
                found = self._plans[key] = self.backend.executable(request, self.stream.device)
        return found

    def launch(self, stream: Stream, others: list[Trace]) -> None:
        """Run on a stream. `others` are the traces that may still need an input as it is."""
        inputs, outputs, replaces = self.inputs, self.outputs, self.replaces
        exported = any([storage.exported for storage in inputs + outputs])
        if exported or others:
            pairs = zip(outputs, replaces, strict=True)
            replaces = tuple([old if submit.is_spare(s, others) else -1 for s, old in pairs])
        buffers = [storage.buffer or storage.memory() for storage in inputs]
        scalars = self.scalars.copy()
        for position, number in self.live:
            scalars[position] = number.value
        run = self.backend.start(
            self.executable(replaces), buffers, scalars, stream, self.lines, self.waits or exported
        )
        try:
            submit.carry_out(run, stream, outputs, others)
        except Stopped as stopped:
            raise stopped.error from None
        for storage in outputs:
            storage.version += 1


class Mark(NamedTuple):
    """An event's record."""

    stream: Stream


class Wait(NamedTuple):
    """A stream's wait for the `Mark` at a position of the recording."""

    stream: Stream
    mark: int


class Recording:
    """What a capture leaves. The stream that it began on stands for the current one of a replay."""

    def __init__(self, capture: Capture, items: list[Segment | Mark | Wait]) -> None:
        self.origin, self.items, self._checker = capture.origin, items, capture.checker
        self.segments = [item for item in items if isinstance(item, Segment)]
        self.sides = list(dict.fromkeys(x.stream for x in items if x.stream is not self.origin))
        numbers = dict.fromkeys(x for s in self.segments for _, x in s.live)
        self._gradients = list(capture.gradients.values())
        self._live = [number for number in numbers if number.owner in (None, capture)]
        self._storages = list(dict.fromkeys(x for s in self.segments for x in s.inputs + s.outputs))
        self._graphs = backend_of(self.origin.device).graphs(self.segments)

    def compile(self) -> None:
        """Make the plans now, so that the first replay is as quick as the rest."""
        for segment in self.segments:
            segment.executable()

    def replay(self, joined: bool = True) -> None:
        """Launch the work. If `joined`, other streams start after the current one, and it ends
        after them; if not, only the data that they share orders them."""
        trace = this_thread.trace
        if trace.capture is not None:
            trace.capture.refuse("replaying a graph")
        trace.flush()
        for storage in self._storages:
            if storage.trace is not None:
                storage.trace.settle()
        home = trace.stream_of(self.origin.device)
        if settings.check_races:
            self._note_accesses(trace, home)
        for number in self._live:
            number.refresh()
        others = [other for other in all_traces() if other.code]
        whole = None if self._graphs is None or others else self._graphs.start(home)
        if whole is None:
            self._launch_items(home, others, joined)
        else:
            submit.carry_out(whole, home, whole.outputs, others)
            for storage in whole.outputs:
                storage.version += 1
            if whole.failure is not None:
                raise whole.failure.error
        for table, gradient in self._gradients:
            table._grad = gradient

    def _launch_items(self, home: Stream, others: list[Trace], joined: bool) -> None:
        sides = [side for side in self.sides if side is not home] if joined else []
        if sides:
            start = home.mark()
            for side in sides:
                side.wait_for([start])
        tickets: dict[int, Ticket] = {}
        try:
            for position, item in enumerate(self.items):
                stream = home if item.stream is self.origin else item.stream
                if isinstance(item, Segment):
                    item.launch(stream, others)
                elif isinstance(item, Mark):
                    tickets[position] = stream.mark()
                else:
                    stream.wait_for([tickets[item.mark]])
        finally:
            if sides:
                home.wait_for([side.mark() for side in sides])

    def _note_accesses(self, trace: Trace, stream: Stream) -> None:
        if (races := ordering.checker(trace)) is not None:
            line = trace.line or user_line()
            for storage, was in self._checker.accesses():
                name = f"a replay of {was.operation} (captured at {was.line})"
                races.access(stream, storage, was.view, was.writes, name, line)
            ordering.after_access(races, stream)


class Capture:
    """An open capture: of this thread's work, or of every thread's."""

    def __init__(
        self, device: Device | None = None, all_threads: bool = False, serves: bool = False
    ) -> None:
        self.device, self.all_threads = device or devices.current, all_threads
        self.serves = serves  # as a trace does
        self.origin = ordering.current_stream(self.device)
        self.checker = Checker()  # for races inside the graph
        self.refusal: str | None = None
        # A row-sparse gradient is made anew, not filled, so a replay hands it to its table again.
        self.gradients: dict[int, tuple[Any, Any]] = {}
        self._items: list[Segment | Mark | Wait] = []
        with _opening:
            traces = all_traces() if all_threads else [this_thread.trace]
            if any(trace.capture is not None for trace in traces):
                raise RuntimeError("a capture is under way already")
            for trace in traces:
                trace.flush()
            captures.append(self)
            for trace in traces:
                trace.attach(self)

    @property
    def is_open(self) -> bool:
        """Whether work is still being captured."""
        return self in captures

    def involves(self, stream: Stream | None) -> bool:
        """Whether a stream, or with None any, has captured work."""
        recording = [trace.stream for trace in self._traces() if trace.code]
        return stream in (None, self.origin, *recording, *(item.stream for item in self._items))

    def reads(self, storage: Storage) -> bool:
        """Whether the captured work takes a storage's value from memory."""
        done = any(isinstance(item, Segment) and storage in item.inputs for item in self._items)
        return done or any(storage in trace.inputs for trace in self._traces())

    def take(self, trace: Trace) -> None:
        """Keep a trace's list for replay."""
        self._items.append(segment := Segment(trace, self.serves))
        error = RuntimeError("this tensor was made during a capture, and no replay has computed it")
        trace.discard(error, segment.outputs)

    def record(self, stream: Stream) -> int:
        """Capture an event's record, and return its position."""
        self._items.append(Mark(stream))
        return len(self._items) - 1

    def wait(self, stream: Stream, mark: int) -> None:
        """Capture a wait for an event that was recorded in this capture."""
        self._items.append(Wait(stream, mark))

    def refuse(self, what: str) -> NoReturn:
        """End the capture, because the program did what a replay could not do."""
        self.refusal = f"{what} is not allowed during a graph capture, which has been ended"
        self.cancel()
        raise RuntimeError(self.refusal)

    def cancel(self) -> None:
        """Drop the work. Tensors that it would have written keep their values."""
        if self.is_open:
            self.end()
            for table, _ in self.gradients.values():
                table._grad = None

    def end(self) -> Recording:
        """Close the capture."""
        if not self.is_open:
            raise RuntimeError(self.refusal or "no capture is under way")
        with _opening:
            captures.remove(self)
            for trace in self._traces():
                trace.cut()
                trace.attach(None)
        items, self._items = self._items, []
        return Recording(self, items)

    def _traces(self) -> list[Trace]:
        return [trace for trace in all_traces() if trace.capture is self]
