"""Export rules for slices, subscripts, gathers and scatters."""

from __future__ import annotations

from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN
from sampan.engine.ir.views import inverse
from sampan.engine.ops.indexing import Bounds
from sampan.engine.ops.movement import Index
from sampan.formats.exporting.writer import (
    END,
    INDEX,
    Writer,
    fixed,
    for_call,
    for_operation,
    unknown,
)
from sampan.formats.model import Value, values_in

_WHOLE = (None, None, None)
_WRAPPING = Bounds("export")


def _place(w: Writer, x: Value, index: Index) -> tuple[list[Any], list[int], list[int]]:
    """The axes, starts, ends and steps of an index; the axes that it drops; and those it adds."""
    dropped: list[int] = []
    added: list[int] = []
    ranges, axis = [], 0
    for entry in index:
        if entry is None:
            added.append(axis - len(dropped) + len(added))
            continue
        if not isinstance(entry, tuple):
            dropped.append(axis)
            if type(entry) is Value:  # it may be negative
                entry = w.integer("remainder", entry, w.extents(x)[axis])
            after = w.integer("add", entry, 1) if type(entry) is Value else entry + 1 or END
            ranges.append((axis, entry, after, 1))
        elif entry != _WHOLE:
            start, end, step = entry
            (step,) = fixed(step or 1)
            start = (0 if step > 0 else END) if start is None else start
            ranges.append((axis, start, (END if step > 0 else -END) if end is None else end, step))
        axis += 1
    return [list(column) for column in zip(*ranges, strict=True)], dropped, added


@for_operation("slice")
def _slice(w: Writer, x: Value, *, index: Index) -> Value:
    made = w.maker(x)
    if index == made.notes.get("last_step"):
        return made.notes["states"][made.position]
    columns, dropped, added = _place(w, x, index)
    kept = tuple(n for a, n in enumerate(w.result.shape) if a not in added)
    if columns:
        axes, starts, ends, steps = columns
        if set(steps) == {1}:
            flags = [-1 if values_in(list(pair)) else 1 for pair in zip(starts, ends, strict=True)]
            x = w.typed(
                "slice", x.type.with_shape(kept), x, starts, ends, axes, dropped, infer_flags=flags
            )
        else:
            type_ = unknown(x.type.ndim, x.type.dtype)
            x = w.typed("strided_slice", type_, x, starts, ends, steps, axes)
            x = w.typed("squeeze", x.type.with_shape(kept), x, dropped) if dropped else x
    return w.last("unsqueeze", x, added) if added else x


@for_operation("set_value")
def _set_slice(w: Writer, x: Value, value: Any, *, index: Index) -> Value:
    value, (columns, dropped, added) = w.tensor(value, x.type.dtype), _place(w, x, index)
    if not columns:
        return w.reshaped(w.expanded(value, [1] * len(added) + w.extents(x)), w.extents(x))
    # A value's axes line up with the slice's from the back; those that `None` adds are dropped.
    lead = x.type.ndim - len(dropped) + len(added) - value.type.ndim
    if spare := [axis - lead for axis in added if axis >= lead] + list(range(-lead)):
        value = w.typed(
            "squeeze", unknown(value.type.ndim - len(spare), x.type.dtype), value, spare
        )
    axes, *bounds = columns
    return w.typed("set_value_with_tensor", x.type, x, value, *bounds, axes, dropped)


def _basic(w: Writer, x: Value, index: Any) -> tuple[Any, dict[int, Value]]:
    """The `Index` of a subscript, and the tensors that then pick, by axis."""
    entries = list(index) if isinstance(index, tuple) else [index]
    masks = [e.type.ndim - 1 for e in entries if type(e) is Value and e.type.dtype is dtypes.bool_]
    used = sum(e is not None and e is not Ellipsis for e in entries) + sum(masks)
    basic: list[Any] = []
    picks: dict[int, Value] = {}
    for entry in entries:
        if entry is Ellipsis:
            basic += [_WHOLE] * (x.type.ndim - used)
        elif type(entry) is slice:
            bounds = (entry.start, entry.stop, entry.step)
            basic.append(tuple(w.reshaped(n, []) if type(n) is Value else n for n in bounds))
        elif type(entry) is Value and entry.type.ndim:
            axis = sum(e is None or isinstance(e, tuple) for e in basic)
            found = _true_positions(w, entry) if entry.type.dtype is dtypes.bool_ else [entry]
            picks.update(enumerate(found, axis))
            basic += [_WHOLE] * len(found)
        elif entry is None or type(entry) in (int, Value):
            basic.append(entry)
        else:
            raise NotImplementedError(f"a {type(entry).__name__} as an index")
    return tuple(basic), picks


