"""Operations that rearrange elements. Those with an `alias` rule are views in dynamic mode."""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.ir import build, views
from sampan.engine.ir.graph import Node, Region
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType, size_of, tensor_type
from sampan.engine.ir.views import Order, View
from sampan.engine.ops import rules
from sampan.engine.ops.creation import zeros_like
from sampan.engine.ops.operation import Operation, Rule, Value, operation

# One entry an axis: a position, which drops the axis, or a (start, stop, step) as in a Python
# slice. A None between them adds an axis.
Index = tuple[int | tuple[int | None, int | None, int | None] | None, ...]


def _viewing(name: str, infer: Rule, alias: Rule) -> Operation:
    def lower(x: Node, **attrs: Any) -> Node:
        shape = infer(tensor_type(x.shape, x.dtype), **attrs).shape
        return build.view(x, alias(views.whole(x.shape), shape, **attrs))

    return Operation(name, infer, lower, alias=alias, widens=False)


def _reshaping(name: str, infer: Rule) -> Operation:
    op = _viewing(name, infer, lambda _, result, **__: views.whole(result))
    op.derive(x=lambda g, x_like: reshape_like(g, x_like))
    return op


def _infer_reshape(x: TensorType, *, shape: Shape) -> TensorType:
    """In `shape`, one -1 takes what is left, and a 0 keeps the extent of a non-empty input.

    Beside a -1, the zeros of an empty input cancel against as many in `shape`.
    """
    wrong = f"a tensor of shape {list(x.shape)} cannot take the shape {list(shape)}"
    keeps = [n == 0 and x.size != 0 for n in shape]
    if shape.count(-1) > 1 or min(shape, default=0) < -1 or any(keeps[x.ndim :]):
        raise ValueError(wrong)
    result = [x.shape[axis] if keeps[axis] else n for axis, n in enumerate(shape)]
    given = size_of(tuple(n for axis, n in enumerate(x.shape) if not any(keeps[axis : axis + 1])))
    taken = math.prod(n for n, kept in zip(shape, keeps, strict=True) if n != -1 and not kept)
    if -1 in shape and shape.count(0) == x.shape.count(0) > 0:
        given, taken = size_of(tuple(filter(None, x.shape))), -math.prod(filter(None, shape))
    if given != UNKNOWN:
        if (taken == 0 or given % taken) if -1 in shape else given != taken:
            raise ValueError(wrong)
        if -1 in shape:
            result[shape.index(-1)] = given // taken
    return x.with_shape(tuple(result))


def _infer_flatten(x: TensorType, *, first: int, last: int) -> TensorType:
    start, stop = rules.axis_index(first, x.ndim), rules.axis_index(last, x.ndim) + 1
    if start >= stop:
        raise ValueError(f"start_axis {first} comes after stop_axis {last}")
    return x.with_shape((*x.shape[:start], size_of(x.shape[start:stop]), *x.shape[stop:]))


def _infer_squeeze(x: TensorType, *, axes: Shape | None) -> TensorType:
    chosen = range(x.ndim) if axes is None else [rules.axis_index(a, x.ndim) for a in axes]
    return x.with_shape(tuple(n for a, n in enumerate(x.shape) if n != 1 or a not in chosen))


def _infer_unsqueeze(x: TensorType, *, axes: Shape) -> TensorType:
    shape = list(x.shape)
    for axis in axes:
        shape.insert(rules.axis_index(axis, len(shape) + 1), 1)
    return x.with_shape(tuple(shape))


reshape = _reshaping("reshape", _infer_reshape)
flatten = _reshaping("flatten", _infer_flatten)
squeeze = _reshaping("squeeze", _infer_squeeze)
unsqueeze = _reshaping("unsqueeze", _infer_unsqueeze)


@operation(lambda x, like: x.with_shape(like.shape), widens=False)
def reshape_like(x: Node, like: Node) -> Node:
    return build.reshape(x, like.shape)


reshape_like.derive(x=lambda g, x_like: reshape_like(g, x_like))


def _permutation(axes: Order, ndim: int) -> Order:
    order = tuple(axis + ndim if axis < 0 else axis for axis in axes)
    if sorted(order) != list(range(ndim)):
        raise ValueError(f"{list(axes)} is not a permutation of {ndim} axes")
    return order


