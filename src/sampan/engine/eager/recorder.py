"""The list of operations that a thread has asked for and that have not run yet."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.engine import settings
from sampan.engine.eager.collector import end_step
from sampan.engine.eager.storage import Storage
from sampan.engine.ir.graph import Region
from sampan.engine.ir.types import TensorType
from sampan.engine.ir.views import View, stays_in_axes
from sampan.engine.ops.operation import Operation
from sampan.engine.runtime import devices, timeline
from sampan.engine.runtime.buffers import Buffer
from sampan.engine.runtime.devices import ACCELERATORS, CPU, Device
from sampan.engine.runtime.streams import Stream, default_stream

if TYPE_CHECKING:
    from sampan.engine.eager.autocast import Policy
    from sampan.engine.eager.capture import Capture

MAX_OPERATIONS = 1 << 13
MAX_UPLOADED_BYTES = 64 << 20  # data that may be alive only because unflushed work reads it

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_ENGINE = _PACKAGE + "engine" + os.sep

_EDITING = ("_record", "_move", "_defer_writes", "_own_copy")  # the functions that add to a list
_IN_HANDLER = (
    "a signal's handler cannot compute while the step that it interrupted is being recorded; "
    "let the handler set a flag or raise, and save from the training loop"
)

Interceptor = Callable[[Operation, tuple[Any, ...], dict[str, Any]], Any]

captures: list[Capture] = []  # that are open, on any thread


class Live:
    """A number that is asked for anew each time that the work which uses it is replayed."""

    def __init__(self, type_: TensorType, source: Callable[[], float]) -> None:
        self.type = type_
        self.source = source
        self.value: float = 0
        trace = this_thread.trace
        # Another graph that uses it, such as that of the backward pass, must see the same value.
        self.owner = trace.capture if trace.builder is None else None

    def refresh(self) -> None:
        """Take the next value."""
        self.value = self.source()


def user_line() -> str:
    """The innermost "file:line" outside Sampan."""
    frame = sys._getframe(1)
    while frame.f_back is not None and (
        frame.f_code.co_filename.startswith(_PACKAGE)
        or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def user_call() -> str:
    """The name of the function of Sampan's that the user called, if it has a telling one."""
    frame, name = sys._getframe(1), ""
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        code, frame = frame.f_code, frame.f_back
        if code.co_filename.startswith(_ENGINE) or "<" in code.co_qualname:
            continue
        if not code.co_name.startswith("_") or code.co_name == "__setitem__":
            name = code.co_name if code.co_qualname.startswith("_") else code.co_qualname
    return name


def interrupts_recording() -> bool:
    """Whether the program's own code has come in, as a signal's handler, on a half-made list."""
    frame: Any = sys._getframe(1)
    in_handler = False
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(_PACKAGE):
            in_handler = in_handler or frame.f_globals.get("__name__") != "contextlib"
        elif in_handler and code.co_name in _EDITING and code.co_filename.startswith(_ENGINE):
            return True
        frame = frame.f_back
    return False


