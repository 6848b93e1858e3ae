"""What calling an operation does in dynamic mode: make a view, run it in NumPy, or record it.

Every operation of every step passes through `apply`, which is why it is written out flat.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine import settings
from sampan.engine.backends import reference
from sampan.engine.eager.recorder import Live, Trace, placement, this_thread, user_line
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tape import link
from sampan.engine.eager.tensor import Tensor, on_storage, upload
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.types import BOOL_SCALAR, FLOAT_SCALAR, INT_SCALAR, TensorType
from sampan.engine.ops.movement import read_view
from sampan.engine.ops.operation import Operation, Signature

TINY = 1024  # elements; below this, NumPy finishes sooner than a plan starts

_LOWEST_INT, _HIGHEST_INT = -(1 << 63), (1 << 63) - 1

_new, _weak = object.__new__, weakref.ref


def apply(op: Operation, *operands: Any, **attrs: Any) -> Any:
    """Carry out an operation on tensors, Python numbers, bare types and Nones."""
    trace = this_thread.trace
    if trace.intercept is not None:
        return trace.intercept(op, operands, attrs)
    types: list[Any] = []
    deferred = tracked = False
    for x in operands:
        kind = type(x)
        if kind is float:
            types.append(FLOAT_SCALAR)
        elif x is None or kind is TensorType:
            types.append(x)
        elif isinstance(x, Tensor):
            types.append(x._type)
            owner = x._storage.trace
            if owner is trace:
                deferred = True
            elif owner is not None and op.alias is None:
                owner.settle()
            if not x.stop_gradient:
                tracked = True
        elif kind is int and _LOWEST_INT <= x <= _HIGHEST_INT:
            types.append(INT_SCALAR)
        elif kind is bool:
            types.append(BOOL_SCALAR)
        elif kind is Live and trace.capture is not None:
            types.append(x.type)
        else:
            return apply(op, *[as_operand(op, y, operands) for y in operands], **attrs)
    key = (*types, *attrs.items()) if attrs else tuple(types)
    signature = op.signatures.get(key) or op.signature(types, attrs)

    if op.alias is None or (results := _view_of(trace, operands[0], signature)) is None:
        mode = settings.exec_mode
        if mode == "auto":
            # Among deferred work recording is cheaper, but for the integers that shapes are made
            # of: reading one of those must not cut the step in two.
            at_once = (
                not deferred
                and signature.largest <= TINY
                and trace.immediate
                and (not trace.code or signature.is_integral)
            )
        else:
            at_once = mode == "reference" and trace.capture is None
        results = (_run_at_once if at_once else _record)(trace, signature, operands)
    if tracked and trace.grad_enabled and signature.differentiable:
        link(signature, operands, results)
    return results[0] if signature.single else tuple(results)


Operation.__call__ = apply  # type: ignore[method-assign]


def as_operand(op: Operation, x: Any, others: Sequence[Any]) -> Any:
    """The rarer kinds of operand, as one of the usual kinds."""
    if isinstance(x, np.generic):
        x = x.item()
    if x is None or isinstance(x, Tensor | bool) or type(x) is TensorType:
        return x
    if isinstance(x, Live):
        return x if this_thread.trace.replayed else x.value
    if isinstance(x, int):
        return int(x) if _LOWEST_INT <= x <= _HIGHEST_INT else float(x)
    if isinstance(x, float):
        return float(x)
    partner = next((y.dtype for y in others if isinstance(y, Tensor)), dtypes.float32)
    if isinstance(x, complex):
        return upload(np.array(x), dtypes.common_dtype(partner, dtypes.complex64))
    if isinstance(x, np.ndarray | list | tuple):
        array = np.asarray(x)
        own = dtypes.as_dtype(array.dtype)
        # An array of floats mixes as a tensor of its dtype does; a list's floats have no dtype.
        keeps = isinstance(x, np.ndarray) and own.kind in "fc"
        yields = not keeps and dtypes.category(own) <= dtypes.category(partner)
        return upload(array, partner if yields else own)
    raise TypeError(f"{op.name}: expected a tensor or a number, but got {type(x).__name__}")


def _view_of(trace: Trace, x: Any, signature: Signature) -> list[Tensor] | None:
    """The result of a viewing operation on the operand's own storage, if strides can say it."""
    if not isinstance(x, Tensor):
        return None
    storage, type_ = x._storage, signature.results[0]
    view = signature.aliased if x._view is None else views.restride(signature.aliased, x._view)
    if view is None:
        if storage.trace is not None and storage.trace is not trace:
            storage.trace.settle()
        return None
    whole = type_.shape == storage.type.shape and views.is_row_major(view.shape, view.strides)
    result = on_storage(storage, type_, None if whole and not view.offset else view)
    base = x if x._view is None and x._base is None else x._base
    if base is not None and trace.grad_enabled:
        result._base, result._base_version = base, storage.version
    return [result]


