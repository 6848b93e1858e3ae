"""Operations that combine elements along axes. `axes=None` means all of them."""

from __future__ import annotations

from collections.abc import Callable

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import Shape, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.elementwise import cast, equal, isnan, logical_or, where
from sampan.engine.ops.movement import expand_like, slice_, unsqueeze
from sampan.engine.ops.operation import Operation, Value, operation

Axes = Shape | None


def reduced_shape(shape: Shape, axes: Axes, keepdim: bool) -> Shape:
    """The shape that is left when `axes` are reduced."""
    chosen = rules.axis_indices(axes, len(shape))
    return tuple(1 if a in chosen else n for a, n in enumerate(shape) if keepdim or a not in chosen)


def _require_elements(x: TensorType, axes: Axes) -> None:
    if any(x.shape[axis] == 0 for axis in rules.axis_indices(axes, x.ndim)):
        raise ValueError(f"a tensor of shape {list(x.shape)} has no elements along a reduced axis")


def _reduction(
    name: str,
    compute: Callable[[Node, Shape], Node],
    dtype: DType | None = None,
    needs_elements: bool = False,
) -> Operation:
    def infer(x: TensorType, *, axes: Axes, keepdim: bool) -> TensorType:
        if needs_elements:
            rules.require_kind(x, "buif", "the input")
            _require_elements(x, axes)
        return tensor_type(reduced_shape(x.shape, axes, keepdim), dtype or x.dtype)

    def lower(x: Node, *, axes: Axes, keepdim: bool) -> Node:
        chosen = rules.axis_indices(axes, x.ndim)
        result = compute(x, chosen)
        return result if keepdim else build.drop_axes(result, chosen)

    return Operation(name, infer, lower)


def _plain(kind: str) -> Callable[[Node, Shape], Node]:
    # As numbers, truth values can be added, and compared by generated code.
    return lambda x, axes: build.reduce(
        kind, x.cast(dtypes.int64) if x.dtype is dtypes.bool_ else x, axes
    )


def _truth(kind: str) -> Callable[[Node, Shape], Node]:
    def compute(x: Node, axes: Shape) -> Node:
        return build.reduce(kind, x.cast(dtypes.bool_).cast(dtypes.uint8), axes)

    return compute


def average(x: Node, axes: Shape) -> Node:
    """The mean along `axes`, each of which keeps one element."""
    x = x if x.dtype.kind in "fc" else x.cast(dtypes.float64)
    return build.reduce("add", x, axes) / build.count([x.shape[a] for a in axes], x.dtype)


def _restored(x: Value, ndim: int, axes: Axes, keepdim: bool) -> Value:
    """A reduction's result, or its gradient, with the reduced axes put back."""
    return x if keepdim or not ndim else unsqueeze(x, axes=rules.axis_indices(axes, ndim))


def _spread(g: Value, x_like: Value, axes: Axes, keepdim: bool) -> Value:
    return expand_like(_restored(g, x_like.ndim, axes, keepdim), x_like)


def _share_among_extremes(g: Value, x: Value, out: Value, axes: Axes, keepdim: bool) -> Value:
    hits = logical_or(equal(x, _restored(out, x.ndim, axes, keepdim)), isnan(x))
    ties = sum_(cast(hits, dtype=g.dtype), axes=axes, keepdim=True)
    return where(hits, _restored(g, x.ndim, axes, keepdim) / ties, 0)


def _product_of_the_others(g: Value, x: Value, axes: Axes, keepdim: bool) -> Value:
    # Dividing the product by x would fail at zeros.
    zero = equal(x, 0)
    safe = where(zero, 1, x)
    zeros = sum_(cast(zero, dtype=dtypes.int64), axes=axes, keepdim=True)
    of_zeros = prod(where(zero, x, 1), axes=axes, keepdim=True)
    other_zeros = sum_(where(zero, x, 0), axes=axes, keepdim=True) - x
    at_zero = where(equal(zeros, 1), 1, where(equal(zeros, 2), other_zeros, 0))
    others = prod(safe, axes=axes, keepdim=True) * where(zero, at_zero, of_zeros / safe)
    return _restored(g, x.ndim, axes, keepdim) * others


