"""Reading and writing where indices or masks say."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir import dtypes
from sampan.engine.ops import creation, elementwise, indexing, movement, ordering, reduction, rules
from sampan.engine.ops.indexing import Bounds
from sampan.tensor.arguments import IntLike, ShapeLike, as_int, as_ints
from sampan.tensor.joining import stack
from sampan.tensor.manipulation import (
    along,
    broadcast_tensors,
    index_along,
    known_extent,
    or_flattened,
    ravel,
    repeated,
)
from sampan.tensor.postponing import known, postponable
from sampan.tensor.reduction import converted
from sampan.tensor.variants import aliased, deliver, in_place, overloaded, with_out

__all__ = [
    "combinations", "gather", "gather_nd", "index_add", "index_add_", "index_fill", "index_fill_",
    "index_put", "index_put_", "index_sample", "index_select", "masked_fill", "masked_fill_",
    "masked_scatter", "masked_scatter_", "masked_select", "multiplex", "put_along_axis",
    "put_along_axis_", "repeat_interleave", "scatter", "scatter_", "scatter_add", "scatter_add_",
    "scatter_nd", "scatter_nd_add", "scatter_reduce", "shard_index", "take", "take_along_axis",
    "take_along_dim",
]  # fmt: skip

_GATHER = Bounds("gather")
_INDEX_SELECT = Bounds("index_select", ValueError)
_TAKE_ALONG = Bounds("take_along_axis")
_PUT_ALONG = Bounds("put_along_axis")


def _integers(index: Any, caller: str) -> Tensor:
    if not isinstance(index, Tensor) or not index.dtype.is_integer:
        got = index.dtype.label if isinstance(index, Tensor) else type(index).__name__
        raise ValueError(f"{caller}: the index must be a tensor of integers, but is {got}")
    return index


def _vector(index: Tensor, caller: str) -> Tensor:
    """An index of at most one axis, which may be given as a column."""
    if _integers(index, caller).ndim < 2:
        return index
    if index.shape[1:] != [1]:
        raise ValueError(f"{caller}: the index must be a vector, but has shape {list(index.shape)}")
    return ravel(index)


def _corner(x: Tensor, like: Tensor, spare: int | None = None) -> movement.Index:
    """The block at the start of `x` that is as large as `like`, but whole along axis `spare`."""
    spare = None if spare is None else rules.axis_index(spare, x.ndim)
    stops = [None if axis == spare else n for axis, n in enumerate(known(like.shape))]
    if like.ndim != x.ndim or any((n or 0) > m for n, m in zip(stops, known(x.shape), strict=True)):
        raise ValueError(f"an index of shape {list(like.shape)} exceeds the shape {list(x.shape)}")
    return tuple((None, stop, None) for stop in stops)


def select(x: Tensor, positions: Any, axis: int = 0) -> Tensor:
    """The slices at positions that were worked out on the host."""
    return indexing.take(x, upload(np.asarray(positions, "int64")), axis=axis, bounds=_GATHER)


# Whole slices


def _gather_elements(input: Tensor, dim: int, index: Tensor, out: Tensor | None = None) -> Tensor:
    return deliver(take_along_axis(input, index, dim, broadcast=False), out)


@overloaded(_gather_elements, "dim")
def gather(
    x: Tensor,
    index: Tensor,
    axis: IntLike | None = None,
    name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The slices along an axis that `index` names; `gather(x, dim, index)` takes elements."""
    axis = 0 if axis is None else as_int(axis)
    return deliver(indexing.take(x, _vector(index, "gather"), axis=axis, bounds=_GATHER), out)


@with_out
def index_select(x: Tensor, index: Tensor, axis: Any = 0, name: str | None = None) -> Tensor:
    """The slices along an axis that a vector of indices names."""
    if isinstance(index, int):  # PyTorch's order of arguments
        index, axis = axis, index
    index = _vector(index, "index_select")
    if index.ndim == 0:
        raise ValueError("index_select: the index must be a vector, but has no axes")
    return indexing.take(x, index, axis=as_int(axis), bounds=_INDEX_SELECT)