def _true_positions(w: Writer, mask: Value) -> list[Value]:
    rows = w.typed("nonzero", INDEX.with_shape((UNKNOWN, mask.type.ndim)), mask)
    return w.several("unbind", [[unknown(1, dtypes.int64)] * mask.type.ndim], rows, 1)[0]


@for_call("getitem")
def _getitem(w: Writer, x: Value, index: Any) -> Value:
    (basic, picks), types = _basic(w, x, index), w.types
    if not picks:
        return _slice(w, x, index=basic)
    ndim = x.type.ndim + sum(1 if e is None else -(not isinstance(e, tuple)) for e in basic)
    if set(basic) != {_WHOLE}:
        w.types = [unknown(ndim, x.type.dtype)]
        x, w.types = _slice(w, x, index=basic), types
    first, *others = picks
    if others and others[-1] - first != len(others):
        raise NotImplementedError("tensor indices that are not neighbours")
    flat = _checked_index(w, picks[first], x, axis=first)
    for axis in others:
        rows = w.integer("multiply", flat, w.extents(x)[axis])
        flat = w.integer("add", rows, _checked_index(w, picks[axis], x, axis=axis))
    if others:
        x = w.typed("flatten", unknown(ndim - len(others), x.type.dtype), x, first, others[-1])
    return _take(w, x, flat, axis=first)


@for_call("with_items_set")
def _with_items_set(w: Writer, x: Value, index: Any, value: Any) -> Value:
    basic, picks = _basic(w, x, index)
    if not isinstance(value, Value | int | float):
        raise NotImplementedError(f"a {type(value).__name__} as the value")
    if not picks:
        return _set_slice(w, x, value, index=basic)
    if list(picks) != list(range(len(picks))) or set(basic) != {_WHOLE}:
        raise NotImplementedError("tensor indices that do not come first")
    return w.last("index_put", x, list(picks.values()), w.tensor(value, x.type.dtype))


@for_call("slice")
def _slice_call(w: Writer, input: Value, axes: Any, starts: Any, ends: Any) -> Value:
    flags = [-1] * len(axes)
    return w.last("slice", input, w.listed(starts), w.listed(ends), axes, infer_flags=flags)


@for_call("strided_slice")
def _strided_slice(w: Writer, x: Value, axes: Any, starts: Any, ends: Any, strides: Any) -> Value:
    return w.last("strided_slice", x, *map(w.listed, (starts, ends, strides)), axes)


@for_call("masked_select")
def _masked_select(w: Writer, x: Value, mask: Value) -> Value:
    return w.last("masked_select", x, mask)


@for_call("nonzero")
def _nonzero(w: Writer, x: Value, as_tuple: bool) -> Any:
    return _true_positions(w, x) if as_tuple else w.last("nonzero", x)


@for_operation("checked_index")
def _checked_index(w: Writer, index: Value, like: Any, *, axis: int, **_: Any) -> Value:
    """An index counted from the front. One beyond the end stays so, for Paddle to refuse."""
    index = w.tensor(index, dtypes.int64)
    below = w.typed(
        "less_than", index.type.with_dtype(dtypes.bool_), index, w.tensor(0, INDEX.dtype)
    )
    return w.integer("add", index, w.integer("multiply", below, w.extents(like)[axis]))


@for_operation("gather")
def _take(w: Writer, x: Value, index: Value, *, axis: int, bounds: Any = None) -> Value:
    axis %= x.type.ndim
    index = _checked_index(w, index, x, axis=axis) if bounds and bounds.wraps else index
    index = w.tensor(index, dtypes.int64)
    if index.type.ndim == 1:
        return w.last("gather", x, index, axis)
    rows = w.typed("gather", unknown(x.type.ndim, x.type.dtype), x, w.reshaped(index, [-1]), axis)
    extents = w.extents(x)
    return w.last("reshape", rows, extents[:axis] + w.extents(index) + extents[axis + 1 :])


@for_operation("scatter")
def _put(
    w: Writer, x: Value, index: Value, value: Any, *, axis: int, combine: str, **_: Any
) -> Any:
    if combine not in ("set", "add"):
        raise NotImplementedError(f"the reduction {combine}")
    axis, extents = axis % x.type.ndim, w.extents(x)
    before, after = extents[:axis], extents[axis + 1 :]
    value = w.expanded(w.tensor(value, x.type.dtype), before + w.extents(index) + after)
    order = (axis, *(a for a in range(x.type.ndim) if a != axis))
    rows = w.transposed(w.reshaped(value, [*before, -1, *after]), order)
    positions, x = w.reshaped(_checked_index(w, index, x, axis=axis), [-1]), w.transposed(x, order)
    if combine == "set":
        return w.transposed(w.typed("scatter", x.type, x, positions, rows), inverse(order))
    added = w.typed("scatter_nd_add", x.type, x, w.unsqueezed(positions, 1), rows)
    return w.transposed(added, inverse(order))


