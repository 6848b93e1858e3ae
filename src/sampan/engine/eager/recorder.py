"""The list of operations that a thread has asked for and that have not run yet."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.storage import Storage
from sampan.engine.ir.graph import Region
from sampan.engine.ir.views import View, stays_in_axes
from sampan.engine.ops.operation import Signature
from sampan.engine.runtime.buffers import Buffer

MAX_OPERATIONS = 1 << 13
MAX_UPLOADED_BYTES = 64 << 20  # data that may be alive only because unflushed work reads it

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


class Trace:
    """One thread's deferred work, in the form that `compiler.lower` describes, and its modes."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.grad_enabled = True
        # NumPy runs in here, where overflow and 0 / 0 are as silent as in generated code.
        self.quiet = contextvars.Context()
        self.quiet.run(np.seterr, all="ignore")
        self.clear()

    def clear(self) -> None:
        """Start an empty list."""
        self.code: list[tuple[Any, ...]] = []
        self.values = 0
        self.scalars: list[float] = []
        self.buffers: list[Buffer] = []
        self.inputs: dict[Storage, tuple[int, int]] = {}  # its value number and its buffer's
        self.pending: list[weakref.ref[Storage]] = []
        self.overwritten: list[tuple[int, weakref.ref[Storage], int]] = []  # when, what, from
        self.lines: dict[int, str] = {}  # where the user asked for an operation that may fail
        self.uploaded = 0
        self.limit = MAX_OPERATIONS

    def read(self, storage: Storage) -> int:
        """The number of a storage's current value."""
        if storage.trace is self:
            return storage.ref
        known = self.inputs.get(storage)
        if known is None:
            buffer = storage.memory()
            known = self.inputs[storage] = self.values, len(self.buffers)
            self.buffers.append(buffer)
            self.code.append((None, storage.type, storage.order))
            self.values += 1
            if storage.exported:
                self.limit = 0
        return known[0]

    def append(self, signature: Signature, refs: Sequence[int]) -> int:
        """Record an operation, and return the number of its first result."""
        first = self.values
        self.code.append((signature, *refs))
        self.values += len(signature.results)
        return first

    def promise(self, storage: Storage, ref: int) -> None:
        """Make a value of this trace the storage's next one."""
        if storage.trace is not self:
            storage.trace = self
            self.pending.append(weakref.ref(storage))
        storage.ref = ref

    def overwrite(self, storage: Storage, ref: int) -> None:
        """`promise`, for a storage that has a value already, to which a failure takes it back."""
        earlier = storage.ref if storage.trace is self else -1
        self.overwritten.append((len(self.code), weakref.ref(storage), earlier))
        self.promise(storage, ref)

    def note_line(self) -> None:
        """Remember which line of the user's asks for the next operation."""
        frame = sys._getframe(1)
        while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        self.lines[len(self.code)] = f"{frame.f_code.co_filename}:{frame.f_lineno}"

    def note_upload(self, nbytes: int) -> None:
        """Count data that came from the host."""
        if self.uploaded > MAX_UPLOADED_BYTES:
            self.flush()
        self.uploaded += nbytes

    def flush(self) -> None:
        """Run all that was recorded, for the results that can still be reached."""
        with self.lock:
            if self.code:
                _submit()(self)
            self.uploaded = 0


@functools.cache
def _submit() -> Any:
    # The compiler loads with the first flush, not with the package.
    from sampan.engine.eager.submit import submit

    return submit


_traces: list[weakref.ref[Trace]] = []


def all_traces() -> list[Trace]:
    """The trace of every thread, and of any ended one whose results are still wanted."""
    return [trace for ref in tuple(_traces) if (trace := ref()) is not None]


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.trace = Trace()
        _traces.append(weakref.ref(self.trace, _traces.remove))
        if len(_traces) > 1:
            _guard_forks()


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

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=hold, after_in_parent=release, after_in_child=release)


this_thread = _PerThread()


def flush() -> None:
    """Run this thread's deferred work."""
    this_thread.trace.flush()


def settle(storage: Storage) -> None:
    """Make sure that the storage holds its newest value."""
    trace = storage.trace
    if trace is not None:
        trace.flush()


def forget_reads(storage: Storage) -> None:
    """After a storage has moved: recorded work keeps the old buffer, later work reads the new."""
    for trace in all_traces():
        trace.inputs.pop(storage, None)


@functools.lru_cache(maxsize=1 << 12)
def placement(view: View, base: tuple[int, ...]) -> tuple[int | None, Region]:
    """The `start` and `region` with which read_view and write_view reach a view of a storage."""
    if view.offset == 0 and np.prod(view.shape) in (0, np.prod(base)):
        return None, Region(view)
    return view.offset, Region(View(view.shape, view.strides), stays_in_axes(view, base))
