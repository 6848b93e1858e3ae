"""Sums, products and extremes along axes, in total or running."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import elementwise, movement, rearrangement, reduction, rules
from sampan.engine.ops.elementwise import cast, isnan, where
from sampan.engine.ops.operation import Operation
from sampan.tensor.arguments import AxesLike, as_axes, as_int
from sampan.tensor.manipulation import along, known_extent, or_flattened
from sampan.tensor.math import logaddexp
from sampan.tensor.misuse import clarified
from sampan.tensor.ops import as_float
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased, deliver, in_place_if, with_out

__all__ = [
    "all", "amax", "amin", "any", "count_nonzero", "cumprod", "cumprod_", "cumsum", "cumsum_",
    "cumulative_trapezoid", "diff", "logcumsumexp", "logsumexp", "max", "min", "nanmean", "nansum",
    "prod", "reduce_as", "softmax", "sum", "trace", "trapezoid",
]  # fmt: skip

_COUNTED = (dtypes.bool_, dtypes.int32)  # their sums are int64


def converted(x: Tensor, dtype: Any) -> Tensor:
    """`x` in `dtype`, if one is given; not a copy unless it must be."""
    if dtype is None or (dtype := dtypes.as_dtype(dtype)) is x.dtype:
        return x
    return cast(x, dtype=dtype)


def _reducer(op: Operation, label: str, doc: str) -> Callable[..., Tensor]:
    def function(
        x: Tensor, axis: AxesLike = None, keepdim: bool = False, name: str | None = None
    ) -> Tensor:
        return op(x, axes=as_axes(axis), keepdim=bool(keepdim))

    function.__name__ = function.__qualname__ = label
    function.__doc__ = doc
    return function


# With `dim`, PyTorch's max and min also return indices, so these two refuse its keywords.
max = _reducer(reduction.max_, "max", "The largest element along some axes, or of all.")
min = _reducer(reduction.min_, "min", "The smallest element along some axes, or of all.")
amax = with_out(_reducer(reduction.max_, "amax", "The same as `max`."))
amin = with_out(_reducer(reduction.min_, "amin", "The same as `min`."))
all = with_out(_reducer(reduction.all_, "all", "Whether all elements along some axes are true."))
any = with_out(_reducer(reduction.any_, "any", "Whether any element along some axes is true."))


@with_out
def sum(
    x: Tensor,
    axis: AxesLike = None,
    dtype: Any = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The sum along some axes, or of all elements; bool and int32 add up in int64."""
    if type(dtype) is bool:  # PyTorch's order of arguments
        dtype, keepdim = keepdim or None, dtype
    if dtype is not None or x.dtype in _COUNTED:
        x = converted(x, dtypes.int64 if dtype is None else dtype)
    return reduction.sum_(x, axes=None if axis is None else as_axes(axis), keepdim=bool(keepdim))