transpose = _viewing(
    "transpose",
    lambda x, *, axes: x.with_shape(tuple(x.shape[a] for a in _permutation(axes, x.ndim))),
    lambda view, result, *, axes: views.permuted(view, _permutation(axes, len(result))),
)
transpose.derive(x=lambda g, axes: transpose(g, axes=views.inverse(_permutation(axes, len(axes)))))


def _infer_slice(x: TensorType, *, index: Index) -> TensorType:
    shape, axis = [], 0
    if len(index) - index.count(None) > x.ndim:
        raise IndexError(f"too many indices for a tensor of {x.ndim} dimensions")
    for entry in index:
        if entry is None:
            shape.append(1)
            continue
        extent = x.shape[axis]
        if isinstance(entry, tuple):
            count = len(range(*slice(*entry).indices(max(extent, 0))))
            shape.append(UNKNOWN if extent == UNKNOWN else count)
        elif extent != UNKNOWN and not -extent <= entry < extent:
            raise IndexError(f"index {entry} is out of range for axis {axis} of size {extent}")
        axis += 1
    return x.with_shape((*shape, *x.shape[axis:]))


def _sliced(view: View, shape: Shape, *, index: Index) -> View:
    strides, offset, axis = [], view.offset, 0
    for entry in index:
        if entry is None:
            strides.append(0)
            continue
        extent, stride = view.shape[axis], view.strides[axis]
        if isinstance(entry, tuple):
            start, _, step = slice(*entry).indices(extent)
            strides.append(stride * step)
        else:
            start = entry % extent
        offset += start * stride
        axis += 1
    return View(shape, (*strides, *view.strides[axis:]), 0 if 0 in shape else offset)


slice_ = _viewing("slice", _infer_slice, _sliced)


def _infer_set_slice(x: TensorType, value: TensorType, *, index: Index) -> TensorType:
    rules.require_broadcast(value.shape, _infer_slice(x, index=index).shape, "a value")
    return rules.same_type(x)


@operation(_infer_set_slice, name="set_value", widens=False)
def set_slice(x: Node, value: Node, *, index: Index) -> Node:
    """`x` with the slice replaced."""
    shape = _infer_slice(tensor_type(x.shape, x.dtype), index=index).shape
    return build.update(x, _sliced(views.whole(x.shape), shape, index=index), value.cast(x.dtype))


slice_.derive(x=lambda g, x_like, index: set_slice(zeros_like(x_like), g, index=index))
set_slice.derive(
    x=lambda g, index: set_slice(g, 0, index=index), value=lambda g, index: slice_(g, index=index)
)


def _infer_expand(x: TensorType, *, shape: Shape) -> TensorType:
    """In `shape`, -1 keeps the input's extent."""
    lead = len(shape) - x.ndim
    if lead < 0 or min(shape[:lead], default=0) < 0 or min(shape, default=0) < -1:
        raise ValueError(f"a tensor of shape {list(x.shape)} cannot expand to {list(shape)}")
    result = tuple(x.shape[axis - lead] if n == -1 else n for axis, n in enumerate(shape))
    rules.require_broadcast(x.shape, result, "a tensor")
    return x.with_shape(result)


@operation(_infer_expand, widens=False)
def expand(x: Node, *, shape: Shape) -> Node:
    return build.broadcast(x, _infer_expand(tensor_type(x.shape, x.dtype), shape=shape).shape)


expand.derive(x=lambda g: g)


def _infer_expand_like(x: TensorType, like: TensorType) -> TensorType:
    rules.require_broadcast(x.shape, like.shape, "a tensor")
    return x.with_shape(like.shape)


@operation(_infer_expand_like, name="expand_as", widens=False)
def expand_like(x: Node, like: Node) -> Node:
    return build.broadcast(x, like.shape)


expand_like.derive(x=lambda g: g)


def _infer_concat(*xs: TensorType, axis: int) -> TensorType:
    first = xs[0]
    if first.ndim == 0:
        raise ValueError("0-d tensors cannot be concatenated")
    axis = rules.axis_index(axis, first.ndim)
    shape = list(first.shape)
    for x in xs[1:]:
        if x.dtype is not first.dtype:
            raise ValueError(f"the dtypes {first.dtype.label} and {x.dtype.label} differ")
        pairs = enumerate(zip(shape, x.shape, strict=False))
        if x.ndim != first.ndim or not all(a == axis or rules.agree(*pair) for a, pair in pairs):
            raise ValueError(
                f"shapes {list(first.shape)} and {list(x.shape)} differ outside axis {axis}"
            )
        shape = list(map(max, shape, x.shape))
    extents = [x.shape[axis] for x in xs]
    shape[axis] = UNKNOWN if UNKNOWN in extents else sum(extents)
    return first.with_shape(tuple(shape))


