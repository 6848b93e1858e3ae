"""Export rules for making and rearranging tensors."""

from __future__ import annotations

import functools
from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape, tensor_type
from sampan.engine.ops.movement import Widths
from sampan.formats.exporting.writer import (
    CALL_RULES,
    END,
    INDEX,
    Writer,
    fixed,
    for_call,
    for_operation,
    unknown,
)
from sampan.formats.model import Value
from sampan.utils.layers_utils import flatten


@for_operation("full")
def _full(w: Writer, value: Any, *, shape: Any, dtype: Any) -> Value:
    return w.full(list(shape), value, dtype)


@for_call("full")
def _full_call(w: Writer, shape: Any, fill_value: Any, dtype: Any) -> Value:
    value = float(fill_value) if type(fill_value) is str else fill_value
    return w.full(w.listed(shape), value, w.result.dtype)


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
    count = end if (start, step) == (0, 1) and type(end) is int else UNKNOWN
    return w.typed("arange", tensor_type((max(count, UNKNOWN),), dtype), *bounds, dtype)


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
    start, end = (0, start) if end is None else (start, end)
    return _range(w, start, end, step, w.result.dtype)


@for_call("linspace")
def _linspace(w: Writer, start: Any, stop: Any, num: Any, dtype: Any) -> Value:
    ends = (w.reshaped(w.tensor(x, w.result.dtype), [1]) for x in (start, stop))
    return w.last("linspace", *ends, w.reshaped(w.tensor(num, dtypes.int32), [1]), w.result.dtype)


@for_call("eye")
def _eye(w: Writer, num_rows: Any, num_columns: Any, dtype: Any) -> Value:
    return w.last("eye", num_rows, num_rows if num_columns is None else num_columns, w.result.dtype)


@for_call("copy_of to_tensor")
def _to_tensor(w: Writer, data: Any, **_: Any) -> Value:
    parts = [w.reshaped(w.tensor(x, w.result.dtype), []) for x in flatten(data)]
    joined = w.typed("stack", w.result.with_shape((len(parts),)), parts)
    return w.reshaped(joined, list(w.result.shape))


@for_operation("coordinates")
def _coordinates(w: Writer, like: Any, *, axis: int) -> Value:
    extents = w.extents(like)
    shape = [n if a == axis % len(extents) else 1 for a, n in enumerate(extents)]
    return w.reshaped(_range(w, 0, extents[axis], 1, dtypes.int64), shape)


@for_operation("uniform")
def _uniform(w: Writer, like: Any, key: Any, low: Any, high: Any) -> Value:
    return w.last("uniform", w.extents(like), low, high, w.result.dtype)


@for_operation("gaussian")
def _gaussian(w: Writer, like: Any, key: Any, mean: Any, std: Any) -> Value:
    return w.last("gaussian", w.extents(like), *fixed(mean, std), 0, w.result.dtype)


@for_operation("randint")
def _randint(w: Writer, like: Any, key: Any, low: Any, high: Any) -> Value:
    return w.last("randint", w.extents(like), *fixed(low, high), w.result.dtype)


@for_call("randn standard_normal")
def _randn(w: Writer, shape: Any, dtype: Any) -> Value:
    return w.last("gaussian", w.listed(shape), dtype=w.result.dtype)


@for_call("gaussian")
def _gaussian_call(w: Writer, shape: Any, mean: Any, std: Any, seed: int, dtype: Any) -> Value:
    return w.last("gaussian", w.listed(shape), *fixed(mean, std), seed, w.result.dtype)


@for_call("rand uniform")
def _rand(
    w: Writer, shape: Any, dtype: Any, min: Any = 0.0, max: Any = 1.0, seed: int = 0
) -> Value:
    bounds = (n if type(n) is Value else float(n) for n in (min, max))
    return w.last("uniform", w.listed(shape), *bounds, w.result.dtype, seed)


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
    return w.last("repeat_interleave", x, *fixed(repeats), axis or 0)