@aliased
def prod(
    x: Tensor,
    axis: AxesLike = None,
    keepdim: bool = False,
    dtype: Any = None,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The product along some axes, or of all elements."""
    result = reduction.prod(converted(x, dtype), axes=as_axes(axis), keepdim=bool(keepdim))
    return deliver(result, out)


def nansum(
    x: Tensor,
    axis: AxesLike = None,
    dtype: Any = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The sum of the elements that are not NaN."""
    return sum(where(isnan(x), False, x), axis, dtype, keepdim)


@clarified
def nanmean(
    x: Tensor, axis: AxesLike = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The mean of the elements that are not NaN."""
    wide = elementwise.widen(as_float(x))
    result = nansum(wide, axis, None, keepdim) / sum(~isnan(x), axis, wide.dtype, keepdim)
    return converted(result, x.dtype if x.dtype.is_half else None)


@aliased
def count_nonzero(
    x: Tensor, axis: AxesLike = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """How many elements are not zero."""
    return sum(x != 0, axis, None, keepdim)


@with_out
def logsumexp(
    x: Tensor, axis: AxesLike = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    axes, wide = as_axes(axis), elementwise.widen(as_float(x))
    shift: Any = 0.0
    if x._type.size:
        top = reduction.max_(rearrangement.stop_gradient(wide), axes=axes, keepdim=True)
        shift = where(elementwise.isfinite(top), top, 0)
    total = reduction.sum_(elementwise.exp(wide - shift), axes=axes, keepdim=True)
    result = converted(elementwise.log(total) + shift, x.dtype if x.dtype.is_half else None)
    return result if keepdim else movement.squeeze(result, axes=axes)


@with_out
def softmax(input: Tensor, dim: int | None = None, dtype: Any = None) -> Tensor:
    """Exponentials that sum to 1 along an axis: by default 0 of one or three axes, and else 1."""
    from sampan.nn import functional

    return functional.softmax(
        input, int(input.ndim not in (0, 1, 3)) if dim is None else dim, dtype
    )


@postponable
def reduce_as(x: Tensor, target: Tensor, name: str | None = None) -> Tensor:
    """`x` summed to the shape of `target`, which must broadcast to it."""
    rules.require_broadcast(target._type.shape, x._type.shape, "reduce_as: a target")
    lead = x.ndim - target.ndim
    axes = (*range(lead), *(lead + a for a, n in enumerate(known(target.shape)) if n == 1))
    return movement.reshape_like(sum(x, axes) if axes else x, target)


@aliased
def trace(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """The sum of a diagonal."""
    return sum(rearrangement.diagonal(x, offset=offset, axes=(axis1, axis2)), -1, x.dtype)


@with_out
def cumsum(
    x: Tensor, axis: int | None = None, dtype: Any = None, name: str | None = None
) -> Tensor:
    """The running sum along an axis, or of the flattened tensor; integers add up in int64."""
    if dtype is None and x.dtype.kind in "bui":
        dtype = dtypes.int64
    x, axis = or_flattened(converted(x, dtype), axis)
    return reduction.cumsum(x, axis=axis)


@with_out
def cumprod(
    x: Tensor, dim: int | None = None, *, dtype: Any = None, name: str | None = None
) -> Tensor:
    """The running product along an axis, or of the flattened tensor."""
    x, axis = or_flattened(converted(x, dtype), dim)
    return reduction.cumprod(x, axis=axis)


@postponable
def logcumsumexp(
    x: Tensor, axis: int | None = None, dtype: Any = None, name: str | None = None
) -> Tensor:
    """log(cumsum(exp(x))), without overflow or underflow."""
    x, axis = or_flattened(as_float(converted(x, dtype)), axis)
    result = elementwise.assign(x)
    extent = known_extent(x, axis) if x.ndim else 1
    for doubling in range(math.ceil(math.log2(extent or 1))):
        reach = 1 << doubling
        merged = logaddexp(along(result, axis, reach, None), along(result, axis, 0, -reach))
        result = movement.concat(along(result, axis, 0, reach), merged, axis=axis)
    return result


@with_out
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The differences of neighbours along an axis, taken `n` times."""
    if n < 1:
        raise ValueError(f"diff: n must be positive, but is {n}")
    axis = as_int(axis)
    if prepend is not None or append is not None:
        x = movement.concat(*(z for z in (prepend, x, append) if z is not None), axis=axis)
    for _ in range(n):
        x = along(x, axis, 1, None) - along(x, axis, 0, -1)
    return x


def _trapezoids(y: Tensor, x: Tensor | None, dx: Any, axis: int) -> Tensor:
    if x is not None and dx is not None:
        raise ValueError("trapezoid: give x or dx, but not both")
    y, x = as_float(y), None if x is None else as_float(x)
    if x is not None and x.ndim == 1:
        trailing = y.ndim - 1 - rules.axis_index(axis, y.ndim)
        dx = movement.reshape(diff(x), shape=(-1, *(1,) * trailing))
    elif x is not None:
        dx = diff(x, axis=axis)
    return (along(y, axis, 1, None) + along(y, axis, 0, -1)) * (0.5 if dx is None else dx * 0.5)


def trapezoid(
    y: Tensor,
    x: Tensor | None = None,
    dx: float | None = None,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """The integral of samples `y`, taken at the points `x` or `dx` apart."""
    return sum(_trapezoids(y, x, dx, axis), axis)


def cumulative_trapezoid(
    y: Tensor,
    x: Tensor | None = None,
    dx: float | None = None,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """The running integral of samples `y`, taken at the points `x` or `dx` apart."""
    return cumsum(_trapezoids(y, x, dx, axis), axis)


def _keeps_shape(x: Tensor, axis: Any = None, *_: Any, dim: Any = None, **__: Any) -> bool:
    return x.ndim == 1 or axis is not None or dim is not None


@functools.partial(in_place_if, _keeps_shape)
def cumprod_(
    x: Tensor, dim: int | None = None, dtype: Any = None, name: str | None = None
) -> Tensor:
    return cumprod(x, dim, dtype=dtype)


cumsum_ = in_place_if(_keeps_shape, cumsum)
