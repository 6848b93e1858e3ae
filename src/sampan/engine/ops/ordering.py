"""Positions in sorted order, found on the host. NaN counts as the largest value."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.hosted import hosted

Array = NDArray[Any]

_WORTH_PACKING = 256  # elements in a row


def _infer_positions(x: TensorType, *, axis: int, **_: Any) -> TensorType:
    rules.require_kind(x, "buif", "the input")
    rules.axis_index(axis, x.ndim)
    return x.with_dtype(dtypes.int64)


def _order_of_floats(x: Array, descending: bool) -> Array:
    """NumPy sorts words many times faster than it finds a stable order: pack value and position."""
    bits = np.where(x == x, x + np.float32(0), np.float32("nan")).view(np.int32)  # one 0, one NaN
    ranks = bits ^ (bits >> 31 & 0x7FFFFFFF)
    words = (~ranks if descending else ranks).astype(np.int64, order="C")
    words <<= 32
    words |= np.arange(x.shape[-1])
    words.sort()
    words &= 0xFFFFFFFF
    return words


def _order(x: Array, descending: bool) -> Array:
    """Along the last axis; equal elements keep their order in either direction."""
    if x.dtype == np.float32 and _WORTH_PACKING <= x.shape[-1] <= 1 << 32:
        return _order_of_floats(x, descending)
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


def _last(x: Array, axis: int) -> Array:
    return np.swapaxes(np.atleast_1d(x), axis, -1)


@hosted(_infer_positions)
def argsort(x: Array, *, axis: int, descending: bool) -> Array:
    return _last(_order(_last(x, axis), descending), axis)


def _infer_top(x: TensorType, *, k: int, axis: int, largest: bool) -> TensorType:
    positions = _infer_positions(x, axis=axis)
    extent = x.shape[axis] if x.ndim else 1
    if k < 1 or (extent != UNKNOWN and k > extent):
        raise ValueError(f"k must be between 1 and the axis's size {extent}, but is {k}")
    return positions.with_shape(rules.with_extent(x.shape, axis % x.ndim, k) if x.ndim else ())


@hosted(_infer_top, name="topk")
def top_positions(x: Array, *, k: int, axis: int, largest: bool) -> Array:
    """The first `k` positions of `argsort`."""
    x = _last(x, axis)
    rank = x.shape[-1] - k if largest else k - 1
    limit = np.partition(x, rank)[..., rank, None]
    chosen = ~(x < limit) if largest else ~(x > limit)
    if (chosen.sum(-1) != k).any():  # ties or NaN at the limit: only a full sort settles them
        return _last(_order(x, largest)[..., :k], axis)
    positions = np.nonzero(chosen)[-1].reshape(*x.shape[:-1], k)
    order = _order(np.take_along_axis(x, positions, -1), largest)
    return _last(np.take_along_axis(positions, order, -1), axis)


@hosted(_infer_positions)
def running_extreme_positions(x: Array, *, axis: int, largest: bool) -> Array:
    """Where the extreme so far last stood."""
    x = _last(x, axis)
    records = ((np.maximum if largest else np.minimum).accumulate(x, -1) == x) | (x != x)
    return _last(np.maximum.accumulate(records * np.arange(x.shape[-1]), -1), axis)


@hosted(lambda x, *, axis: _infer_top(x, k=1, axis=axis, largest=False), name="mode")
def mode_position(x: Array, *, axis: int) -> Array:
    """The last position of the most frequent value, or of the least of several such."""
    x = _last(x, axis)
    order, steps = _order(x, False), np.arange(x.shape[-1])
    ordered = np.take_along_axis(x, order, -1)
    run_starts = np.maximum.accumulate((ordered != np.roll(ordered, 1, -1)) * steps, -1)
    longest = np.argmax(steps - run_starts, -1, keepdims=True)
    return _last(np.take_along_axis(order, longest, -1), axis)


def _infer_search(x: TensorType, y: TensorType, *, right: bool) -> TensorType:
    if x.ndim == 0 or (x.ndim > 1 and (x.ndim != y.ndim or x.shape[:-1] != y.shape[:-1])):
        raise ValueError(f"sequences of shape {list(x.shape)} do not fit values of {list(y.shape)}")
    return tensor_type(y.shape, dtypes.int64)


@hosted(_infer_search)
def searchsorted(x: Array, y: Array, *, right: bool) -> Array:
    found = np.empty(y.shape, "int64")
    for row in np.ndindex(x.shape[:-1]):
        found[row] = np.searchsorted(x[row], y[row], "right" if right else "left")
    return found


@hosted(lambda x, y: x.with_dtype(dtypes.bool_))
def isin(x: Array, y: Array) -> Array:
    return np.isin(x, y)
