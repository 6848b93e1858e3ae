"""`x[index]` and `x[index] = value`.

Integers, slices and None apply first, and give a view. Tensors, arrays and lists then pick from
that view together. Their common shape takes the place of their axes if those are neighbours, and
otherwise comes first.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from sampan.engine.eager.inplace import modify, moved, overwrite
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.views import Order, inverse
from sampan.engine.ops import creation, elementwise, movement, reduction, rules
from sampan.engine.ops.indexing import Bounds, checked_index, put, take
from sampan.engine.ops.movement import Index, set_slice, slice_
from sampan.engine.runtime.devices import ACCELERATORS
from sampan.tensor.arguments import as_number
from sampan.tensor.attach import extends_tensor
from sampan.tensor.creation import copy_of
from sampan.tensor.postponing import NotYetKnown, Symbolic, known, postponed, tracer

_ALL = (None, None, None)
_BOUNDS = Bounds("indexing")


class _Pick(NamedTuple):
    """Integers or a mask, and the first axis that they index in the basic view."""

    axis: int
    tensor: Tensor


def _bound(value: Any) -> int | None:
    if value is None or type(value) is int:
        return value
    try:
        return operator.index(as_number(value))
    except (TypeError, ValueError):
        raise ValueError(f"indexing: a slice takes integers or None, but got {value!r}") from None


def _entry(item: Any) -> Any:
    """An entry of an `Index`, an ellipsis, or a tensor that picks."""
    if type(item) is slice:
        entry = _bound(item.start), _bound(item.stop), _bound(item.step)
        if entry[2] == 0:
            raise ValueError("indexing: a slice's step cannot be 0")
        return entry
    if type(item) is int or item is None or item is Ellipsis:
        return item
    if isinstance(item, Symbolic):
        return as_number(item)
    if isinstance(item, Tensor):
        values: Any = item
        kind = item.dtype.kind
    else:
        values = np.asarray(item)
        if values.size == 0 and not isinstance(item, np.ndarray):
            values = values.astype(np.int64)
        kind = values.dtype.kind
    if kind not in "biu":
        what = f"{values.dtype} values" if values.ndim or values is item else repr(item)
        raise ValueError(f"indexing: an index holds integers or bools, but got {what}")
    if kind != "b" and values.ndim == 0:
        return as_number(values)
    return item if isinstance(item, Tensor) else _uploaded(values)


def _uploaded(values: Any) -> Tensor:
    return upload(values, dtypes.bool_ if values.dtype.kind == "b" else dtypes.int64)


def _beside(x: Tensor, index: Tensor) -> Tensor:
    """An index on the device of what it indexes."""
    roams = x._storage.roams or index._storage.roams
    return index if roams else moved(index, x._storage.device)


def _axes_used(entry: Any) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return entry.ndim if isinstance(entry, Tensor) and entry.dtype is dtypes.bool_ else 1


def _parsed(x: Tensor, index: Any) -> tuple[Index, list[_Pick]]:
    """The basic part of an index, in which picked axes stay whole, and the picks."""
    entries = [_entry(item) for item in index] if isinstance(index, tuple) else [_entry(index)]
    for entry in entries:
        if entry is Ellipsis or isinstance(entry, Tensor):
            break
    else:
        return tuple(entries), []
    spare = x._type.ndim - sum(map(_axes_used, entries))
    if spare < 0:
        raise IndexError(f"indexing: too many indices for a tensor of {x.ndim} dimensions")
    basic: list[Any] = []
    picks = []
    for entry in entries:
        if entry is Ellipsis:
            if spare < 0:
                raise ValueError("indexing: an index can have only one ellipsis")
            basic += [_ALL] * spare
            spare = -1
        elif isinstance(entry, Tensor):
            if ACCELERATORS and this_thread.trace.builder is None:
                entry = _beside(x, entry)
            axis = sum(type(earlier) is not int for earlier in basic)
            basic += [_ALL] * _axes_used(entry) or [None]  # a 0-d mask picks from a new axis
            picks.append(_Pick(axis, entry if entry.ndim else movement.unsqueeze(entry, axes=(0,))))
        else:
            basic.append(entry)
    if picks and all(entry == _ALL for entry in basic):
        basic = []
    return tuple(basic), picks


def _check_mask(view: Tensor, pick: _Pick) -> None:
    shape = pick.tensor._type.shape
    covered = view._type.shape[pick.axis : pick.axis + len(shape)]
    if not all(map(rules.agree, shape, covered)):
        raise IndexError(
            f"indexing: a mask of shape {list(shape)} does not match the extents {list(covered)}"
        )


class _Selection(NamedTuple):
    """All picks as one index into one axis of a rearranged view."""

    order: Order | None  # of the view's axes, if the picked ones had to be brought together
    arranged: Tensor
    merged: Tensor  # `arranged`, with the picked axes flattened
    axis: int
    positions: Tensor


def _selection(view: Tensor, picks: list[_Pick]) -> _Selection:
    indices: dict[int, Tensor] = {}
    for pick in picks:
        if pick.tensor.dtype is dtypes.bool_:
            _check_mask(view, pick)
            found = map(_uploaded, np.nonzero(host_array(pick.tensor)))
            indices.update(enumerate(found, pick.axis))
        else:
            indices[pick.axis] = pick.tensor
    first, *others = axes = list(indices)
    if not others:
        return _Selection(None, view, view, first, indices[first])

    try:
        rules.broadcast_shape(*(index._type.shape for index in indices.values()))
    except ValueError as error:
        raise ValueError(f"indexing: the indices' {error}") from None
    flat = checked_index(indices[first], view, axis=first, bounds=_BOUNDS)
    for axis in others:
        extent = reduction.count(view, axes=(axis,), dtype=dtypes.int64)
        flat = flat * extent + checked_index(indices[axis], view, axis=axis, bounds=_BOUNDS)
    order = None
    if axes[-1] - first != len(others):
        order, first = (*axes, *(a for a in range(view.ndim) if a not in indices)), 0
        view = movement.transpose(view, axes=order)
    merged = movement.flatten(view, first=first, last=first + len(others))
    return _Selection(order, view, merged, first, flat)


def _as_value(value: Any, x: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value.astype(x.dtype)
    if isinstance(value, int | float):
        return creation.full(value, shape=(), dtype=x.dtype)
    if isinstance(value, np.ndarray | np.generic | list | tuple | complex):
        return copy_of(value, x.dtype)
    raise ValueError(f"indexing: cannot assign a {type(value).__name__} to a tensor's elements")


def _fitted(value: Tensor, ndim: int) -> Tensor:
    """`value` without the leading axes of one element that the target does not have."""
    extra = value._type.ndim - ndim
    if extra <= 0:
        return value
    known(value._type.shape[:extra])
    return movement.squeeze(value, axes=tuple(range(extra)))


def _with_picks_set(view: Tensor, picks: list[_Pick], value: Tensor) -> Tensor:
    axis, mask = picks[0]
    if len(picks) == 1 and mask.dtype is dtypes.bool_:
        trailing = view.ndim - axis - mask.ndim
        if value.ndim <= trailing or value._type.size == 1:
            # The value is the same for each chosen element, so the mask need not be read.
            _check_mask(view, picks[0])
            value = _fitted(value, trailing)
            rules.require_broadcast(value._type.shape, view._type.shape, "indexing: a value")
            return elementwise.where(movement.unsqueeze(mask, axes=(-1,) * trailing), value, view)
    order, arranged, merged, axis, index = _selection(view, picks)
    value = _fitted(value, merged.ndim - 1 + index.ndim)
    result = put(merged, index, value, axis=axis, combine="set", bounds=_BOUNDS)
    if merged is not arranged:
        result = movement.reshape_like(result, arranged)
    return result if order is None else movement.transpose(result, axes=inverse(order))


def _needs_gradients(*tensors: Tensor | None) -> bool:
    tracking = this_thread.trace.grad_enabled
    return tracking and any(x is not None and not x.stop_gradient for x in tensors)


def _with_items_set(x: Tensor, index: Any, value: Any) -> Tensor:
    result = elementwise.assign(x)
    result[index] = value
    return result


def setitem(x: Tensor, index: Any, value: Any) -> Tensor:
    """`x` after `x[index] = value`. In a static program that is a copy, and `x` stays as it is."""
    if this_thread.trace.builder is not None and not tracer():
        return _with_items_set(x, index, value)
    x[index] = value
    return x


@extends_tensor
class _Indexing(Tensor):
    def __getitem__(self, index: Any) -> Tensor:
        if type(index) is int:
            return slice_(self, index=(index,))
        try:
            basic, picks = _parsed(self, index)
            if not picks:
                return slice_(self, index=basic)
            chosen = _selection(slice_(self, index=basic) if basic else self, picks)
        except NotYetKnown as reason:
            return postponed(reason, operator.getitem, (self, index), {})
        return take(chosen.merged, chosen.positions, axis=chosen.axis, bounds=_BOUNDS)

    def __setitem__(self, index: Any, value: Any) -> None:
        try:
            self._set_items(index, value)
        except NotYetKnown as missing:
            reason = missing
            modify(self, lambda old: postponed(reason, _with_items_set, (old, index, value), {}))

    def _set_items(self, index: Any, value: Any) -> None:
        basic, picks = _parsed(self, index)
        value = _as_value(value, self)
        view = slice_(self, index=basic) if basic else self
        if not picks:
            value = _fitted(value, view.ndim)
            rules.require_broadcast(value._type.shape, view._type.shape, "indexing: a value")
            if view._storage is self._storage and not _needs_gradients(self, self._base, value):
                # A view's offset is no part of a plan's key, so a loop over rows needs one plan.
                overwrite(view, movement.expand_like(value, view._type))
                self._storage.writer = self.name
                return

        def assigned(old: Tensor, new: Tensor) -> Tensor:
            if picks and not basic:
                return _with_picks_set(old, picks, new)
            if picks:
                new = _with_picks_set(slice_(old, index=basic), picks, new)
            return set_slice(old, new, index=basic)

        modify(self, assigned, value)
