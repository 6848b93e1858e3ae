"""Max pooling by a ratio that need not be whole, with bins whose edges one random number shifts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan.engine.eager.generator import default_generator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops import creation, indexing, movement, pooling
from sampan.engine.ops.elementwise import cast, clip, floor, minimum
from sampan.engine.ops.window_geometry import tap_positions
from sampan.engine.ops.windows import Sliding
from sampan.nn.functional import spatial
from sampan.nn.functional.adaptive_pooling import bin_counts
from sampan.tensor.postponing import known, postponable

__all__ = ["fractional_max_pool2d", "fractional_max_pool3d"]

_BOUNDS = indexing.Bounds("fractional pooling", wraps=False, checks=False)


def _bins(extent: int, count: int, kernel: int, u: Tensor) -> Tensor:
    """The positions in each bin, [count, taps]; a short bin repeats its last one."""
    # All in float32, as in Paddle, since rounding decides an edge that falls on a whole number.
    if kernel:
        ratio, taps = np.float32(extent - kernel) / max(count - 1, 1), kernel
    else:
        ratio, whole = np.float32(extent) / count, extent // count
        taps = min(whole + 2, extent)
        # No more of a shift than keeps the first and the last bin within one of the others' size.
        u = u * float(min((whole + 2) / ratio - 1, (extent + 1 - whole) / ratio - (count - 1)))
    steps = creation.arange(0, 1, count=count + 1, dtype=dtypes.float32)
    edges = cast(floor((steps + u) * float(ratio)) - floor(u * float(ratio)), dtype=dtypes.int64)
    edges = movement.unsqueeze(edges, axes=(1,))
    positions = edges[:-1] + creation.arange(0, 1, count=taps, dtype=dtypes.int64)
    return clip(positions if kernel else minimum(positions, edges[1:] - 1), 0, extent - 1)


@postponable
def fractional_maxima(
    rank: int, x: Tensor, output_size: Any, kernel_size: Any, random_u: Any, return_mask: bool
) -> Any:
    """Fractional max pooling over `rank` spatial axes."""
    caller = f"fractional_max_pool{rank}d"
    spatial.require_rank(caller, x, rank + 2)
    extents = known(x._type.shape[2:])
    counts = bin_counts(caller, spatial.frozen(output_size), extents)
    kernel = spatial.per_axis(caller, "kernel_size", kernel_size or 0, rank)
    axes = list(zip(extents, counts, kernel, strict=True))
    if any(k < 0 or count + max(k - 1, 0) > extent for extent, count, k in axes):
        raise ValueError(
            f"{caller}: cannot pool {list(extents)} to {list(counts)} with the kernel {kernel_size}"
        )
    if random_u is None:
        scalar = tensor_type((), dtypes.float32)
        u = creation.uniform(scalar, default_generator.next_key(), 0.0, 1.0)
    elif 0 < random_u < 1:
        u = creation.full(float(random_u), shape=(), dtype=dtypes.float32)
    else:
        raise ValueError(f"{caller}: random_u must lie between 0 and 1, but got {random_u}")
    bins = [_bins(*axis, u) for axis in axes]

    def side_by_side(z: Tensor) -> Tensor:
        for axis, index in enumerate(bins, -rank):
            z = indexing.take(z, movement.reshape(index, shape=(-1,)), axis=axis, bounds=_BOUNDS)
        return z

    window = tuple(index._type.shape[1] for index in bins)
    sliding, binned = Sliding(window, ((0, 0),) * rank, (1,) * rank), side_by_side(x)
    y, taps = pooling.max_pool(binned, kernel=window, sliding=sliding)
    if not return_mask:
        return y
    flat = creation.arange(0, 1, count=math.prod(extents), dtype=dtypes.int32)
    sources = movement.reshape(side_by_side(movement.reshape(flat, shape=extents)), shape=(-1,))
    mask = tap_positions(taps, binned, kernel=window, sliding=sliding)
    return y, indexing.take(sources, mask, axis=0, bounds=_BOUNDS)


def fractional_max_pool2d(
    x: Tensor,
    output_size: Any,
    kernel_size: Any = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """The maxima of `output_size` bins over images: disjoint ones, or windows of `kernel_size`."""
    return fractional_maxima(2, x, output_size, kernel_size, random_u, return_mask)


def fractional_max_pool3d(
    x: Tensor,
    output_size: Any,
    kernel_size: Any = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """The maxima of `output_size` bins over volumes: disjoint ones, or windows of `kernel_size`."""
    return fractional_maxima(3, x, output_size, kernel_size, random_u, return_mask)