@aliased
def take(x: Tensor, index: Tensor, mode: str = "raise", name: str | None = None) -> Tensor:
    """Elements of the flattened tensor; indices out of range "raise", "wrap" or "clip"."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode must be raise, wrap or clip, not {mode!r}")
    if mode != "raise":
        size = reduction.count(x, axes=None, dtype=dtypes.int64)
        index = converted(_integers(index, "take"), dtypes.int64)
        index = index % size if mode == "wrap" else elementwise.clip(index, 0, size - 1)
    return indexing.take(ravel(x), index, axis=0, bounds=Bounds("take", ValueError))


def multiplex(inputs: Sequence[Tensor], index: Tensor, name: str | None = None) -> Tensor:
    """Row i of the input that index[i] names, for each i."""
    choices = stack(inputs)
    index = movement.reshape(index, shape=(1, -1, *(1,) * (choices.ndim - 2)))
    chosen = indexing.take_along(
        choices, index, axis=0, bounds=Bounds("multiplex", ValueError, wraps=False)
    )
    return movement.squeeze(chosen, axes=(0,))


def _scatter_elements(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    reduce: str | None = None,
    out: Tensor | None = None,
    value: Any = None,
) -> Tensor:
    values = value if src is None else src
    return deliver(put_along_axis(input, index, values, dim, reduce or "assign", True, False), out)


@overloaded(_scatter_elements, "dim")
@postponable
def scatter(
    x: Tensor,
    index: Tensor,
    updates: Tensor,
    overwrite: bool = True,
    name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`x` with rows replaced: by the last update for each, or else by the sum of its updates."""
    index, bounds = _vector(index, "scatter"), Bounds("scatter")
    if updates.ndim != x.ndim - 1 + index.ndim:
        raise ValueError(
            f"scatter: updates of shape {list(updates.shape)} are no rows of {list(x.shape)}"
        )
    if index.ndim and known_extent(index, 0) < known_extent(updates, 0):
        updates = along(updates, 0, 0, index.shape[0])
    if not overwrite:
        x = indexing.put(x, index, 0, axis=0, combine="set", bounds=bounds)
    combine = "set" if overwrite else "add"
    return deliver(indexing.put(x, index, updates, axis=0, combine=combine, bounds=bounds), out)


@with_out
def index_add(
    x: Tensor, index: Tensor, axis: Any, value: Tensor, alpha: float = 1, name: str | None = None
) -> Tensor:
    """`x` with alpha * value added to the slices that `index` names."""
    if isinstance(index, int):  # PyTorch's order of arguments
        index, axis = axis, index
    index, bounds = _vector(index, "index_add"), Bounds("index_add", ValueError)
    value = value if alpha == 1 else value * alpha
    return indexing.put(x, index, value, axis=axis, combine="add", bounds=bounds)


def index_fill(x: Tensor, index: Tensor, axis: int, value: Any, name: str | None = None) -> Tensor:
    """`x` with the slices that `index` names set to one value."""
    index = _vector(index, "index_fill")
    return indexing.put(x, index, value, axis=axis, combine="set", bounds=Bounds("index_fill"))


