"""Means, spreads, quantiles and counts."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir import dtypes
from sampan.engine.ops import creation, elementwise, movement, reduction, rules
from sampan.engine.ops.elementwise import isnan, where
from sampan.tensor.arguments import AxesLike, as_axes
from sampan.tensor.gathering import index_add
from sampan.tensor.joining import stack
from sampan.tensor.manipulation import moveaxis
from sampan.tensor.ops import as_float
from sampan.tensor.postponing import postponable
from sampan.tensor.reduction import converted, count_nonzero
from sampan.tensor.search import argsort, chosen
from sampan.tensor.variants import Function, aliased, also_from_siblings, with_out

__all__ = [
    "bincount", "histogram", "histogram_bin_edges", "histogramdd", "mean", "median", "nanmedian",
    "nanquantile", "quantile", "std", "var",
]  # fmt: skip
__getattr__ = also_from_siblings(__name__)


@with_out
def mean(
    x: Tensor,
    axis: AxesLike = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: Any = None,
) -> Tensor:
    """The mean along some axes, or of all elements."""
    return reduction.mean(converted(x, dtype), axes=as_axes(axis), keepdim=bool(keepdim))


def _variance(x: Tensor, axis: AxesLike, keepdim: bool, correction: float) -> Tensor:
    """In at least float32."""
    axes, x = as_axes(axis), elementwise.widen(as_float(x))
    deviations = x - reduction.mean(x, axes=axes, keepdim=True)
    squares = elementwise.square(abs(deviations) if x.dtype.is_complex else deviations)
    freedom = elementwise.maximum(
        reduction.count(x, axes=axes, dtype=squares.dtype) - correction, 0
    )
    return reduction.sum_(squares, axes=axes, keepdim=bool(keepdim)) / freedom


def safe_sqrt(x: Tensor) -> Tensor:
    """The square root, with a gradient of zero at zero."""
    zero = x == 0
    return where(zero, 0, elementwise.sqrt(where(zero, 1, x)))


def narrowed_like(result: Tensor, x: Tensor) -> Tensor:
    """A result that was computed in float32, in the half precision of `x` if it has that."""
    return converted(result, x.dtype) if x.dtype.is_half else result


@with_out
def var(
    x: Tensor,
    axis: AxesLike = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
) -> Tensor:
    """The variance, over `correction` fewer than the number of elements."""
    if unbiased is not None and correction != 1:
        raise ValueError("var: give unbiased or correction, but not both")
    correction = correction if unbiased is None else int(unbiased)
    return narrowed_like(_variance(x, axis, keepdim, correction), x)


@aliased
def std(
    x: Tensor,
    axis: AxesLike = None,
    unbiased: bool = True,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The standard deviation."""
    return narrowed_like(safe_sqrt(_variance(x, axis, keepdim, int(unbiased))), x)


class _Samples:
    """A tensor with the axes to summarize merged into its last."""

    def __init__(self, x: Tensor, axis: AxesLike, keepdim: bool, skip_nan: bool) -> None:
        axes = rules.axis_indices(as_axes(axis), x.ndim)
        self.kept = axes if keepdim else ()
        moved = moveaxis(x, axes, range(-len(axes), 0))
        self.values = movement.flatten(moved, first=-len(axes), last=-1)
        if self.values.shape[-1] == 0:  # the middle of nothing is NaN
            self.values = reduction.mean(as_float(self.values), axes=(-1,), keepdim=True)
        # NaN sorts last, so the rank of the last number says how many there are.
        self.top = elementwise.maximum(count_nonzero(~isnan(self.values), -1, True) - 1, 0)
        self.spoilt = None
        if x.dtype.is_float and not skip_nan:
            self.spoilt = reduction.any_(isnan(self.values), axes=(-1,), keepdim=True)
        self.order = argsort(self.values)

    def at(self, rank: Tensor) -> tuple[Tensor, Tensor]:
        """The element of a rank and its position; the first NaN, if one counts."""
        if self.spoilt is not None:
            last = reduction.count(self.values, axes=(-1,), dtype=dtypes.int64) - 1
            rank = where(self.spoilt, elementwise.minimum(self.top + 1, last), rank)
        positions = chosen(self.order, converted(rank, dtypes.int64), -1).values
        return chosen(self.values, positions, -1)

    def shaped(self, result: Tensor) -> Tensor:
        """A result with one element along the last axis, in the shape asked for."""
        return movement.unsqueeze(movement.squeeze(result, axes=(-1,)), axes=self.kept)

    def quantile(self, q: float, interpolation: str) -> Tensor:
        """The value that a share `q` of the elements is below."""
        rank = converted(self.top, dtypes.float64) * q
        below, above = elementwise.floor(rank), elementwise.ceil(rank)
        ranks = {"lower": below, "higher": above, "nearest": elementwise.round_(rank)}
        if interpolation in ranks:
            return self.shaped(self.at(converted(ranks[interpolation], dtypes.int64))[0])
        if interpolation not in ("linear", "midpoint"):
            raise ValueError(f"quantile: {interpolation!r} is not a kind of interpolation")
        low, high = (as_float(self.at(converted(r, dtypes.int64))[0]) for r in (below, above))
        weight = converted(rank - below, low.dtype) if interpolation == "linear" else 0.5
        return self.shaped(where(below == above, low, low * (1 - weight) + high * weight))


