"""The way into `apply`, taken when there are devices, a race checker or a profiler."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from sampan.engine import settings
from sampan.engine.eager.dispatch import apply, as_operand
from sampan.engine.eager.inplace import moved
from sampan.engine.eager.ordering import note_access, note_device_wait, note_host_wait
from sampan.engine.eager.recorder import Trace, this_thread, user_line
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import TensorType
from sampan.engine.ops.movement import transfer
from sampan.engine.ops.operation import Operation
from sampan.engine.runtime import devices, timeline
from sampan.engine.runtime.devices import CPU, PINNED, Device

home: ContextVar[Device | None] = ContextVar("home", default=None)

_PLAIN = frozenset((float, int, bool, type(None), TensorType))


@contextlib.contextmanager
def making_on(device: Device) -> Iterator[None]:
    """A block in which results that would roam are made on a device, and stay there."""
    token = home.set(device)
    try:
        yield
    finally:
        home.reset(token)


def _convenient(trace: Trace) -> Device:
    """Where to make a result that roams: among the work under way, so as not to cut it in two."""
    device = trace.stream.device
    busy = trace.code and not trace.line and (trace.capture is not None or not device.is_host)
    return device if busy else devices.current


def _common_device(op: Operation, tensors: list[Tensor]) -> Device | None:
    """Where an operation runs; None if no operand has a say."""
    fixed = [x for x in tensors if not x._storage.roams]
    # As on a GPU, kernels can take a lone number from the host, and can read pinned memory.
    binding = [x for x in fixed if x._storage.device is not PINNED]
    binding = [x for x in binding if x._type.ndim or x._storage.device is not CPU]
    found = list(dict.fromkeys(x._storage.device for x in binding))
    if len(found) > 1:
        raise ValueError(
            f"{op.name}: all tensors must be on one device, but they are on Place({found[0]}) and "
            f"Place({found[1]}); move one with .to()"
        )
    if found or not fixed:
        return found[0] if found else None
    return CPU if any(x._storage.device is CPU for x in fixed) else devices.current


def _is_guest(x: Any, device: Device) -> bool:
    """Whether an operand's gradient would have to go back to another device."""
    return isinstance(x, Tensor) and not x.stop_gradient and x._storage.device is not device


def _stays(trace: Trace, operands: tuple[Any, ...]) -> bool:
    """Whether all operands are where the work under way is, and one of them has to be."""
    device, is_bound = trace.stream.device, False
    for x in operands:
        if isinstance(x, Tensor):
            if x._storage.device is not device:
                return False
            is_bound = is_bound or not x._storage.roams
        elif type(x) not in _PLAIN:
            return False
    return is_bound and trace.stream is trace.stream_of(device)


def apply_placed(op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """Carry out an operation on its operands' device, on this thread's stream there."""
    trace = this_thread.trace
    watched = trace.capture or settings.check_races or timeline.active
    if watched or op is transfer or not _stays(trace, operands):
        return _apply_anywhere(trace, op, operands, attrs)
    # Nearly every operation of a step on a GPU comes this way, and Python sets the pace there.
    device, intercept, trace.intercept = trace.stream.device, trace.intercept, None
    try:
        outcome = apply(op, *operands, **attrs)
    finally:
        trace.intercept = intercept
    for result in outcome if type(outcome) is tuple else (outcome,):
        storage = result._storage
        if storage.trace is trace:
            storage.device = device
        elif op.alias is None or storage is not operands[0]._storage:
            storage.place(device)
    return outcome


def _apply_anywhere(
    trace: Trace, op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]
) -> Any:
    operands = tuple([as_operand(op, x, operands) for x in operands])
    tensors = [x for x in operands if isinstance(x, Tensor)]
    fixed = _common_device(op, tensors) or home.get()
    worker = target = fixed or _convenient(trace)
    if op is transfer:
        source, target = tensors[0]._storage.device, attrs["target"]
        fixed, worker = target, source if target.is_host else target
        note_device_wait(trace, worker, source)
    elif op.alias is None and any([_is_guest(x, worker) for x in tensors]):
        carried = [moved(x, worker) if _is_guest(x, worker) else x for x in operands]
        return apply_placed(op, tuple(carried), attrs)
    if op.alias is None or (tensors and tensors[0]._view is not None):  # which may need a copy
        trace.switch(trace.stream_of(worker))
    line, began = trace.line or user_line(), time.monotonic_ns()
    trace.lines[len(trace.code)] = line  # now, since the operation may end the list
    intercept, trace.intercept = trace.intercept, None
    try:
        outcome = op(*operands, **attrs)
    finally:
        trace.intercept = intercept
    results = outcome if isinstance(outcome, tuple) else (outcome,)
    if tensors and results[0]._storage is tensors[0]._storage:
        return outcome  # a view touches no memory
    if timeline.active and results[0]._storage.array is not None:
        lane = timeline.lane_of(trace.stream)
        span = timeline.Span(f"{op.name} (NumPy)", lane, line, began, time.monotonic_ns())
        timeline.note(lambda: [span])
    for position in op.read_operands(len(operands)):
        if isinstance(operands[position], Tensor):
            note_access(trace, trace.stream, operands[position], False, op.name, line)
    for result in results:
        result._storage.place(target, roams=fixed is None)
        note_access(trace, trace.stream, result, True, op.name, line)
    if op is transfer and (CPU in (source, target) or attrs.get("blocks")):
        note_host_wait(worker)  # only pinned memory is copied behind the host
    elif op is transfer and not source.is_host:
        note_device_wait(trace, source, worker)
    if results[0]._storage.trace is trace:
        trace.lines[len(trace.code) - 1] = line
    return outcome
