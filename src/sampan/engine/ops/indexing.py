"""Operations that read or write where a tensor of indices says.

`Bounds` words the error for an index out of range, since Paddle's functions differ in it.
"""

from __future__ import annotations

from typing import NamedTuple

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.creation import coordinates, full_like, zeros_like
from sampan.engine.ops.elementwise import equal, where
from sampan.engine.ops.movement import unsqueeze
from sampan.engine.ops.operation import Operation, Value, operation


class Bounds(NamedTuple):
    """Who reports a bad index, with which exception, and whether -1 means the last."""

    name: str
    error: type[Exception] = IndexError
    wraps: bool = True
    checks: bool = True  # off for indices that an earlier operation has checked


def in_bounds(index: Node, extent: int, bounds: Bounds) -> Node:
    """`index` as int64 counted from the front, checked against `extent`."""
    index = index.cast(dtypes.int64)
    if not bounds.checks:
        return index
    limit, low = build.count([extent], dtypes.int64), -extent if bounds.wraps else 0
    message = f"{bounds.name}: index {{}} is outside the range [{low}, {extent})"
    bad = (index >= limit) | (index < (-limit if bounds.wraps else 0))
    index = build.checked(index, bad, bounds.error, message, range(low, extent))
    return build.select(index < 0, index + limit, index) if bounds.wraps else index


def _indexed_axis(x: TensorType, index: TensorType, axis: int) -> int:
    rules.require_kind(index, "ui", "the index")
    if x.ndim == 0:
        raise ValueError("a 0-d tensor cannot be indexed")
    return rules.axis_index(axis, x.ndim)


def _infer_checked_index(
    index: TensorType, like: TensorType, *, axis: int, bounds: Bounds
) -> TensorType:
    _indexed_axis(like, index, axis)
    return index.with_dtype(dtypes.int64)


@operation(_infer_checked_index)
def checked_index(index: Node, like: Node, *, axis: int, bounds: Bounds) -> Node:
    """`index` counted from the front of an axis of `like`, for building one index of several."""
    return in_bounds(index, like.shape[axis], bounds)


@operation(lambda chance, *, thresholds: chance.with_dtype(dtypes.int64))
def probability_bin(chance: Node, *, thresholds: int) -> Node:
    """Which of `thresholds` equal parts of [0, 1] each probability is in; 1 has its own."""
    bad = ((chance >= 0) & (chance <= 1)).eq(False)
    chance = build.checked(chance, bad, ValueError, "auc: the probability {} is outside [0, 1]")
    return (chance * thresholds).cast(dtypes.int64)


# One index for whole slices


def _infer_take(x: TensorType, index: TensorType, *, axis: int, bounds: Bounds) -> TensorType:
    return x.with_shape(rules.with_extent(x.shape, _indexed_axis(x, index, axis), *index.shape))


def _along(index: Node, ndim: int, axis: int) -> Node:
    return build.reshape(index, rules.with_extent((1,) * ndim, axis, index.size))


def _take(x: Node, index: Node, axis: int) -> Node:
    # The index keeps its own axes, so that what follows can fuse with the lookup.
    spare = max(index.ndim, 1) - 1
    source = build.reshape(x, rules.with_extent(x.shape, axis, *(1,) * spare, x.shape[axis]))
    placed = build.reshape(index, rules.with_extent((1,) * x.ndim, axis, *index.shape or (1,)))
    taken = build.gather(source, placed, axis + spare)
    return build.reshape(taken, rules.with_extent(x.shape, axis, *index.shape))


@operation(_infer_take, name="gather", widens=False)
def take(x: Node, index: Node, *, axis: int, bounds: Bounds) -> Node:
    """The slices along `axis` that `index` names; its axes take that axis's place."""
    axis = rules.axis_index(axis, x.ndim)
    return _take(x, in_bounds(index, x.shape[axis], bounds), axis)


def _infer_put(
    x: TensorType, index: TensorType, value: TensorType, *, axis: int, combine: str, bounds: Bounds
) -> TensorType:
    slices = _infer_take(x, index, axis=axis, bounds=bounds)
    rules.require_broadcast(value.shape, slices.shape, "a value")
    return rules.same_type(x)


