"""Reductions of the rows that share an id. A segment without rows gives zeros."""

from __future__ import annotations

import numpy as np

from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ops import creation, indexing, movement, rules
from sampan.engine.ops.segments import segment_extreme
from sampan.tensor.postponing import known, postponable

REDUCTIONS = ("sum", "mean", "max", "min")


def _bounds(caller: str) -> indexing.Bounds:
    return indexing.Bounds(caller, ValueError, wraps=False)


def rows_at(caller: str, x: Tensor, ids: Tensor) -> Tensor:
    """The rows that `ids` name."""
    return indexing.take(x, ids, axis=0, bounds=_bounds(caller))


@postponable
def reduce_rows(caller: str, x: Tensor, ids: Tensor, count: int, how: str = "sum") -> Tensor:
    """`count` rows, each one of the `REDUCTIONS` of the rows of `x` that have its number as id."""
    if ids.ndim != 1 or x.ndim == 0 or not rules.agree(ids.shape[0], x.shape[0]):
        raise ValueError(f"{caller}: ids of shape {list(ids.shape)} do not fit {list(x.shape)}")
    rules.require_kind(ids._type, "ui", f"{caller}: the ids")
    zeros = creation.full(0, shape=(count, *known(x.shape[1:])), dtype=x.dtype)
    if how in ("max", "min"):
        return segment_extreme(zeros, ids, x, kind=how, bounds=_bounds(caller))
    total = indexing.put(zeros, ids, x, axis=0, combine="add", bounds=_bounds(caller))
    if how == "sum":
        return total
    sizes = reduce_rows(caller, T.ones_like(ids), ids, count).clip(1).astype(x.dtype)
    sizes = movement.unsqueeze(sizes, axes=(-1,) * (x.ndim - 1))
    return total.abs() // sizes * total.sign() if x.dtype.is_integer else total / sizes


def _segmented(how: str, data: Tensor, segment_ids: Tensor) -> Tensor:
    ids = host_array(segment_ids).ravel()
    return reduce_rows(f"segment_{how}", data, segment_ids, int(np.max(ids, initial=-1)) + 1, how)


@postponable
def segment_sum(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """For each id up to the largest, the sum of its rows."""
    return _segmented("sum", data, segment_ids)


@postponable
def segment_mean(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """For each id up to the largest, the mean of its rows."""
    return _segmented("mean", data, segment_ids)


@postponable
def segment_min(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """For each id up to the largest, the minimum of its rows."""
    return _segmented("min", data, segment_ids)


@postponable
def segment_max(data: Tensor, segment_ids: Tensor, name: str | None = None) -> Tensor:
    """For each id up to the largest, the maximum of its rows."""
    return _segmented("max", data, segment_ids)