def _array_of(x: Tensor) -> Any:
    storage = x._storage
    if storage.trace is not None:
        storage.trace.settle()
    if x._view is not None:
        return storage.host_view(x._view)
    return storage.host() if storage.array is None else storage.array


def _run_at_once(trace: Trace, signature: Signature, operands: Sequence[Any]) -> list[Tensor]:
    evaluate = signature.memo.get("evaluate") or reference.operation_evaluator(signature)
    values = list(operands)
    for position in signature.tensors:
        x = values[position]
        if isinstance(x, Tensor):
            storage = x._storage
            plain = storage.trace is None and x._view is None and storage.array is not None
            values[position] = storage.array if plain else _array_of(x)
    arrays = trace.quiet.run(evaluate, values)
    if signature.single:
        tensor, type_ = _new(Tensor), signature.results[0]
        tensor._storage = Storage(type_, None, -1, arrays[0])
        tensor._type, tensor._view, tensor.stop_gradient = type_, None, True
        return [tensor]
    pairs = zip(signature.results, arrays, strict=True)
    return [on_storage(Storage(type_, None, -1, array), type_) for type_, array in pairs]


def _is_at_hand(storage: Storage) -> bool:
    buffer = storage.buffer
    written = None if buffer is None else buffer.written
    return storage.trace is None and (written is None or storage.array is not None)


def _prepare_for_failure(trace: Trace, signature: Signature, operands: Sequence[Any]) -> None:
    """Look for bad indices now if they are on the host; else the plan will, and must say where."""
    read = signature.checked_operands
    at_hand = trace.capture is None and all([_is_at_hand(operands[i]._storage) for i in read])
    if at_hand and signature.checks is not None:
        arguments = [_array_of(x) if i in read else x for i, x in enumerate(operands)]
        trace.quiet.run(reference.check_evaluator(signature), arguments)
    if not at_hand or signature.calls_host:
        trace.waits = True
        trace.lines[len(trace.code)] = trace.line or user_line()


def _read_view(trace: Trace, x: Tensor, ref: int) -> int:
    """The number of a view's value, given that of its storage."""
    assert x._view is not None
    whole = x._storage.type
    start, region = placement(x._view, whole.shape)
    key = (whole, None if start is None else INT_SCALAR, ("region", region))
    signature = read_view.signatures.get(key) or read_view.signature(key[:2], {"region": region})
    if start is not None:
        trace.scalars.append(start)
    trace.code.append((signature, ref, -1))
    trace.values += 1
    return trace.values - 1


def _record(trace: Trace, signature: Signature, operands: Sequence[Any]) -> list[Tensor]:
    with trace.lock:
        try:
            entry: list[Any] = [signature]
            for x in operands:
                if isinstance(x, Tensor):
                    storage = x._storage
                    ref = storage.ref if storage.trace is trace else trace.read(storage)
                    entry.append(ref if x._view is None else _read_view(trace, x, ref))
                else:
                    entry.append(-1)
            if signature.can_fail:
                _prepare_for_failure(trace, signature, operands)
            for position in signature.numbers:
                trace.scalars.append(operands[position])
            trace.code.append(tuple(entry))
            ref, pending, results = trace.values, trace.pending, []
            for type_ in signature.results:
                tensor = _new(Tensor)
                tensor._storage = storage = Storage(type_, trace, ref)
                tensor._type, tensor._view, tensor.stop_gradient = type_, None, True
                pending.append(_weak(storage))
                results.append(tensor)
                ref += 1
            trace.values = ref
        except BaseException:  # Ctrl-C may come at any point, and the list must still run
            trace.mend()
            raise
    if ref > trace.limit:
        trace.flush()
    return results