def _median(x: Tensor, axis: AxesLike, keepdim: bool, mode: str, skip_nan: bool) -> Any:
    if mode not in ("avg", "min"):
        raise ValueError(f"median: mode must be avg or min, not {mode!r}")
    samples = _Samples(x, axis, keepdim, skip_nan)
    if mode == "avg":
        return samples.quantile(0.5, "midpoint")
    values, positions = map(samples.shaped, samples.at(samples.top // 2))
    return (values, positions) if isinstance(axis, int) else values


def _lower_if_aliased(function: Function) -> Function:
    """Under PyTorch's keywords the median is the lower of two, as it is there."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) < 4 and ("input" in kwargs or "dim" in kwargs):
            kwargs.setdefault("mode", "min")
        return function(*args, **kwargs)

    return cast(Function, call)


@_lower_if_aliased
@with_out
def median(
    x: Tensor,
    axis: int | None = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
) -> Any:
    """The middle value. Of two, "avg" gives the mean and "min" the lower, with its position."""
    return _median(x, axis, keepdim, mode, skip_nan=False)


@aliased
def nanmedian(
    x: Tensor,
    axis: AxesLike = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
) -> Any:
    """The median of the elements that are not NaN."""
    return _median(x, axis, keepdim, mode, skip_nan=True)


def _quantiles(samples: _Samples, q: Any, interpolation: str) -> Tensor:
    shares = np.asarray(host_array(q) if isinstance(q, Tensor) else q, "float64")
    if shares.ndim > 1 or not shares.size or not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"quantile: q must be one or more numbers in [0, 1], but is {shares}")
    results = [samples.quantile(share, interpolation) for share in shares.ravel().tolist()]
    return stack(results) if results[1:] else results[0]


@with_out
def quantile(
    x: Tensor,
    q: Any,
    axis: AxesLike = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    name: str | None = None,
) -> Tensor:
    """The value that a share `q` of the elements is below; several shares add a first axis."""
    return _quantiles(_Samples(x, axis, keepdim, skip_nan=False), q, interpolation)


@aliased
def nanquantile(
    x: Tensor, q: Any, axis: AxesLike = None, keepdim: bool = False, interpolation: str = "linear"
) -> Tensor:
    """The quantiles of the elements that are not NaN."""
    return _quantiles(_Samples(x, axis, keepdim, skip_nan=True), q, interpolation)


@aliased
def bincount(
    x: Tensor, weights: Tensor | None = None, minlength: int = 0, name: str | None = None
) -> Tensor:
    """How often each non-negative integer occurs, or the sum of its weights."""
    rules.require_kind(x._type, "ui", "bincount: the input")
    values = host_array(x)
    if x.ndim != 1 or values.min(initial=0) < 0 or minlength < 0:
        raise ValueError(
            f"bincount: expected a vector and minlength of 0 or more, but got {values}"
        )
    length = max(int(values.max()) + 1 if values.size else 0, int(minlength))
    if weights is None:
        return upload_beside(x, np.bincount(values, minlength=length))
    zeros = creation.full(0, shape=(length,), dtype=dtypes.float64)  # one bin may take millions
    totals = index_add(zeros, x, 0, converted(weights, dtypes.float64))
    return converted(totals, dtypes.float32) if weights.dtype is dtypes.float32 else totals


def _histogram(x: Tensor, bins: int, low: float, high: float, **options: Any) -> Any:
    limits = None if low == high == 0 else (low, high)
    return np.histogram(host_array(elementwise.widen(x)), bins, limits, **options)


@postponable
def histogram(
    input: Tensor,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: Tensor | None = None,
    density: bool = False,
    name: str | None = None,
) -> Tensor:
    """Counts in equal bins from `min` to `max`, or over the data's range if both are 0."""
    weights = None if weight is None else host_array(elementwise.widen(weight))
    counts = _histogram(input, bins, min, max, weights=weights, density=density)[0]
    return upload_beside(
        input, counts, dtypes.float32 if density or weight is not None else dtypes.int64
    )


@postponable
def histogram_bin_edges(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, name: str | None = None
) -> Tensor:
    """The edges of the bins of `histogram`."""
    return upload_beside(input, _histogram(input, bins, min, max)[1], dtypes.float32)


@postponable
def histogramdd(
    x: Tensor,
    bins: Any = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """Counts of the points along the last axis in a grid, and that grid's edges for each axis.

    `bins` has numbers of bins or tensors of edges; `ranges` has two limits for each axis.
    """
    depth = x.shape[-1] if x.ndim > 1 else 0
    if not depth or (ranges is not None and len(ranges) != 2 * depth):
        raise AssertionError(f"histogramdd: points of shape {list(x.shape)} do not fit {ranges}")
    if weights is not None and weights.shape != x.shape[:-1]:
        raise AssertionError(f"histogramdd: {weights._type} are no weights for {x._type}")
    if not isinstance(bins, int):
        bins = [host_array(each) if isinstance(each, Tensor) else each for each in bins]
    counts, edges = np.histogramdd(
        host_array(x).reshape(-1, depth),
        bins,
        None if ranges is None else np.reshape(ranges, (depth, 2)).tolist(),
        density,
        None if weights is None else host_array(weights).ravel(),
    )
    dtype = x.dtype if x.dtype.is_float else dtypes.float32
    return upload_beside(x, counts, dtype), [upload_beside(x, each, dtype) for each in edges]