class Trace:
    """One thread's deferred work, in the form that `compiler.lower` describes, and its modes."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.grad_enabled = True
        # NumPy runs in here, where overflow and 0 / 0 are as silent as in generated code.
        self.quiet = contextvars.Context()
        self.quiet.run(np.seterr, all="ignore")
        self.stream = default_stream(CPU)  # that the list is for
        self.streams: dict[Device, Stream] = {}  # that this thread has chosen
        self.capture = next((capture for capture in captures if capture.all_threads), None)
        self.builder: Interceptor | None = None  # takes all operations, in static mode
        self.autocast: Policy | None = None  # casts operands before any other mode sees them
        self.line = ""  # stands for the user's, while a program that was built there runs
        self.unchecked = False  # the race checker is not to see this work
        self.clear()
        self.refresh()

    def refresh(self) -> None:
        """Work out, after a change of mode, how operations are to be dispatched."""
        self.intercept = self.builder
        watched = settings.check_races or timeline.active or self.capture  # each wants user lines
        if self.builder is None and (ACCELERATORS or watched):
            self.intercept = _placed
        self.uncast = self.intercept
        if self.autocast is not None:
            self.intercept = self.autocast.apply
        self.immediate = self.stream.inline and self.capture is None and not settings.check_races
        self.replayed = self.builder is not None or self.capture is not None

    def clear(self) -> None:
        """Start an empty list."""
        self.code: list[tuple[Any, ...]] = []
        self.values = 0
        self.scalars: list[Any] = []
        self.buffers: list[Buffer] = []
        self.inputs: dict[Storage, tuple[int, int]] = {}  # its value number and its buffer's
        self.pending: list[weakref.ref[Storage]] = []
        self.overwritten: list[tuple[int, weakref.ref[Storage], int]] = []  # when, what, from
        self.lines: dict[int, str] = {}  # where the user asked for some of the operations
        self.waits = False  # the work may fail or uses exported memory, so it is not deferred
        self.serves = False  # it is inference, after which the weights are likely to stay
        self.uploaded = 0
        self.limit = MAX_OPERATIONS
        self.launch: Callable[[], None] | None = None  # of the list, once that is under way

    def discard(self, error: Exception, storages: Iterable[Storage]) -> None:
        """Drop the list: overwritten storages keep their old values, and new ones raise."""
        for storage in storages:
            if storage.trace is self:
                storage.trace = None
                if storage.buffer is None and storage.array is None:
                    storage.error = error
        self.clear()

    def mend(self) -> None:
        """Drop what an operation left behind that was stopped while it was being recorded."""
        signatures = [entry[0] for entry in self.code if entry[0] is not None]
        inputs = len(self.code) - len(signatures)
        self.values = inputs + sum([len(signature.results) for signature in signatures])
        del self.scalars[sum([len(signature.numbers) for signature in signatures]) :]
        del self.buffers[inputs:]
        self.inputs = {s: place for s, place in self.inputs.copy().items() if place[1] < inputs}

    def take_back(self, writes: int) -> None:
        """Undo all but the first so many calls of `overwrite`."""
        while len(self.overwritten) > writes:
            _, held, earlier = self.overwritten.pop()
            if (storage := held()) is not None:
                storage.trace, storage.ref = self if earlier >= 0 else None, earlier

    def read(self, storage: Storage) -> int:
        """The number of the value that a storage has in memory."""
        inputs = self.inputs
        if storage in inputs:
            return inputs[storage][0]
        ref = self.values
        if self.capture is None:
            self.buffers.append(storage.buffer or storage.memory())
            inputs[storage] = ref, len(self.buffers) - 1
        else:
            inputs[storage] = ref, len(inputs)
        self.code.append((None, storage.type, storage.order))
        self.values = ref + 1
        if storage.exported:
            self.limit, self.waits = 0, True
        return ref

    def overwrite(self, storage: Storage, ref: int) -> None:
        """Make a value the next one of a storage. A failure takes it back to the one before."""
        held = weakref.ref(storage)
        if storage.trace is self:
            self.overwritten.append((len(self.code), held, storage.ref))
        else:
            self.overwritten.append((len(self.code), held, -1))
            self.pending.append(held)
            storage.trace = self
        storage.ref = ref

    def waiting(self) -> dict[Storage, int]:
        """The storages that can still be reached and wait for a value, with its number."""
        return {s: s.ref for ref in self.pending if (s := ref()) is not None and s.trace is self}

    def attach(self, capture: Capture | None) -> None:
        """Hand this thread's work to a capture, or with None to its streams again."""
        with self.lock:
            self.capture = capture
            self.refresh()

    def note_upload(self, nbytes: int) -> None:
        """Count data that came from the host."""
        if self.uploaded > MAX_UPLOADED_BYTES:
            self.flush()
        self.uploaded += nbytes

    def flush(self) -> None:
        """Launch all that was recorded, for the results that can still be reached."""
        if self.capture is None:
            self.cut()

    def serve(self) -> None:
        """`flush`, at the end of a pass through a model that no training step is part of."""
        if self.capture is None and self.code:
            self.serves = True
        self.flush()

    def served_weights(self) -> tuple[int, ...]:
        """The numbers of the inputs whose packed forms are worth keeping, if the list `serves`."""
        if self.stream.device is not CPU:
            return ()
        inputs = self.inputs.copy()  # from which another thread's write may take one
        return tuple([at[1] for s, at in inputs.items() if s.is_weight and not s.exported])

    def cut(self) -> None:
        """End the list: launch it, or hand it to the capture."""
        if self.is_busy() and interrupts_recording():
            self.discard(RuntimeError(_IN_HANDLER), self.waiting())
            raise RuntimeError(_IN_HANDLER)
        with self.lock:
            if entries := len(self.code):
                _submit()(self) if self.capture is None else self.capture.take(self)
                end_step(entries)
            self.uploaded = 0

    settle = cut

    def is_busy(self) -> bool:
        """Whether this thread is inside some work on the list, as a signal's handler may be."""
        return self.lock._is_owned()  # type: ignore[attr-defined]

    def switch(self, stream: Stream) -> None:
        """Record for another stream from now on. Nothing fuses across the change."""
        if stream is not self.stream:
            self.cut()
            self.stream = stream
            self.immediate = stream.inline and self.capture is None and not settings.check_races

    def stream_of(self, device: Device) -> Stream:
        """This thread's current stream on a device."""
        return self.streams.get(device) or default_stream(device)


