"""Export rules for making, rearranging and indexing tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape
from sampan.engine.ir.views import inverse
from sampan.engine.ops import rules
from sampan.engine.ops.movement import Index, Widths
from sampan.formats.exporting.writer import (
    CALL_RULES,
    END,
    INDEX,
    Writer,
    for_call,
    for_operation,
    unknown,
)
from sampan.formats.model import Value, values_in
from sampan.utils.layers_utils import flatten

_WHOLE = (None, None, None)


@for_operation("full")
def _full(w: Writer, value: Any, *, shape: Any, dtype: Any) -> Value:
    return w.full(list(shape), value, dtype)


@for_call("full")
def _full_call(w: Writer, shape: Any, fill_value: Any, dtype: Any) -> Value:
    return w.full(w.listed(shape), fill_value, w.result.dtype)


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    CALL_RULES[_name] = functools.partial(_full_call, fill_value=_value)


@for_operation("full_like zeros_like")
def _full_like(w: Writer, like: Any, value: Any = 0, **_: Any) -> Value:
    return w.full(w.extents(like), value, w.result.dtype)


@for_call("filled_batch")
def _filled_batch(w: Writer, like: Value, axis: int, shape: Any, value: float, dtype: Any) -> Value:
    return w.full([w.extents(like)[axis], *shape], value, w.result.dtype)


def _range(w: Writer, start: Any, end: Any, step: Any, dtype: dtypes.DType) -> Value:
    bounds = [w.reshaped(w.tensor(x, dtype), [1]) for x in (start, end, step)]
    return w.typed("arange", unknown(1, dtype), *bounds, dtype)


@for_operation("arange")
def _arange(w: Writer, start: Any, step: Any, *, count: Any, dtype: Any) -> Value:
    wide = (
        dtypes.float64 if any(w.type_of(x).dtype.is_float for x in (start, step)) else INDEX.dtype
    )
    positions = w.tensor(_range(w, 0, count, 1, dtypes.int64), wide)
    for kind, x, neutral in (("multiply", step, 1), ("add", start, 0)):
        positions = positions if x == neutral else w.each(kind, positions, w.tensor(x, wide))
    return w.tensor(positions, dtype)


@for_call("arange")
def _arange_call(w: Writer, start: Any, end: Any, step: Any, dtype: Any) -> Value:
    return _range(w, *((0, start) if end is None else (start, end)), step, w.result.dtype)


@for_call("linspace")
def _linspace(w: Writer, start: Any, stop: Any, num: Any, dtype: Any) -> Value:
    ends = (w.reshaped(w.tensor(x, w.result.dtype), [1]) for x in (start, stop))
    return w.last("linspace", *ends, w.reshaped(w.tensor(num, dtypes.int32), [1]), w.result.dtype)


@for_call("eye")
def _eye(w: Writer, num_rows: Any, num_columns: Any, dtype: Any) -> Value:
    return w.last("eye", num_rows, num_rows if num_columns is None else num_columns, w.result.dtype)


@for_call("to_tensor")
def _to_tensor(w: Writer, data: Any, dtype: Any, place: Any, stop_gradient: bool) -> Value:
    parts = [w.reshaped(w.tensor(x, w.result.dtype), []) for x in flatten(data)]
    joined = w.typed("stack", w.result.with_shape((len(parts),)), parts)
    return w.reshaped(joined, list(w.result.shape))


@for_operation("coordinates")
def _coordinates(w: Writer, like: Any, *, axis: int) -> Value:
    extents = w.extents(like)
    shape = [n if a == axis % len(extents) else 1 for a, n in enumerate(extents)]
    return w.reshaped(_range(w, 0, extents[axis], 1, dtypes.int64), shape)


def _plain(*numbers: Any) -> Sequence[Any]:
    if values_in(list(numbers)):
        raise NotImplementedError("a tensor for a number")
    return numbers


@for_operation("uniform")
def _uniform(w: Writer, like: Any, key: Any, low: Any, high: Any) -> Value:
    return w.last("uniform", w.extents(like), low, high, w.result.dtype)


@for_operation("gaussian")
def _gaussian(w: Writer, like: Any, key: Any, mean: Any, std: Any) -> Value:
    return w.last("gaussian", w.extents(like), *_plain(mean, std), 0, w.result.dtype)


@for_operation("randint")
def _randint(w: Writer, like: Any, key: Any, low: Any, high: Any) -> Value:
    return w.last("randint", w.extents(like), *_plain(low, high), w.result.dtype)


@for_call("randn standard_normal")
def _randn(w: Writer, shape: Any, dtype: Any) -> Value:
    return w.last("gaussian", w.listed(shape), dtype=w.result.dtype)


@for_call("rand")
def _rand(w: Writer, shape: Any, dtype: Any) -> Value:
    return w.last("uniform", w.listed(shape), 0.0, 1.0, w.result.dtype)


@for_call("shape")
def _shape(w: Writer, input: Value) -> Value:
    return w.shape_of(input)


@for_call("numel")
def _numel(w: Writer, x: Value) -> Value:
    return w.last("numel", x)


@for_operation("reshape")
@for_call("reshape")
def _reshape(w: Writer, x: Value, shape: Any) -> Value:
    return w.last("reshape", x, w.listed(shape))


@for_operation("expand")
@for_call("expand broadcast_to")
def _expand(w: Writer, x: Value, shape: Any) -> Value:
    return w.last("expand", x, w.listed(shape))


@for_operation("reshape_like")
def _reshape_like(w: Writer, x: Value, like: Any) -> Value:
    return w.reshaped(x, w.extents(like))


@for_operation("expand_as")
def _expand_like(w: Writer, x: Any, like: Any) -> Value:
    return w.expanded(w.tensor(x, w.result.dtype), w.extents(like))


@for_call("tile")
def _tile(w: Writer, x: Value, repeat_times: Any) -> Value:
    return w.last("tile", x, w.listed(repeat_times))


@for_call("repeat_interleave")
def _repeat_interleave(w: Writer, x: Value, repeats: Any, axis: int | None) -> Value:
    x = w.reshaped(x, [-1]) if axis is None else x
    return w.last("repeat_interleave", x, *_plain(repeats), axis or 0)


@for_call("roll")
def _roll(w: Writer, x: Value, shifts: Any, axis: Any) -> Value:
    return w.last("roll", x, w.listed(shifts), [] if axis is None else w.listed(axis))


@for_call("meshgrid")
def _meshgrid(w: Writer, args: Any) -> Any:
    return w.several("meshgrid", [w.types], flatten(args))


@for_operation("flatten")
def _flatten(w: Writer, x: Value, *, first: int, last: int) -> Value:
    return w.last("flatten", x, first, last)


@for_operation("squeeze")
@for_call("squeeze")
def _squeeze(w: Writer, x: Value, axes: Any = None, axis: Any = None) -> Value:
    given = axis if axes is None else axes
    named = range(x.type.ndim) if given is None else _plain(*w.listed(given))
    single = [a for a in named if x.type.shape[a] == 1]
    if x.type.ndim - len(single) != w.result.ndim:
        single += [a for a in named if x.type.shape[a] == UNKNOWN]
    return w.last("squeeze", x, single) if single else x


@for_operation("unsqueeze")
def _unsqueeze(w: Writer, x: Value, *, axes: Shape) -> Value:
    return w.last("unsqueeze", x, axes) if axes else x


@for_operation("transpose")
def _transpose(w: Writer, x: Value, *, axes: Shape) -> Value:
    return w.transposed(x, [axis % x.type.ndim for axis in axes])


@for_operation("diagonal")
def _diagonal(w: Writer, x: Value, *, offset: int, axes: Shape) -> Value:
    return w.last("diagonal", x, offset, *axes)


@for_operation("concat")
def _concat(w: Writer, *xs: Value, axis: int) -> Value:
    return w.last("concat", xs, axis % xs[0].type.ndim)


@for_operation("split")
def _split(w: Writer, x: Value, *, sections: Any, axis: int) -> Any:
    axis = axis if type(axis) is Value else axis % x.type.ndim
    if isinstance(sections, int):
        return w.several("split_with_num", [w.types], x, axis, sections)
    return w.several("split", [w.types], x, w.listed(sections), axis)


@for_call("split")
def _split_call(w: Writer, x: Value, num_or_sections: Any, axis: Any) -> Any:
    return _split(w, x, sections=num_or_sections, axis=axis)


@for_call("chunk")
def _chunk(w: Writer, x: Value, chunks: int, axis: Any) -> Any:
    return _split(w, x, sections=chunks, axis=axis)


@for_operation("pad")
def _pad(w: Writer, x: Value, fill: Any, *, widths: Widths) -> Value:
    if any(type(n) is Value or n < 0 for pair in widths for n in pair):
        raise NotImplementedError("widths that are negative or not known")
    return w.last("pad", x, fill, flatten(widths))


@for_call("pad")
def _pad_call(w: Writer, x: Value, pad: Any, mode: str, value: float, data_format: Any) -> Value:
    widths, last = w.listed(pad), (data_format or "").endswith("C")
    if len(widths) != 2 * (x.type.ndim - 2) or not 3 <= x.type.ndim <= 5:
        raise NotImplementedError("widths for other axes than the spatial ones")
    added = [2 - last] * (5 - x.type.ndim)
    for axis in added:
        x = w.unsqueezed(x, axis)
    widths, layout = widths + [0, 0] * len(added), "NDHWC" if last else "NCDHW"
    y = w.typed("pad3d", unknown(5, x.type.dtype), x, widths, mode, *_plain(value), layout)
    return w.last("squeeze", y, [axis + i for i, axis in enumerate(added)]) if added else y


def _place(w: Writer, x: Value, index: Index) -> tuple[list[Any], list[int], list[int]]:
    """The axes, starts, ends and steps of an index; the axes that it drops; and those it adds."""
    ranges, dropped, added, axis = [], [], [], 0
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
            (step,) = _plain(step or 1)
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
    picks = {}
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
    whole = list(rules.with_extent(tuple(common), axis, own[axis]))
    return w.expanded(x, whole), w.expanded(w.tensor(index, dtypes.int64), common)


@for_operation("take_along_axis")
def _take_along(w: Writer, x: Value, index: Value, *, axis: int, bounds: Any) -> Value:
    axis %= x.type.ndim
    return w.last("take_along_axis", *_spread_index(w, x, index, axis, bounds), axis)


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