def _spread_index(w: Writer, x: Value, index: Value, axis: int, bounds: Any) -> tuple[Value, Value]:
    """Both broadcast against each other along the other axes, which Paddle's operators do not."""
    index = _checked_index(w, index, x, axis=axis) if bounds.wraps else index
    own, given = w.extents(x), w.extents(index)
    common = [
        m if a == axis or n == 1 else n if type(n) is int or m == 1 else w.integer("maximum", n, m)
        for a, (n, m) in enumerate(zip(own, given, strict=True))
    ]
    whole = [*common[:axis], own[axis], *common[axis + 1 :]]
    return w.expanded(x, whole), w.expanded(w.tensor(index, dtypes.int64), common)


def _picked(w: Writer, x: Value, index: Value, axis: int) -> Value:
    """Paddle's `take_along_axis`, which has no kernel for bools."""
    x = w.tensor(x, dtypes.int32) if x.type.dtype is dtypes.bool_ else x
    found = w.typed("take_along_axis", w.result.with_dtype(x.type.dtype), x, index, axis)
    return w.tensor(found, w.result.dtype)


@for_operation("take_along_axis")
def _take_along(w: Writer, x: Value, index: Value, *, axis: int, bounds: Any) -> Value:
    axis %= x.type.ndim
    return _picked(w, *_spread_index(w, x, index, axis, bounds), axis)


@for_operation("put_along_axis")
def _put_along(
    w: Writer, x: Value, index: Value, value: Any, *, axis: int, combine: str, bounds: Any
) -> Value:
    reduce = {"set": "assign", "max": "amax", "min": "amin"}.get(combine, combine)
    _, index = _spread_index(w, x, index, axis % x.type.ndim, bounds)
    value = w.expanded(w.tensor(value, x.type.dtype), w.extents(index))
    return w.last("put_along_axis", x, index, value, axis % x.type.ndim, reduce)


@for_operation("embedding sparse_embedding")
def _embedding(w: Writer, ids: Value, table: Value, *, padding: int | None) -> Value:
    return w.last(
        "embedding", w.tensor(ids, dtypes.int64), table, -1 if padding is None else padding
    )


@for_call("take_along_axis")
def _take_along_call(w: Writer, arr: Value, indices: Value, axis: int, broadcast: bool) -> Value:
    if broadcast:
        return _take_along(w, arr, indices, axis=axis, bounds=_WRAPPING)
    return _picked(w, arr, _checked_index(w, indices, arr, axis=axis), axis)


@for_call("put_along_axis")
def _put_along_call(
    w: Writer, arr: Value, indices: Value, values: Any, axis: int, reduce: str, broadcast: bool
) -> Value:
    if broadcast:
        return _put_along(w, arr, indices, values, axis=axis, combine=reduce, bounds=_WRAPPING)
    values = w.tensor(values, arr.type.dtype)
    values = values if values.type.ndim else w.expanded(values, w.extents(indices))
    return w.last("put_along_axis", arr, indices, values, axis % arr.type.ndim, reduce)


@for_call("narrow")
def _narrow(w: Writer, input: Value, dim: int, start: Any, length: Any) -> Value:
    first = _checked_index(w, w.tensor(start, dtypes.int64), input, axis=dim)
    end = w.integer("add", first, length)
    return _slice_call(w, input, [dim % input.type.ndim], [first], [end])


@for_call("scatter")
def _scatter(w: Writer, x: Value, index: Value, updates: Value, overwrite: bool) -> Value:
    if not index.type.ndim:
        raise NotImplementedError("a 0-d index")
    index = _checked_index(w, w.reshaped(index, [-1]), x, axis=0)
    rows = w.typed("slice", updates.type, updates, [0], w.extents(index), [0], infer_flags=[-1])
    return w.last("scatter", x, index, rows, overwrite)


@for_operation("gather_tree")
def _gather_tree(w: Writer, ids: Value, parents: Value) -> Value:
    return w.last("gather_tree", ids, w.tensor(parents, ids.type.dtype))


@for_operation("searchsorted")
def _searchsorted(w: Writer, x: Value, y: Value, *, right: bool) -> Value:
    dtype = dtypes.common_dtype(x.type.dtype, y.type.dtype)
    return w.last("searchsorted", w.tensor(x, dtype), w.tensor(y, dtype), False, right)