def _placed(op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    return _placing()(op, operands, attrs)


@functools.cache
def _placing() -> Interceptor:
    from sampan.engine.eager.placing import apply_placed

    return apply_placed


@functools.cache
def _submit() -> Callable[[Trace], None]:
    # The compiler loads with the first flush, not with the package.
    from sampan.engine.eager.submit import submit

    return submit


_traces: list[weakref.ref[Trace]] = []


def all_traces() -> list[Trace]:
    """The trace of every thread, and of any ended one whose results are still wanted."""
    return [trace for ref in tuple(_traces) if (trace := ref()) is not None]


def enlist(trace: Trace) -> Trace:
    """Count a trace among `all_traces`."""
    _traces.append(weakref.ref(trace, _traces.remove))
    if len(_traces) > 1:
        _guard_forks()
    return trace


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.trace = enlist(Trace())


@functools.cache
def _guard_forks() -> None:
    """A child has none of the other threads, so none of them may be half way through a flush."""
    held: list[Trace] = []

    def hold() -> None:
        held.extend(all_traces())
        for trace in held:
            trace.lock.acquire()

    def release() -> None:
        while held:
            held.pop().lock.release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=release)


this_thread = _PerThread()


def _notice_devices() -> None:
    for trace in all_traces():
        trace.refresh()


devices.listeners.append(_notice_devices)


def flush() -> None:
    """Launch this thread's deferred work."""
    this_thread.trace.flush()


@contextlib.contextmanager
def beside_interrupted() -> Iterator[None]:
    """A block that a signal's handler can run without touching a list that is half made."""
    outside = this_thread.trace
    try:
        if outside.is_busy() and interrupts_recording():
            this_thread.trace = Trace()
        yield
    finally:
        this_thread.trace = outside


def settle(storage: Storage) -> None:
    """Make sure that the storage's newest value has been launched."""
    owner = storage.trace
    if owner is not None:
        owner.settle()


def forget_reads(storage: Storage) -> None:
    """After a storage has moved: recorded work keeps the old buffer, later work reads the new."""
    for trace in all_traces():
        if trace.capture is None:
            trace.inputs.pop(storage, None)


def live(type_: TensorType, source: Callable[[], float]) -> float | Live:
    """An operand from `source`: now, or each time that the work is replayed if it will be."""
    return Live(type_, source) if this_thread.trace.replayed else source()


@functools.lru_cache(maxsize=1 << 12)
def placement(view: View, base: tuple[int, ...]) -> tuple[int | None, Region]:
    """The `start` and `region` with which read_view and write_view reach a view of a storage."""
    if view.offset == 0 and math.prod(view.shape) in (0, math.prod(base)):
        return None, Region(view)
    return view.offset, Region(View(view.shape, view.strides), stays_in_axes(view, base))