def _scatter(x: Node, index: Node, value: Node, axis: int, combine: str) -> Node:
    dtype = x.dtype
    if combine != "set":
        dtype = dtypes.int64 if dtype is dtypes.bool_ else dtypes.widened(dtype)
    return build.scatter(x.cast(dtype), index, value.cast(dtype), axis, combine)


@operation(_infer_put, name="scatter", widens=False)
def put(x: Node, index: Node, value: Node, *, axis: int, combine: str, bounds: Bounds) -> Node:
    """`x` with the slices that `take` would read "set" (the last one wins) or with "add"ed to."""
    axis = rules.axis_index(axis, x.ndim)
    value = build.broadcast(value, rules.with_extent(x.shape, axis, *index.shape))
    value = build.reshape(value, rules.with_extent(x.shape, axis, index.size))
    index = _along(in_bounds(index, x.shape[axis], bounds), x.ndim, axis)
    return _scatter(x, index, value, axis, combine)


def _put_by_base(g: Value, index: Value, axis: int, combine: str, bounds: Bounds) -> Value:
    return g if combine == "add" else put(g, index, 0, axis=axis, combine="set", bounds=bounds)


def _put_by_value(g: Value, index: Value, axis: int, combine: str, bounds: Bounds) -> Value:
    taken = take(g, index, axis=axis, bounds=bounds)
    if combine == "add":
        return taken
    return where(last_of_its_kind(index, g, axis=axis, bounds=bounds), taken, 0)


def _infer_last(index: TensorType, like: TensorType, *, axis: int, bounds: Bounds) -> TensorType:
    trailing = like.ndim - 1 - rules.axis_index(axis, like.ndim)
    return index.with_shape((*index.shape, *(1,) * trailing)).with_dtype(dtypes.bool_)


def _last_positions(index: Node, extent: int, dtype: dtypes.DType) -> Node:
    # Only the entries that were just written are read, so the cost does not grow with `extent`.
    turn = build.coordinate(index.shape, 0).cast(dtype)
    winners = build.scatter(build.empty((extent,), dtype), index, turn, 0, "set")
    return build.gather(winners, index, 0)


@operation(lambda index, like: index.with_dtype(dtypes.int64))
def last_position(index: Node, like: Node) -> Node:
    """For each of some checked row numbers of `like`, where in `index` it occurs last."""
    narrow = index.size <= dtypes.highest(dtypes.int32)
    return _last_positions(index, like.shape[0], dtypes.int32 if narrow else dtypes.int64)


@operation(_infer_last)
def last_of_its_kind(index: Node, like: Node, *, axis: int, bounds: Bounds) -> Node:
    """Which entries of `index` no later one repeats: only their values survive a "set"."""
    axis = rules.axis_index(axis, like.ndim)
    flat = build.reshape(in_bounds(index, like.shape[axis], bounds), (index.size,))
    wins = _last_positions(flat, like.shape[axis], dtypes.int64).eq(build.coordinate(flat.shape, 0))
    return build.reshape(wins, (*index.shape, *(1,) * (like.ndim - 1 - axis)))


take.derive(
    x=lambda g, x_like, index, axis, bounds: put(
        zeros_like(x_like), index, g, axis=axis, combine="add", bounds=bounds
    )
)
put.derive(x=_put_by_base, value=_put_by_value)

# One index for each element


def _infer_take_along(x: TensorType, index: TensorType, *, axis: int, bounds: Bounds) -> TensorType:
    axis = _indexed_axis(x, index, axis)
    if index.ndim != x.ndim:
        raise ValueError(f"the index has {index.ndim} dimensions, but the tensor has {x.ndim}")
    return x.with_shape(rules.broadcast_shape(rules.with_extent(x.shape, axis, 1), index.shape))


@operation(_infer_take_along, name="take_along_axis", widens=False)
def take_along(x: Node, index: Node, *, axis: int, bounds: Bounds) -> Node:
    """For each position, the element along `axis` that `index` names; other axes broadcast."""
    axis = rules.axis_index(axis, x.ndim)
    return build.gather(x, in_bounds(index, x.shape[axis], bounds), axis)