@aliased
def repeat_interleave(
    x: Tensor,
    repeats: IntLike,
    axis: int | None = None,
    name: str | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each slice along an axis repeated in its place, by one count or by one for each."""
    x, axis = or_flattened(x, axis)
    axis = rules.axis_index(axis, x.ndim)
    counts = host_array(repeats) if isinstance(repeats, Tensor) else np.asarray(as_int(repeats))
    if counts.ndim or output_size is not None:
        known_extent(x, axis)
    if counts.min(initial=0) < 0 or counts.shape not in ((), (x.shape[axis],)):
        raise ValueError(
            f"repeat_interleave: repeats {counts} do not suit an axis of size {x.shape[axis]}"
        )
    if counts.ndim:
        result = select(x, np.repeat(np.arange(len(counts)), counts), axis)
    else:
        result = repeated(x, axis, int(counts), interleave=True)
    if output_size not in (None, -1, result.shape[axis]):
        raise ValueError(
            f"repeat_interleave: output_size {output_size} is not {result.shape[axis]}"
        )
    return result


# Several coordinates for each slice


def _rows(x: Tensor, index: Tensor, bounds: Bounds) -> tuple[Tensor, Tensor]:
    """`x` with the axes that the last axis of `index` addresses merged, and positions in that."""
    depth = index.shape[-1] if _integers(index, bounds.name).ndim else -1
    if not 0 <= depth <= x.ndim:
        raise ValueError(
            f"{bounds.name}: an index of shape {list(index.shape)} does not fit {x.ndim} dimensions"
        )
    if depth == 0:
        return movement.unsqueeze(x, axes=(0,)), reduction.sum_(index, axes=(-1,), keepdim=False)
    for axis in range(depth):
        column = movement.slice_(index, index=index_along(index.ndim, -1, axis))
        column = indexing.checked_index(column, x, axis=axis, bounds=bounds)
        if axis == 0:
            rows = column
        else:
            rows = rows * reduction.count(x, axes=(axis,), dtype=dtypes.int64) + column
    return movement.flatten(x, first=0, last=depth - 1), rows


def gather_nd(x: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """The slices whose leading coordinates run along the last axis of `index`."""
    bounds = Bounds("gather_nd", ValueError)
    return indexing.take(*_rows(x, index, bounds), axis=0, bounds=bounds)


def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """`x` with updates added to the slices that `gather_nd` would read."""
    bounds = Bounds("scatter_nd_add")
    added = indexing.put(*_rows(x, index, bounds), updates, axis=0, combine="add", bounds=bounds)
    return movement.reshape_like(added, x)


@postponable
def scatter_nd(index: Tensor, updates: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """`scatter_nd_add` into zeros of a given shape."""
    zeros = creation.full(0, shape=as_ints(shape), dtype=updates.dtype)
    return scatter_nd_add(zeros, index, updates)


@postponable
def index_put(
    x: Tensor,
    indices: Sequence[Tensor],
    value: Tensor,
    accumulate: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x` with `value` put at, or added to, x[indices]; each index holds integers or is a mask."""
    columns: list[Tensor] = []
    for index in indices:
        if index.dtype is dtypes.bool_:
            columns += map(upload, np.nonzero(host_array(index)))
        else:
            columns.append(converted(_integers(index, "index_put"), dtypes.int64))
    bounds, combine = Bounds("index_put"), "add" if accumulate else "set"
    rows = _rows(x, stack(broadcast_tensors(columns), -1), bounds)
    return movement.reshape_like(
        indexing.put(*rows, value, axis=0, combine=combine, bounds=bounds), x
    )


@aliased
def combinations(
    x: Tensor, r: int = 2, with_replacement: bool = False, name: str | None = None
) -> Tensor:
    """One row for each choice of `r` elements of a vector."""
    if x.ndim != 1 or r < 0:
        raise ValueError(f"combinations: cannot choose {r} from a tensor of shape {list(x.shape)}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    choices = list(choose(range(known_extent(x, 0)), r))
    return select(x, np.reshape(choices, (len(choices), r)) if r else [])


# Single elements


@with_out
def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """For each position, the element along an axis that `indices` names."""
    _integers(indices, "take_along_axis")
    if not broadcast:
        arr = movement.slice_(arr, index=_corner(arr, indices, axis))
    return indexing.take_along(arr, indices, axis=axis, bounds=_TAKE_ALONG)


def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """From each row of a matrix, the elements that the same row of `index` names."""
    if x.ndim != 2 or index.ndim != 2 or not rules.agree(x.shape[0], index.shape[0]):
        raise ValueError(
            f"index_sample: shapes {list(x.shape)} and {list(index.shape)} must be those of "
            "matrices with equally many rows"
        )
    bounds = Bounds("index_sample", ValueError, wraps=False)
    return indexing.take_along(x, _integers(index, "index_sample"), axis=1, bounds=bounds)


def _put(x: Tensor, index: Tensor, values: Any, axis: int, combine: str) -> Tensor:
    return indexing.put_along(x, index, values, axis=axis, combine=combine, bounds=_PUT_ALONG)


def _put_reduced(
    x: Tensor, index: Tensor, values: Any, axis: int, reduce: str, include_self: bool
) -> Tensor:
    if reduce in ("add", "mean"):
        total = _put(
            x if include_self else _put(x, index, 0, axis, "set"), index, values, axis, "add"
        )
        if reduce == "add":
            return total
        ones = creation.full_like(x, 1, dtype=dtypes.int64)
        counts = converted(_put_reduced(ones, index, 1, axis, "add", include_self), x.dtype)
        return total // counts if x.dtype.is_integer else total / counts
    met = take_along_axis(x, index, axis)
    values = movement.expand_like(elementwise.cast(values, dtype=x.dtype), met)
    if reduce in ("amax", "amin"):
        # Written in sorted order, the extreme comes last and stays.
        order = ordering.argsort(values, axis=axis, descending=reduce == "amin")
        index, values = (take_along_axis(z, order, axis) for z in (index, values))
        extremes = _put(x, index, values, axis, "set")
        better = elementwise.maximum if reduce == "amax" else elementwise.minimum
        return better(x, extremes) if include_self else extremes
    if reduce not in ("mul", "multiply"):
        raise ValueError(f"put_along_axis: {reduce!r} is not assign, add, mean, mul, amax or amin")
    x = elementwise.assign(x) if include_self else _put(x, index, 1, axis, "set")
    for i in range(known_extent(index, axis)):  # one at a time, since indices may repeat
        place, factor = along(index, axis, i, i + 1), along(values, axis, i, i + 1)
        x = _put(x, place, take_along_axis(x, place, axis) * factor, axis, "set")
    return x


@aliased
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`arr` with values put into, or reduced with, what `take_along_axis` would read."""
    _integers(indices, "put_along_axis")
    if not broadcast:
        if isinstance(values, Tensor) and values._type.size != 1:
            values = movement.slice_(values, index=_corner(values, indices))
        corner = _corner(arr, indices, axis)
        block = movement.slice_(arr, index=corner)
        block = put_along_axis(block, indices, values, axis, reduce, include_self)
        return movement.set_slice(arr, block, index=corner)
    if reduce == "assign":
        return _put(arr, indices, values, axis, "set")
    return _put_reduced(arr, indices, values, axis, reduce, include_self)


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`input` with `src` reduced into it by "sum", "prod", "mean", "amax" or "amin"."""
    reduce = {"sum": "add", "prod": "mul"}.get(reduce, reduce)
    return put_along_axis(input, index, src, dim, reduce, include_self, broadcast=False)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`input` with the elements of `src` added where `index` says."""
    return scatter_reduce(input, dim, index, src, "sum")


def shard_index(
    input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Tensor:
    """Indices below `index_num`, counted from the start of one shard; the others are ignored."""
    if not 0 <= shard_id < nshards:
        raise ValueError(f"shard_index: shard_id {shard_id} is outside the range [0, {nshards})")
    bounds, size = Bounds("shard_index", ValueError, wraps=False), -(-index_num // nshards)
    index = indexing.checked_index(
        input, input._type.with_shape((index_num,)), axis=0, bounds=bounds
    )
    local = elementwise.where(index // size == shard_id, index % size, ignore_value)
    return converted(local, input.dtype)


# Masks


@aliased
def masked_fill(x: Tensor, mask: Tensor, value: Any, name: str | None = None) -> Tensor:
    """`x` with `value` wherever the mask holds."""
    if isinstance(value, Tensor):
        value = converted(value, x.dtype)
    elif x.dtype.kind not in "fc":
        value = elementwise.cast(value, dtype=x.dtype)
    return elementwise.where(converted(mask, dtypes.bool_), value, x)


def _masked(x: Tensor, mask: Tensor, caller: str) -> tuple[Tensor, Any]:
    """`x` broadcast against a mask, and the flat positions where that holds."""
    if mask.dtype is not dtypes.bool_:
        raise ValueError(f"{caller}: the mask must be bool, but is {mask.dtype.label}")
    shape = rules.broadcast_shape(known(x._type.shape), mask._type.shape)
    x = x if shape == x._type.shape else movement.expand(x, shape=shape)
    return x, np.flatnonzero(np.broadcast_to(host_array(mask), shape))


@with_out
def masked_select(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """A vector of the elements where the mask holds."""
    x, positions = _masked(x, mask, "masked_select")
    return select(ravel(x), positions)


@aliased
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """`x` with the elements of `value`, in turn, wherever the mask holds."""
    x, positions = _masked(x, mask, "masked_scatter")
    if len(positions) > math.prod(known(value.shape)):
        raise ValueError(f"masked_scatter: {value._type.size} values cannot fill {len(positions)}")
    return movement.reshape_like(scatter(ravel(x), upload(positions), ravel(value)), x)


index_add_ = in_place(index_add)
index_fill_ = in_place(index_fill)
index_put_ = in_place(index_put)
masked_fill_ = in_place(masked_fill)
masked_scatter_ = in_place(masked_scatter)
put_along_axis_ = in_place(put_along_axis)
scatter_ = in_place(scatter)
scatter_add_ = in_place(scatter_add)

take_along_dim = take_along_axis