sum_ = _reduction("sum", _plain("add"))
sum_.derive(x=_spread)
mean = _reduction("mean", average)
prod = _reduction("prod", _plain("mul"))
prod.derive(x=_product_of_the_others)
max_ = _reduction("max", _plain("max"), needs_elements=True)
max_.derive(x=_share_among_extremes)
min_ = _reduction("min", _plain("min"), needs_elements=True)
min_.derive(x=_share_among_extremes)
any_ = _reduction("any", _truth("max"), dtypes.bool_)
all_ = _reduction("all", _truth("min"), dtypes.bool_)


@operation(rules.same_type)
def divide_by_count(x: Node, like: Node, *, axes: Axes) -> Node:
    """`x` over the number of elements that `like` has along `axes`, which may be unknown."""
    return x / build.count([like.shape[a] for a in rules.axis_indices(axes, like.ndim)], x.dtype)


mean.derive(
    x=lambda g, x_like, axes, keepdim: _spread(
        divide_by_count(g, x_like, axes=axes), x_like, axes, keepdim
    )
)
divide_by_count.derive(x=lambda g, like_like, axes: divide_by_count(g, like_like, axes=axes))


@operation(lambda like, *, axes, dtype: tensor_type((), dtype))
def count(like: Node, *, axes: Axes, dtype: DType) -> Node:
    """How many elements `like` has along `axes`."""
    extents = [like.shape[a] for a in rules.axis_indices(axes, like.ndim)]
    return build.count(extents, dtypes.int64)


@operation(lambda x, like: tensor_type(like.shape, like.dtype))
def sum_like(x: Node, like: Node) -> Node:
    """Undo broadcasting and promotion: `x` summed and cast to the type of `like`."""
    lead = x.ndim - like.ndim
    axes = (*range(lead), *(lead + a for a, n in enumerate(like.shape) if n == 1))
    return build.reshape(build.reduce("add", x, axes), like.shape)


sum_like.derive(x=lambda g, x_like: expand_like(g, x_like))


def first_position(x: Node, extreme: Node, axis: int) -> Node:
    """Where along `axis` the value `extreme`, or a NaN, first stands."""
    position = build.coordinate(x.shape, axis)
    found = build.select(x.eq(extreme) | x.ne(x), position, dtypes.highest(dtypes.int64))
    return build.reduce("min", found, (axis,))


def _arg_reduction(name: str, kind: str) -> Operation:
    def infer(x: TensorType, *, axis: int, keepdim: bool, dtype: DType) -> TensorType:
        rules.require_kind(x, "buif", "the input")
        _require_elements(x, (axis,))
        return tensor_type(reduced_shape(x.shape, (axis,), keepdim), dtype)

    def lower(x: Node, *, axis: int, keepdim: bool, dtype: DType) -> Node:
        shape = reduced_shape(x.shape, (axis,), keepdim)
        x = build.reshape(x, x.shape or (1,))
        axis = rules.axis_index(axis, x.ndim)
        extreme = _plain(kind)(x, (axis,))
        return build.reshape(first_position(x.cast(extreme.dtype), extreme, axis), shape)

    return Operation(name, infer, lower)


argmax = _arg_reduction("argmax", "max")
argmin = _arg_reduction("argmin", "min")


def _infer_scan(x: TensorType, *, axis: int) -> TensorType:
    rules.require_kind(x, "uifc", "the input")
    rules.axis_index(axis, x.ndim)
    return rules.same_type(x)


def _scan(name: str, kind: str) -> Operation:
    def lower(x: Node, *, axis: int) -> Node:
        return build.scan(kind, x, rules.axis_index(axis, x.ndim)) if x.ndim else x

    return Operation(name, _infer_scan, lower)


def _sums_from_the_end(g: Value, axis: int) -> Value:
    if not g.ndim:
        return g
    backwards = ((None, None, None),) * (axis % g.ndim) + ((None, None, -1),)
    return slice_(cumsum(slice_(g, index=backwards), axis=axis), index=backwards)


def _cumprod_gradient(g: Value, x: Value, out: Value, axis: int) -> Value:
    # Past the first zero nothing has any effect; at it, leave it out rather than divide by it.
    zero = equal(x, 0)
    zeros = cumsum(cast(zero, dtype=dtypes.int64), axis=axis)
    first = where(zero, equal(zeros, 1), False)
    before = _sums_from_the_end(g * out, axis) / where(zero, 1, x)
    at_first = _sums_from_the_end(g * cumprod(where(first, 1, x), axis=axis), axis)
    return where(first, at_first, before)


cumsum = _scan("cumsum", "add")
cumsum.derive(x=_sums_from_the_end)
cumprod = _scan("cumprod", "mul")
cumprod.derive(x=_cumprod_gradient)
