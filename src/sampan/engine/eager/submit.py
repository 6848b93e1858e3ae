"""Launching a trace, and putting things right when it meets bad data or is interrupted."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan.engine import settings
from sampan.engine.backends import cpu
from sampan.engine.backends.interface import Work
from sampan.engine.backends.registry import backend_of
from sampan.engine.eager.recorder import Trace, all_traces, enlist, this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.ir.types import BOOL_SCALAR
from sampan.engine.runtime.replay import Run, Stopped, thread_arena
from sampan.engine.runtime.streams import Stream, stamp


def submit(trace: Trace) -> None:
    """Launch the work that storages still wait for.

    A signal's handler may come in at any point, and save a checkpoint. Its first operation or read
    finishes this very launch, since a second would start from inputs that are written over.
    """
    outside = trace.intercept

    def finish_first(op: Any, operands: Any, attrs: Any) -> Any:
        trace.intercept = outside
        trace.cut()
        return op(*operands, **attrs)

    try:
        if trace is this_thread.trace:
            trace.intercept = finish_first
        _launch(trace)
    finally:
        if trace.intercept is finish_first:
            trace.intercept = outside


def _launch(trace: Trace) -> None:
    code, waiting = trace.code, trace.waiting()
    try:
        try:
            launch = trace.launch or _prepared(trace, code, waiting, frozenset())
            if launch is not None and trace.code is code:
                trace.launch = launch
                launch()
            return
        except Stopped as stopped:
            error = _recover(trace, waiting, stopped)
    except Exception as cause:
        reason = f"this tensor was never computed, since its step ended with {cause!r}"
        trace.discard(RuntimeError(reason), waiting)
        raise
    except BaseException:
        trace.launch = None  # more may be recorded before the next try
        raise
    raise error


def is_spare(storage: Storage, others: Sequence[Trace]) -> bool:
    """Whether nobody needs a storage's buffer once the storage has its next value."""
    return not storage.exported and not any(storage.buffer in other.buffers for other in others)


def _prepared(
    trace: Trace, code: list[Any], waiting: dict[Storage, int], unchecked: frozenset[int]
) -> Callable[[], None] | None:
    """What launches a trace's `code`; None if a signal's handler has done so meanwhile."""
    if not code or trace.code is not code:
        return None
    buffers, scalars, inputs = trace.buffers, trace.scalars, trace.inputs
    others = [other for other in all_traces() if other is not trace]
    plain = not (others or trace.waits)
    replaces = [
        inputs[s][1] if s in inputs and (plain or is_spare(s, others)) else -1 for s in waiting
    ]
    refs = tuple(waiting.values())
    switches = (settings.isa, settings.tunes_layout, settings.tiles)
    weights = trace.served_weights() if trace.serves else ()
    request = cpu.Request(tuple(code), refs, tuple(replaces), *switches, unchecked, weights)
    stream = trace.stream
    backend = backend_of(stream.device)
    plan = backend.executable(request, stream.device)
    run = backend.start(plan, buffers, scalars, stream, trace.lines, trace.waits)
    return functools.partial(carry_out, run, stream, waiting, others, trace.clear)


def carry_out(
    run: Work,
    stream: Stream,
    outputs: Iterable[Storage],
    others: Sequence[Trace],
    then: Callable[[], None] | None = None,
) -> None:
    """Launch a run and give its results to their storages."""

    def complete() -> None:
        stream.launch(run)
        for storage, (buffer, order) in zip(outputs, run.results(), strict=True):
            if storage.buffer is buffer:  # written in place, as all weights are
                storage.trace, storage.array, storage.order = None, None, order
            else:
                storage.hold(buffer, None, order)
        for other in others:
            for storage in outputs if other.capture is None else ():
                other.inputs.pop(storage, None)
        if then is not None:
            then()

    try:
        complete()
    except (KeyboardInterrupt, SystemExit):
        # A step that has begun may have written over buffers, so it is seen through, now or when
        # it is needed: a checkpoint that is saved on Ctrl-C is of one moment.
        if isinstance(run, Run) and run.is_half_done():
            enlist(_Paused(run, stream, outputs))
            if then is not None:
                then()
        elif run.has_begun():
            complete()
        raise


class _Paused(Trace):
    """The rest of an interrupted run. Like an ended thread's work, it waits for a reader."""

    def __init__(self, run: Run, stream: Stream, outputs: Iterable[Storage]) -> None:
        super().__init__()
        self.code, self.stream, self.buffers = [(run,)], stream, list(run.inputs)
        thread_arena.release()  # which is the run's from now on
        stamp(stream.mark(), run.inputs, ())  # so that the next feed does not go into them
        for storage in outputs:
            self.pending.append(weakref.ref(storage))
            storage.trace = self

    def cut(self) -> None:
        with self.lock:
            for (run,) in self.code:
                outputs = [ref() or Storage(BOOL_SCALAR) for ref in self.pending]
                try:
                    carry_out(run, self.stream, outputs, all_traces(), self.clear)
                except Stopped as stopped:
                    self.discard(stopped.error, outputs)
                    raise stopped.error from None

    settle = cut


def _recover(trace: Trace, waiting: dict[Storage, int], stopped: Stopped) -> Exception:
    """Leave things as if the failed operation had raised at its call, and return its exception.

    Writes that were recorded after it are undone. Whatever does not depend on it is computed, and
    whatever does raises the exception when it is read.
    """
    failed: dict[int, Exception] = {}
    while True:
        failed[stopped.position] = stopped.error
        first = min(failed)
        for position, ref, earlier in reversed(trace.overwritten):
            storage = ref()
            if position > first and storage is not None and storage in waiting:
                waiting[storage] = earlier
        spoiled, positions = _dependents(trace, failed)
        sound = {s: ref for s, ref in waiting.items() if ref >= 0 and ref not in spoiled}
        try:
            if launch := _prepared(trace, trace.code, sound, positions):
                launch()
        except Stopped as another:
            stopped = another
        else:
            trace.discard(failed[first], waiting)
            return failed[first]


def _dependents(trace: Trace, failed: dict[int, Exception]) -> tuple[set[int], frozenset[int]]:
    """The values, and the positions of the operations, that depend on a failed one."""
    spoiled: set[int] = set()
    positions, value = [], 0
    for position, (signature, *operands) in enumerate(trace.code):
        count = 1 if signature is None else len(signature.results)
        if position in failed or (signature is not None and not spoiled.isdisjoint(operands)):
            spoiled.update(range(value, value + count))
            positions.append(position)
        value += count
    return spoiled, frozenset(positions)
