"""Sampling images at positions that are themselves computed."""

from __future__ import annotations

import functools
import itertools
import math
import operator

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import rules
from sampan.engine.ops.creation import arange
from sampan.engine.ops.elementwise import cast, clip, floor, round_, where, widen
from sampan.engine.ops.indexing import Bounds, take_along
from sampan.engine.ops.movement import flatten, reshape, slice_, unsqueeze
from sampan.tensor.arguments import ShapeLike, as_ints
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased

__all__ = ["affine_grid", "grid_sample"]

_ALL = (None, None, None)
_BOUNDS = Bounds("grid_sample", wraps=False)


@postponable
def affine_grid(
    theta: Tensor, out_shape: ShapeLike, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """For each output position in [-1, 1], its image under an [N, 2, 3] or [N, 3, 4] map."""
    extents = as_ints(out_shape, "out_shape")[2:]
    rank = len(extents)
    if rank not in (2, 3) or list(theta.shape[1:]) != [rank, rank + 1]:
        raise ValueError(
            f"affine_grid: a map of shape {list(theta.shape)} does not fit extents {list(extents)}"
        )
    grid, *columns = (
        slice_(theta, index=(_ALL, *(None,) * rank, _ALL, i)) for i in reversed(range(rank + 1))
    )
    for axis, (n, column) in enumerate(zip(extents, columns, strict=True)):
        step = 2 / (max(n - 1, 1) if align_corners else n)
        line = arange(-1.0 if align_corners else step / 2 - 1, step, count=n, dtype=theta.dtype)
        grid = grid + reshape(line, shape=(n, *(1,) * (rank - axis))) * column
    return grid


def _in_pixels(unit: Tensor, n: int, padding_mode: str, align_corners: bool) -> Tensor:
    low, span = (0.0, n - 1) if align_corners else (-0.5, n)
    offset = (unit + 1) * (span / 2)
    if padding_mode == "reflection" and span:
        offset = span - abs(offset % (2 * span) - span)
    return offset + low if padding_mode == "zeros" else clip(offset + low, 0, n - 1)


def _neighbours(position: Tensor, mode: str) -> list[tuple[Tensor, Tensor | float]]:
    if mode == "nearest":
        return [(round_(position), 1.0)]
    below = floor(position).detach()
    share = position - below
    return [(below, 1 - share), (below + 1, share)]


@as_operator("grid_sampler")
@aliased
def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """`x` read at the (x, y) or (x, y, z) positions of `grid`, on which it spans [-1, 1]."""
    if mode not in ("bilinear", "nearest"):
        raise ValueError(f"grid_sample: mode must be 'bilinear' or 'nearest', not {mode!r}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"grid_sample: {padding_mode!r} is not a padding_mode")
    rank = x.ndim - 2
    fits = rank in (2, 3) and grid.ndim == x.ndim and rules.agree(grid.shape[-1], rank)
    if not fits or not rules.agree(x.shape[0], grid.shape[0]):
        raise ValueError(
            f"grid_sample: a grid of shape {list(grid.shape)} does not fit {list(x.shape)}"
        )
    # The pixels along one last axis, and before it room for the other axes of the grid.
    pixels = unsqueeze(flatten(widen(x), first=2, last=-1), axes=(2,) * (rank - 1))
    taps = []
    for axis, n in enumerate(known(x.shape[2:])):
        unit = slice_(widen(grid), index=(_ALL, None, *(_ALL,) * rank, rank - 1 - axis))
        stride, along_axis = math.prod(x.shape[3 + axis :]), []
        for place, weight in _neighbours(_in_pixels(unit, n, padding_mode, align_corners), mode):
            inside = (place >= 0) & (place <= n - 1)
            offset = cast(where(inside, place, 0), dtype=dtypes.int64) * stride
            along_axis.append((offset, weight, inside))
        taps.append(along_axis)
    terms = []
    for corner in itertools.product(*taps):
        offsets, weights, insides = zip(*corner, strict=True)
        values = take_along(pixels, sum(offsets[1:], offsets[0]), axis=-1, bounds=_BOUNDS)
        inside = functools.reduce(operator.and_, insides)
        terms.append(where(inside, values * functools.reduce(operator.mul, weights), 0))
    total = functools.reduce(operator.add, terms)
    return total if total.dtype is x.dtype else cast(total, dtype=x.dtype)