@for_call("roll")
def _roll(w: Writer, x: Value, shifts: Any, axis: Any) -> Value:
    return w.last("roll", x, w.listed(shifts), [] if axis is None else w.listed(axis))


@for_call("meshgrid")
def _meshgrid(w: Writer, args: Any) -> Any:
    return w.several("meshgrid", [w.types], flatten(args))


@for_call("unflatten")
def _unflatten(w: Writer, x: Value, axis: int, shape: Any) -> Value:
    extents, axis = w.extents(x), axis % x.type.ndim
    return w.last("reshape", x, extents[:axis] + w.listed(shape) + extents[axis + 1 :])


@for_call("sequence_mask")
def _sequence_mask(w: Writer, x: Value, maxlen: Any, dtype: Any) -> Value:
    x = w.tensor(w.each("ceil", x) if x.type.dtype.is_float else x, dtypes.int64)
    if maxlen is None or (type(maxlen) is int and maxlen < 0):
        maxlen = w.typed("max", INDEX, x, [])
    steps, lengths = _range(w, 0, maxlen, 1, dtypes.int64), w.unsqueezed(x, x.type.ndim)
    inside = w.typed("less_than", w.result.with_dtype(dtypes.bool_), steps, lengths)
    return w.tensor(inside, w.result.dtype)


@for_operation("flatten")
def _flatten(w: Writer, x: Value, *, first: int, last: int) -> Value:
    return w.last("flatten", x, first, last)


@for_operation("squeeze")
@for_call("squeeze")
def _squeeze(w: Writer, x: Value, axes: Any = None, axis: Any = None) -> Value:
    given = axis if axes is None else axes
    named = range(x.type.ndim) if given is None else fixed(*w.listed(given))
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
    if min(sides := fixed(*flatten(widths)), default=0) >= 0:
        return w.last("pad", x, fill, sides)
    grown = w.typed("pad", unknown(x.type.ndim, x.type.dtype), x, fill, [max(n, 0) for n in sides])
    starts, ends = [max(-n, 0) for n, _ in widths], [n if n < 0 else END for _, n in widths]
    return w.last("slice", grown, starts, ends, list(range(x.type.ndim)))


def _padded_along(w: Writer, x: Value, axis: int, pair: Any, value: float) -> Value:
    """Only `pad3d` takes widths that a run computes, so the axis becomes one of its three."""
    extents, product = w.extents(x), functools.partial(w.integer, "multiply")
    before, after = extents[:axis], extents[axis + 1 :]
    outer, inner = (functools.reduce(product, part or [1]) for part in (before, after))
    volume = w.reshaped(x, [1, outer, 1, extents[axis], inner])
    y = w.typed("pad3d", unknown(5, x.type.dtype), volume, [0, 0, *pair, 0, 0], "constant", value)
    return w.reshaped(y, [*before, w.extents(y)[3], *after])


@for_call("pad")
def _pad_call(
    w: Writer,
    x: Value,
    pad: Any,
    mode: str,
    value: float,
    data_format: Any,
    pad_from_left_axis: bool,
) -> Value:
    widths, last = w.listed(pad), (data_format or "").upper().endswith("C")
    if len(widths) != 2 * (x.type.ndim - 2) or not 3 <= x.type.ndim <= 5:
        from_left = pad_from_left_axis and len(widths) == 2 * x.type.ndim
        for nth, pair in enumerate(zip(widths[::2], widths[1::2], strict=True)):
            axis = nth if from_left else x.type.ndim - 1 - nth
            x = x if pair == (0, 0) else _padded_along(w, x, axis, pair, *fixed(value or 0))
        return x
    added = [2 - last] * (5 - x.type.ndim)
    for axis in added:
        x = w.unsqueezed(x, axis)
    widths, layout = widths + [0, 0] * len(added), "NDHWC" if last else "NCDHW"
    y = w.typed("pad3d", unknown(5, x.type.dtype), x, widths, mode, *fixed(value), layout)
    return w.last("squeeze", y, [axis + i for i, axis in enumerate(added)]) if added else y
