"""Norms and distances. All have a gradient of zero, not NaN, at a zero vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import elementwise, movement, rules
from sampan.engine.ops.elementwise import where
from sampan.tensor.arguments import AxesLike, as_axes, as_ints
from sampan.tensor.decomposition import inverse, svdvals
from sampan.tensor.gathering import select
from sampan.tensor.manipulation import known_extent, moveaxis
from sampan.tensor.ops import as_float
from sampan.tensor.postponing import postponable
from sampan.tensor.reduction import converted, max, min, sum
from sampan.tensor.stat import narrowed_like, safe_sqrt
from sampan.tensor.variants import aliased, deliver, in_place, with_out

__all__ = [
    "cdist", "cond", "dist", "matrix_norm", "norm", "pdist", "renorm", "renorm_", "vector_norm",
]  # fmt: skip


def _power(x: Tensor, p: float) -> Tensor:
    """x**p for x >= 0, with a gradient of zero at zero."""
    zero = x == 0
    return where(zero, 0.0 if p > 0 else math.inf, where(zero, 1, x) ** float(p))


@as_operator("pnorm")
@with_out
def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: AxesLike = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: Any = None,
) -> Tensor:
    """The p-norm of the elements along some axes, or of all; p=0 counts those that are not zero."""
    if isinstance(p, str):
        raise ValueError(f"vector_norm: p must be a number, not {p!r}")
    x = converted(x, dtype)
    wide = elementwise.widen(as_float(x))
    if p == 2:
        squares = elementwise.square(abs(wide) if x.dtype.is_complex else wide)
        return narrowed_like(safe_sqrt(sum(squares, axis, None, keepdim)), x)
    sizes = abs(wide)
    if math.isinf(p):
        result = (max if p > 0 else min)(sizes, axis, keepdim)
    elif p in (0, 1):
        result = sum(sizes if p else elementwise.sign(sizes), axis, None, keepdim)
    else:
        result = _power(sum(_power(sizes, p), axis, None, keepdim), 1 / p)
    return narrowed_like(result, x)


@as_operator("pnorm")
@aliased
def matrix_norm(
    x: Tensor,
    p: float | str = "fro",
    axis: Sequence[int] = [-2, -1],
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """A norm of the matrices in two axes: "fro", "nuc", or induced by p = ±1, ±2 or ±inf."""
    given = as_ints(axis)
    axes = rules.axis_indices(given, x.ndim)
    if len(axes) != 2:
        raise ValueError(f"matrix_norm: expected two axes, but got {list(given)}")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if p not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"matrix_norm: p must be fro, nuc, ±1, ±2 or ±inf, not {p!r}")
    matrices = moveaxis(x, given, (-2, -1))
    if isinstance(p, str):
        result = sum(svdvals(matrices), -1)
    else:
        sizes = svdvals(matrices) if abs(p) == 2 else sum(abs(matrices), -2 if abs(p) == 1 else -1)
        result = (max if p > 0 else min)(sizes, -1)
    return movement.unsqueeze(result, axes=axes) if keepdim else result


@aliased
def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: AxesLike = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """A matrix norm along two axes, or else a vector norm; by default the 2-norm of either."""
    x, axes = converted(x, dtype), as_axes(axis)
    p = 2 if p is None else p
    if p == "fro":
        result = vector_norm(x, 2, axes, keepdim)
    elif isinstance(p, str) or (axes is not None and len(axes) == 2):
        result = matrix_norm(x, p, axes or range(x.ndim), keepdim)
    else:
        result = vector_norm(x, p, axes, keepdim)
    return deliver(result, out)


def cond(x: Tensor, p: float | str | None = None, name: str | None = None) -> Tensor:
    """The condition number of each matrix in a matrix norm, by default the spectral one."""
    if p is None or p in (2, -2):
        s = svdvals(x)
        return min(s, -1) / max(s, -1) if p == -2 else max(s, -1) / min(s, -1)
    return matrix_norm(x, p) * matrix_norm(inverse(x), p)


@as_operator("dist")
def dist(x: Tensor, y: Tensor, p: float = 2, name: str | None = None) -> Tensor:
    """The p-norm of x - y."""
    return vector_norm(as_float(x) - as_float(y), p)


def cdist(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: str | None = None,
) -> Tensor:
    """The distance from each row of `x` to each row of `y`, always from their differences."""
    if p < 0 or x.ndim < 2 or y.ndim < 2 or not rules.agree(x.shape[-1], y.shape[-1]):
        raise ValueError(f"cdist: no {p}-norm compares shapes {list(x.shape)} and {list(y.shape)}")
    x, y = as_float(x), as_float(y)
    return vector_norm(movement.unsqueeze(x, axes=(-2,)) - movement.unsqueeze(y, axes=(-3,)), p, -1)


@postponable
def pdist(x: Tensor, p: float = 2.0, name: str | None = None) -> Tensor:
    """The distance of each row of a matrix from each later one."""
    if x.ndim != 2:
        raise AssertionError(f"pdist: expected a matrix, but got shape {list(x.shape)}")
    earlier, later = np.triu_indices(known_extent(x, 0), 1)
    x = as_float(x)
    return vector_norm(select(x, earlier) - select(x, later), p, -1)


@as_operator("renorm")
def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """`x` with each slice along an axis scaled down to a p-norm of at most `max_norm`."""
    others = [a for a in range(x.ndim) if a != rules.axis_index(axis, x.ndim)]
    norms = vector_norm(x, p, others, keepdim=True) if others else abs(x)
    large = norms > max_norm
    return x * where(large, max_norm / where(large, norms, 1), 1)


renorm_ = in_place(renorm)
