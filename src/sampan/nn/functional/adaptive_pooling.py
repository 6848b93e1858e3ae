"""Pooling to a given size. Bin i of n over e positions is [floor(i e / n), ceil((i + 1) e / n))."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import Shape
from sampan.engine.ops import elementwise, indexing, movement, pooling, reduction
from sampan.engine.ops.window_geometry import tap_positions
from sampan.engine.ops.windows import Sliding
from sampan.nn.functional import spatial
from sampan.tensor.manipulation import known_extent
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
]

_BOUNDS = indexing.Bounds("adaptive pooling", wraps=False)


@functools.lru_cache(maxsize=1024)
def bin_counts(caller: str, size: Any, extents: Shape) -> Shape:
    size = size if isinstance(size, tuple) else (size,) * len(extents)
    if len(size) == len(extents):
        size = tuple(known([e])[0] if n is None else n for n, e in zip(size, extents, strict=True))
    counts = spatial.per_axis(caller, "output_size", size, len(extents))
    if min(counts) < 1 or 0 in extents:
        raise ValueError(f"{caller}: cannot pool {list(extents)} to {list(counts)}")
    return counts


def _bin_edges(extent: int, count: int) -> tuple[Any, Any]:
    bins = np.arange(count)
    return bins * extent // count, -(-(bins + 1) * extent // count)


def _side_by_side(x: Tensor, counts: Shape, fill: float) -> tuple[Tensor, Shape, Sliding]:
    """`x` with uneven bins set apart and filled up to one length, and the window that fits one."""
    for axis, count in enumerate(counts, 2):
        extent = known_extent(x, axis)
        if extent % count:
            starts, ends = _bin_edges(extent, count)
            taps = starts[:, None] + np.arange((ends - starts).max())
            index = np.where(taps < ends[:, None], taps, extent).ravel()
            x = movement.pad(x, fill, widths=tuple((0, int(a == axis)) for a in range(x.ndim)))
            x = indexing.take(x, upload(index), axis=axis, bounds=_BOUNDS)
    kernel = tuple(n // count for n, count in zip(x.shape[2:], counts, strict=True))
    return x, kernel, Sliding(kernel, ((0, 0),) * len(kernel), (1,) * len(kernel))


@postponable
def bin_averages(rank: int, x: Tensor, output_size: Any, data_format: str) -> Tensor:
    """Adaptive average pooling over `rank` spatial axes."""
    caller = f"adaptive_avg_pool{rank}d"
    last = spatial.is_channels_last(caller, data_format, rank)
    spatial.require_rank(caller, x, rank + 2)
    first = 1 if last else 2
    extents = x._type.shape[first : first + rank]
    counts = bin_counts(caller, spatial.frozen(output_size), extents)
    if max(counts) == 1:
        return reduction.mean(x, axes=tuple(range(first, first + rank)), keepdim=True)
    wide = elementwise.widen(spatial.to_channels_first(x) if last else x)
    bins, kernel, sliding = _side_by_side(wide, counts, 0.0)
    y = pooling.sum_pool(bins, kernel=kernel, sliding=sliding)
    if bins is wide:
        y = y * (1 / math.prod(kernel))
    else:
        lengths = [ends - starts for starts, ends in map(_bin_edges, extents, counts)]
        y = y / upload(functools.reduce(np.multiply.outer, lengths), y.dtype)
    y = elementwise.cast(y, dtype=x.dtype) if x.dtype.is_half else y
    return spatial.to_channels_last(y) if last else y


def _global_maxima(x: Tensor) -> tuple[Tensor, Tensor]:
    # Through the position, so that among equal maxima the first gets all of the gradient.
    flat = movement.flatten(x, first=2, last=-1)
    where = reduction.argmax(flat, axis=2, keepdim=True, dtype=dtypes.int32)
    y, axes = indexing.take_along(flat, where, axis=2, bounds=_BOUNDS), tuple(range(3, x.ndim))
    return movement.unsqueeze(y, axes=axes), movement.unsqueeze(where, axes=axes)


@postponable
def bin_maxima(rank: int, x: Tensor, output_size: Any, return_mask: bool) -> Any:
    """Adaptive max pooling over `rank` spatial axes."""
    caller = f"adaptive_max_pool{rank}d"
    spatial.require_rank(caller, x, rank + 2)
    extents = x._type.shape[2:]
    counts = bin_counts(caller, spatial.frozen(output_size), extents)
    if max(counts) == 1:
        y, mask = _global_maxima(x)
        return (y, mask) if return_mask else y
    bins, kernel, sliding = _side_by_side(x, counts, -math.inf)
    y, taps = pooling.max_pool(bins, kernel=kernel, sliding=sliding)
    if not return_mask:
        return y
    mask = tap_positions(taps, bins, kernel=kernel, sliding=sliding)
    if bins is not x:
        positions = np.arange(math.prod(extents), dtype="int32").reshape(1, 1, *extents)
        sources = movement.reshape(_side_by_side(upload(positions), counts, -1)[0], shape=(-1,))
        mask = indexing.take(sources, mask, axis=0, bounds=_BOUNDS)
    return y, mask


@aliased
def adaptive_avg_pool1d(x: Tensor, output_size: Any, name: str | None = None) -> Tensor:
    """The means of `output_size` bins over sequences."""
    return bin_averages(1, x, output_size, "NCL")


@aliased
def adaptive_max_pool1d(
    x: Tensor, output_size: Any, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` bins over sequences, and if `return_mask` their positions."""
    return bin_maxima(1, x, output_size, return_mask)


@aliased
def adaptive_avg_pool2d(
    x: Tensor, output_size: Any, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The means of `output_size` bins over images."""
    return bin_averages(2, x, output_size, data_format)


@aliased
def adaptive_max_pool2d(
    x: Tensor, output_size: Any, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` bins over images, and if `return_mask` their positions."""
    return bin_maxima(2, x, output_size, return_mask)


@aliased
def adaptive_avg_pool3d(
    x: Tensor, output_size: Any, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """The means of `output_size` bins over volumes."""
    return bin_averages(3, x, output_size, data_format)


@aliased
def adaptive_max_pool3d(
    x: Tensor, output_size: Any, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` bins over volumes, and if `return_mask` their positions."""
    return bin_maxima(3, x, output_size, return_mask)