def _infer_put_along(
    x: TensorType, index: TensorType, value: TensorType, *, axis: int, combine: str, bounds: Bounds
) -> TensorType:
    walked = _infer_take_along(x, index, axis=axis, bounds=bounds)
    rules.require_broadcast(value.shape, walked.shape, "a value")
    return rules.same_type(x)


@operation(_infer_put_along, name="put_along_axis", widens=False)
def put_along(
    x: Node, index: Node, value: Node, *, axis: int, combine: str, bounds: Bounds
) -> Node:
    """`x` with the elements that `take_along` would read "set" or with `value` "add"ed."""
    axis = rules.axis_index(axis, x.ndim)
    return _scatter(x, in_bounds(index, x.shape[axis], bounds), value, axis, combine)


def _put_along_by_base(g: Value, index: Value, axis: int, combine: str, bounds: Bounds) -> Value:
    if combine == "add":
        return g
    return put_along(g, index, 0, axis=axis, combine="set", bounds=bounds)


def _put_along_by_value(g: Value, index: Value, axis: int, combine: str, bounds: Bounds) -> Value:
    taken = take_along(g, index, axis=axis, bounds=bounds)
    if combine == "add":
        return taken
    turn = coordinates(index, axis=axis)
    nobody = full_like(g, -1, dtype=dtypes.int64)
    winners = put_along(nobody, index, turn, axis=axis, combine="set", bounds=bounds)
    return where(equal(take_along(winners, index, axis=axis, bounds=bounds), turn), taken, 0)


take_along.derive(
    x=lambda g, x_like, index, axis, bounds: put_along(
        zeros_like(x_like), index, g, axis=axis, combine="add", bounds=bounds
    )
)
put_along.derive(x=_put_along_by_base, value=_put_along_by_value)

# Lookup tables

ROWS = Bounds("embedding", ValueError, wraps=False)


def _infer_embedding(ids: TensorType, table: TensorType, *, padding: int | None) -> TensorType:
    if table.ndim != 2:
        raise ValueError(f"the weight must have 2 dimensions, but has shape {list(table.shape)}")
    return _infer_take(table, ids, axis=0, bounds=ROWS)


@operation(_infer_embedding, widens=False)
def embedding(ids: Node, table: Node, *, padding: int | None) -> Node:
    """The rows that `ids` name; the row `padding` reads as zeros and gets no gradient."""
    ids = in_bounds(ids, table.shape[0], ROWS)
    rows = _take(table, ids, 0)
    if padding is None:
        return rows
    return build.select(build.reshape(ids, (*ids.shape, 1)).eq(padding), 0, rows)


# Its derivative is a row-sparse gradient: see eager/rows.py.
sparse_embedding = Operation("sparse_embedding", _infer_embedding, embedding.lower, widens=False)


# For ids that were checked when a gradient was made. Another check, after a table's update, would
# keep that update from being made in place.
CHECKED_ROWS = ROWS._replace(checks=False)


@operation(lambda table, ids, rows, *, padding: rules.same_type(table), widens=False)
def with_rows(table: Node, ids: Node, rows: Node, *, padding: int) -> Node:
    """An optimizer's write: `table` with new `rows` at checked `ids`, but for the row `padding`."""
    padded = build.reshape(ids, (ids.size, 1)).eq(padding)
    rows = build.select(padded, _take(table, ids, 0), rows.cast(table.dtype))
    return put.lower(table, ids, rows, axis=0, combine="set", bounds=CHECKED_ROWS)


def without_padding(g: Value, ids: Value, padding: int | None) -> Value:
    """The gradient of looked-up rows, with zeros for the row `padding`."""
    return g if padding is None else where(equal(unsqueeze(ids, axes=(-1,)), padding), 0, g)


def _embedding_gradient(g: Value, ids: Value, table_like: Value, padding: int | None) -> Value:
    g = without_padding(g, ids, padding)
    return put(zeros_like(table_like), ids, g, axis=0, combine="add", bounds=ROWS)


embedding.derive(table=_embedding_gradient)
