"""The slower way into `apply`, taken when there are devices, a race checker or a profiler."""

from __future__ import annotations

import time
from typing import Any

from sampan.engine.eager.dispatch import as_operand
from sampan.engine.eager.ordering import note_access
from sampan.engine.eager.recorder import this_thread, user_line
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.movement import transfer
from sampan.engine.ops.operation import Operation
from sampan.engine.runtime import devices, timeline
from sampan.engine.runtime.devices import CPU, PINNED, Device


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


def apply_placed(op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """Carry out an operation on its operands' device, on this thread's stream there."""
    trace = this_thread.trace
    operands = tuple([as_operand(op, x, operands) for x in operands])
    tensors = [x for x in operands if isinstance(x, Tensor)]
    fixed = _common_device(op, tensors)
    worker = target = fixed or (tensors[0]._storage.device if tensors else devices.current)
    if op is transfer:
        fixed = target = attrs["target"]
        worker = worker if target.is_host else target
    if op.alias is None:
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
    if results[0]._storage.trace is trace:
        trace.lines[len(trace.code) - 1] = line
    return outcome
