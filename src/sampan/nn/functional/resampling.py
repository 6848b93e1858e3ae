"""Resampling one axis: which input positions each output reads, and with what weights.

The tables follow from extents alone, so they are made once on the host and kept.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir.dtypes import DType
from sampan.engine.ops.indexing import Bounds, take
from sampan.engine.ops.reduction import sum_
from sampan.engine.runtime.buffers import Array

_TABLES_KEPT = 256
_UNROLLED_TAPS = 4  # up to here each tap is a gather of its own, and all fuse into one loop
_BOUNDS = Bounds("interpolate", wraps=False)


class Resampling(NamedTuple):
    """How an axis of `extent` elements becomes one of `size`."""

    kind: str  # nearest, linear, cubic or area
    extent: int
    size: int
    scale: float | None  # if it should place the samples, rather than the ratio of the extents
    align_corners: bool
    half_pixel: bool
    antialias: bool

    @property
    def step(self) -> float:
        """The distance between two outputs, in input elements."""
        if self.align_corners:
            return (self.extent - 1) / max(self.size - 1, 1)
        return self.extent / self.size if self.scale is None else 1 / self.scale


def _cubic(distance: Array, a: float) -> Array:
    """Keys' cubic convolution kernel."""
    d = np.abs(distance)
    near, far = (d - 1) * ((a + 2) * d * d - d - 1), a * (d - 1) * (d - 2) ** 2
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def _tent(distance: Array) -> Array:
    return np.maximum(1 - np.abs(distance), 0)


def _nearest(how: Resampling) -> Array:
    """In float32 like Paddle's, since rounding picks the pixel for an output on a border."""
    positions = np.arange(how.size, dtype="float32") * np.float32(how.step)
    return np.minimum(positions.astype("int64"), how.extent - 1)


@functools.lru_cache(_TABLES_KEPT)
def only_repeats(how: Resampling) -> bool:
    """Whether each input becomes equally many copies of itself."""
    copies = np.arange(how.extent).repeat(how.size // how.extent)
    return how.kind == "nearest" and np.array_equal(_nearest(how), copies)


def _interpolated(how: Resampling) -> tuple[Array, Array]:
    shift = 0.5 if how.half_pixel and not how.align_corners else 0
    centres = (np.arange(how.size) + shift) * how.step - shift
    offsets = np.arange(2) if how.kind == "linear" else np.arange(-1, 3)
    index = np.floor(centres).astype("int64") + offsets[:, None]
    weights = _tent(index - centres) if how.kind == "linear" else _cubic(index - centres, -0.75)
    return index, weights


def _filtered(how: Resampling) -> tuple[Array, Array]:
    """A kernel that widens as the axis shrinks, so that every input counts."""
    width = max(how.step, 1)
    reach = int(np.ceil(width * (1 if how.kind == "linear" else 2)))
    centres = (np.arange(how.size) + 0.5) * how.step - 0.5
    index = np.floor(centres).astype("int64") + np.arange(1 - reach, reach + 1)[:, None]
    distance = (index - centres) / width
    weights = _tent(distance) if how.kind == "linear" else _cubic(distance, -0.5)
    weights = weights * ((index >= 0) & (index < how.extent))
    return index, weights / weights.sum(0)


def _averaged(how: Resampling) -> tuple[Array, Array]:
    edges = np.arange(how.size + 1) * how.extent
    start, stop = edges[:-1] // how.size, -(-edges[1:] // how.size)
    index = start + np.arange((stop - start).max())[:, None]
    return np.minimum(index, stop - 1), (index < stop) / (stop - start)


def _kept(make: Callable[..., Any]) -> Callable[..., Any]:
    """Cache tables, but not those of a program or a capture, which have no values outside it."""
    cached = functools.lru_cache(_TABLES_KEPT)(make)
    return lambda *args: (make if this_thread.trace.replayed else cached)(*args)


@_kept
def _nearest_table(how: Resampling) -> Tensor:
    return upload(_nearest(how))


@_kept
def _tap_tables(how: Resampling, dtype: DType, trailing: int) -> list[tuple[Tensor, Tensor]]:
    """Indices and weights for each tap, or one [taps, size] pair for all."""
    make = _averaged if how.kind == "area" else _filtered if how.antialias else _interpolated
    index, weights = make(how)
    index = index.clip(0, how.extent - 1)
    weights = weights.reshape(*weights.shape, *(1,) * trailing)
    taps = zip(index, weights, strict=True) if len(index) <= _UNROLLED_TAPS else [(index, weights)]
    return [(upload(i), upload(w, dtype)) for i, w in taps]


def resample(x: Tensor, axis: int, how: Resampling) -> Tensor:
    """`x` with one axis resampled."""
    if how.kind == "nearest":
        return take(x, _nearest_table(how), axis=axis, bounds=_BOUNDS)
    tables = _tap_tables(how, x.dtype, x.ndim - 1 - axis)
    first, *others = (take(x, i, axis=axis, bounds=_BOUNDS) * weights for i, weights in tables)
    total = sum(others, first)
    return total if total.ndim == x.ndim else sum_(total, axes=(axis,), keepdim=False)
