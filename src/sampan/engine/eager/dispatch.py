"""What calling an operation does in dynamic mode: make a view, run it in NumPy, or record it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine import settings
from sampan.engine.backends import reference
from sampan.engine.eager.recorder import Trace, placement, this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tape import link
from sampan.engine.eager.tensor import Tensor, host_array, on_storage, upload
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.types import BOOL_SCALAR, FLOAT_SCALAR, INT_SCALAR, TensorType
from sampan.engine.ops.movement import read_view
from sampan.engine.ops.operation import Operation, Signature

TINY = 1024  # elements; below this, NumPy finishes sooner than a plan starts

_INT64_RANGE = range(-(1 << 63), 1 << 63)


def apply(op: Operation, *operands: Any, **attrs: Any) -> Any:
    """Carry out an operation on tensors, Python numbers, bare types and Nones."""
    trace = this_thread.trace
    types: list[TensorType | None] = []
    deferred = tracked = False
    for x in operands:
        if isinstance(x, Tensor):
            types.append(x._type)
            owner = x._storage.trace
            if owner is trace:
                deferred = True
            elif owner is not None:
                owner.flush()
            if not x.stop_gradient:
                tracked = True
        elif type(x) is float:
            types.append(FLOAT_SCALAR)
        elif type(x) is int and x in _INT64_RANGE:
            types.append(INT_SCALAR)
        elif x is None or type(x) is TensorType:
            types.append(x)
        elif type(x) is bool:
            types.append(BOOL_SCALAR)
        else:
            return apply(op, *[_as_operand(op, y, operands) for y in operands], **attrs)
    signature = op.signatures.get((*types, *attrs.items())) or op.signature(types, attrs)

    results = None if op.alias is None else _view_of(operands[0], signature)
    if results is None:
        mode = settings.exec_mode
        if mode == "reference" if deferred or signature.largest > TINY else mode != "compiled":
            results = _run_at_once(trace, signature, operands)
        else:
            results = _record(trace, signature, operands)
    if tracked and trace.grad_enabled and signature.differentiable:
        link(signature, operands, results)
    return results[0] if signature.single else tuple(results)


Operation.__call__ = apply


def _as_operand(op: Operation, x: Any, others: Sequence[Any]) -> Any:
    """The rarer kinds of operand, as one of the usual kinds."""
    if x is None or isinstance(x, Tensor | TensorType | bool):
        return x
    if isinstance(x, np.generic):
        x = x.item()
    if isinstance(x, bool):
        return x
    if isinstance(x, int):
        return int(x) if int(x) in _INT64_RANGE else float(x)
    if isinstance(x, float):
        return float(x)
    partner = next((y.dtype for y in others if isinstance(y, Tensor)), dtypes.float32)
    if isinstance(x, complex):
        return upload(np.array(x), dtypes.common_dtype(partner, dtypes.complex64))
    if isinstance(x, np.ndarray | list | tuple):
        array = np.asarray(x)
        own = dtypes.as_dtype(array.dtype)
        return upload(array, partner if dtypes.category(own) <= dtypes.category(partner) else own)
    raise TypeError(f"{op.name}: expected a tensor or a number, but got {type(x).__name__}")


def _view_of(x: Any, signature: Signature) -> list[Tensor] | None:
    """The result of a viewing operation on the operand's own storage, if strides can say it."""
    if not isinstance(x, Tensor):
        return None
    view: views.View | None = signature.aliased
    if x._view is not None:
        view = views.restride(signature.aliased, x._view)
    if view is None:
        return None
    storage, type_ = x._storage, signature.results[0]
    whole = type_.shape == storage.type.shape and views.is_row_major(view.shape, view.strides)
    result = on_storage(storage, type_, None if whole and not view.offset else view)
    base = x if x._view is None and x._base is None else x._base
    if base is not None and this_thread.trace.grad_enabled:
        result._base, result._base_version = base, storage.version
    return [result]


def _run_at_once(trace: Trace, signature: Signature, operands: Sequence[Any]) -> list[Tensor]:
    arguments = [host_array(x) if isinstance(x, Tensor) else x for x in operands]
    results = []
    arrays = trace.quiet.run(reference.operation_evaluator(signature), arguments)
    for array, type_ in zip(arrays, signature.results, strict=False):
        storage = Storage(type_)
        storage.array = array
        results.append(on_storage(storage, type_))
    return results


def _check_now(trace: Trace, signature: Signature, operands: Sequence[Any]) -> None:
    """Look for bad indices at the call, if they have been computed."""
    read = signature.checked_operands
    if all(operands[i]._storage.trace is None for i in read):
        arguments = [host_array(x) if i in read else x for i, x in enumerate(operands)]
        trace.quiet.run(reference.check_evaluator(signature), arguments)


def value_of(trace: Trace, x: Tensor) -> int:
    """The number that a trace has for a tensor's value."""
    storage = x._storage
    ref = storage.ref if storage.trace is trace else trace.read(storage)
    if x._view is None:
        return ref
    start, region = placement(x._view, storage.type.shape)
    signature = read_view.signature(
        (storage.type, None if start is None else INT_SCALAR), {"region": region}
    )
    if start is not None:
        trace.scalars.append(start)
    return trace.append(signature, (ref, -1))


def _record(trace: Trace, signature: Signature, operands: Sequence[Any]) -> list[Tensor]:
    if signature.checks is not None:
        _check_now(trace, signature, operands)
    results = []
    with trace.lock:
        refs, numbers = [], []
        for x in operands:
            if isinstance(x, Tensor):
                refs.append(value_of(trace, x))
            else:
                refs.append(-1)
                if x is not None and type(x) is not TensorType:
                    numbers.append(x)
        trace.scalars += numbers
        if signature.can_fail:
            trace.note_line()
        ref = trace.append(signature, refs)
        for type_ in signature.results:
            storage = Storage(type_)
            trace.promise(storage, ref)
            results.append(on_storage(storage, type_))
            ref += 1
    if len(trace.code) > trace.limit:
        trace.flush()
    return results