@operation(_infer_concat, widens=False)
def concat(*xs: Node, axis: int) -> Node:
    axis = rules.axis_index(axis, xs[0].ndim)
    shape = rules.with_extent(xs[0].shape, axis, sum(x.shape[axis] for x in xs))
    result, start = build.empty(shape, xs[0].dtype), 0
    for x in xs:
        region = views.narrowed(views.whole(shape), axis, start, x.shape[axis])
        result, start = build.update(result, region, x), start + x.shape[axis]
    return result


@operation(lambda *xs, axis: tuple(xs[0].with_shape(like.shape) for like in xs[1:]), widens=False)
def split_like(*xs: Node, axis: int) -> tuple[Node, ...]:
    """The first operand, cut along `axis` into pieces shaped like the others."""
    x, axis = xs[0], rules.axis_index(axis, xs[0].ndim)
    pieces, start = [], 0
    for like in xs[1:]:
        region = views.narrowed(views.whole(x.shape), axis, start, like.shape[axis])
        pieces.append(build.view(x, region))
        start += like.shape[axis]
    return tuple(pieces)


def _join_pieces(g: tuple[Value, ...], xs_like: list[Value], axis: int) -> list[Value]:
    pairs = zip(g, xs_like[1:], strict=True)
    joined = concat(*(zeros_like(like) if x is None else x for x, like in pairs), axis=axis)
    return [joined, *[None] * len(g)]


concat.derive(xs=lambda g, xs_like, axis: split_like(g, *xs_like, axis=axis))
split_like.derive(xs=_join_pieces)

Widths = tuple[tuple[int, int], ...]


def _infer_pad(x: TensorType, fill: TensorType, *, widths: Widths) -> TensorType:
    if len(widths) != x.ndim:
        raise ValueError(f"{len(widths)} pairs of widths do not fit {x.ndim} dimensions")
    pairs = list(zip(x.shape, map(sum, widths), strict=True))
    if any(n != UNKNOWN and n + extra < 0 for n, extra in pairs):
        raise ValueError(f"widths {list(widths)} crop more than the shape {list(x.shape)} has")
    return x.with_shape(tuple(n if n == UNKNOWN else n + extra for n, extra in pairs))


@operation(_infer_pad, widens=False)
def pad(x: Node, fill: Node, *, widths: Widths) -> Node:
    """`x` with a constant border, (before, after) for each axis; a negative width crops."""
    return build.pad(x, widths, fill)


pad.derive(x=lambda g, widths: pad(g, 0, widths=tuple((-a, -b) for a, b in widths)))


# How dynamic mode reads and writes a view of a storage. A `start` operand replaces the region's
# offset, so that the slices of a loop share one plan.


@operation(lambda x, start, *, region: x.with_shape(region.view.shape), widens=False)
def read_view(x: Node, start: Node | None, *, region: Region) -> Node:
    return Node("view", (x,) if start is None else (x, start), region.view.shape, x.dtype, region)


@operation(rules.same_type, widens=False)
def write_view(x: Node, value: Node, start: Node | None, *, region: Region) -> Node:
    inputs = (x, build.broadcast(value.cast(x.dtype), region.view.shape))
    return Node("update", inputs if start is None else (*inputs, start), x.shape, x.dtype, region)


read_view.derive(
    x=lambda g, x_like, start, region: write_view(zeros_like(x_like), g, start, region=region)
)
write_view.derive(
    x=lambda g, start, region: write_view(g, 0, start, region=region),
    value=lambda g, start, region: read_view(g, start, region=region),
)


@operation(rules.same_type, widens=False)
def arrange(x: Node, *, order: Order) -> Node:
    """The same values, stored with their axes in another order."""
    return build.arranged(x, order)


@operation(rules.same_type, name="memcpy", widens=False)
def transfer(x: Node, *, source: Any, target: Any, blocks: bool = False) -> Node:
    """The same values on another device. If it `blocks`, a GPU's host would wait for them."""
    return x


transfer.derive(
    x=lambda g, source, target: transfer(g, source=target, target=source, blocks=source.is_host)
)


@operation(rules.same_type, widens=False)
def write_back(target: Node, x: Node) -> Node:
    """How an in-place write reaches the builder of a static program."""
    return x
