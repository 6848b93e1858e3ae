"""Running a trace, and putting things right when it meets bad data."""

from __future__ import annotations

from collections.abc import Sequence

from sampan.engine import settings
from sampan.engine.backends import cpu, reference
from sampan.engine.eager.recorder import Trace, all_traces
from sampan.engine.eager.storage import Storage
from sampan.engine.ir import views
from sampan.engine.runtime.buffers import strided
from sampan.engine.runtime.replay import Run, Stopped


def submit(trace: Trace) -> None:
    """Compute the values of a trace that storages still wait for."""
    waiting = {s: s.ref for ref in trace.pending if (s := ref()) is not None and s.trace is trace}
    try:
        try:
            _compute(trace, waiting, frozenset())
            return
        except Stopped as stopped:
            error = _recover(trace, waiting, stopped)
    except Exception as cause:
        _abandon(trace, waiting, cause)
        trace.clear()
        raise
    raise error


def _superseded(trace: Trace, storage: Storage, others: Sequence[Trace]) -> int:
    """The input whose buffer is no longer needed once the storage has its new value, or -1."""
    known = trace.inputs.get(storage)
    if known is None or any(storage.buffer in other.buffers for other in others):
        return -1
    return known[1]


def _compute(trace: Trace, waiting: dict[Storage, int], unchecked: frozenset[int]) -> None:
    others = [other for other in all_traces() if other is not trace]
    replaces = tuple([_superseded(trace, storage, others) for storage in waiting])
    request = cpu.Request(
        tuple(trace.code), tuple(waiting.values()), replaces, settings.isa, unchecked
    )
    run = Run(cpu.executable(request), trace.buffers, trace.scalars)

    def complete() -> None:
        for storage, (buffer, order) in zip(waiting, run.finish(), strict=True):
            storage.hold(buffer, None, order)
        for other in others:
            for storage in waiting:
                other.inputs.pop(storage, None)
        trace.clear()

    # Before this point an interrupt leaves the trace as it was. From here on buffers are written
    # over, so the step is seen through first: a checkpoint saved on Ctrl-C is of one moment.
    try:
        complete()
    except KeyboardInterrupt:
        complete()
        raise


def _abandon(trace: Trace, waiting: dict[Storage, int], cause: Exception) -> None:
    """No plan could be made or finished: overwritten storages keep their old values."""
    error = RuntimeError(f"this tensor was never computed, since its step ended with {cause!r}")
    for storage in waiting:
        if storage.trace is trace:
            _give_up(storage, error)


def _give_up(storage: Storage, error: Exception) -> None:
    storage.trace = None
    if storage.buffer is None and storage.array is None:
        storage.error = error


def _recover(trace: Trace, waiting: dict[Storage, int], stopped: Stopped) -> Exception:
    """Leave things as if the failed operation had raised at its call, and word its exception.

    Writes that were recorded after it are undone. Whatever does not depend on it is computed, and
    whatever does raises the exception when it is read.
    """
    failed: dict[int, Exception] = {}
    while True:
        unchecked = _dependents(trace, failed)[1].union(range(stopped.position, len(trace.code)))
        try:
            failed[stopped.position] = _explain(trace, stopped, unchecked)
            first = min(failed)
            for position, ref, earlier in reversed(trace.overwritten):
                storage = ref()
                if position > first and storage is not None and storage in waiting:
                    waiting[storage] = earlier
            spoiled, positions = _dependents(trace, failed)
            sound = {s: ref for s, ref in waiting.items() if ref >= 0 and ref not in spoiled}
            _compute(trace, sound, positions)
            break
        except Stopped as another:
            stopped = another
    for storage in waiting.keys() - sound.keys():
        _give_up(storage, failed[first])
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


def _explain(trace: Trace, stopped: Stopped, unchecked: frozenset[int]) -> Exception:
    """The exception of a failed operation, found by running its check again on the host."""
    signature, *refs = trace.code[stopped.position]
    error = stopped.cause
    if error is None:
        read = signature.checked_operands
        wanted = tuple(refs[operand] for operand in read)
        request = cpu.Request(tuple(trace.code), wanted, (-1,) * len(read), settings.isa, unchecked)
        results = Run(cpu.executable(request), trace.buffers, trace.scalars).finish()
        earlier = [t for s, *_ in trace.code[: stopped.position] if s for t in s.types]
        scalars = iter(trace.scalars[sum(t is not None and t.weak for t in earlier) :])
        operands = [next(scalars) if t is not None and t.weak else None for t in signature.types]
        for operand, (buffer, order) in zip(read, results, strict=True):
            type_ = signature.types[operand]
            view = views.View(type_.shape, views.dense_strides(type_.shape, order))
            operands[operand] = strided(buffer.memory, type_.dtype.numpy, view)  # type: ignore[call-overload]
        try:
            trace.quiet.run(reference.check_evaluator(signature), operands)
        except Exception as found:
            error = found.with_traceback(None)
    assert error is not None, f"generated code and the reference disagree about {signature}"
    if len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]} (at {trace.lines[stopped.position]})",)
    return error
