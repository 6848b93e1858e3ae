"""The vocabulary in which operations are lowered: one function for each way to make a node."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan.engine.ir import dtypes, views
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import (
    Contraction,
    Failure,
    HostCall,
    Node,
    Operand,
    Reduction,
    Region,
    broadcast_shapes,
    const,
    elementwise,
)
from sampan.engine.ir.types import Shape, TensorType
from sampan.engine.ir.views import Order, View

exp = functools.partial(elementwise, "exp")
log = functools.partial(elementwise, "log")
sqrt = functools.partial(elementwise, "sqrt")
tanh = functools.partial(elementwise, "tanh")
maximum = functools.partial(elementwise, "max")
minimum = functools.partial(elementwise, "min")
select = functools.partial(elementwise, "select")


def bitcast(x: Node, dtype: DType) -> Node:
    """The same bits, read as another type of the same width."""
    return Node("bitcast", (x,), x.shape, dtype)


def arranged(x: Node, order: Order) -> Node:
    """The same values, laid out in `order` if they reach memory."""
    return Node("copy", (x,), x.shape, x.dtype, order)


def iota(shape: Shape, steps: Shape) -> Node:
    """At each position, the sum of its coordinates times `steps`."""
    return Node("iota", (), shape, dtypes.int64, steps)


def count(extents: Sequence[int], dtype: DType) -> Node:
    """The product of some extents. Unlike a constant it reaches kernels as an argument."""
    return Node("extent", (), (), dtypes.int64, math.prod(extents)).cast(dtype)


def coordinate(shape: Shape, axis: int) -> Node:
    """The positions along one axis, shaped to broadcast against `shape`."""
    extents = tuple(n if a == axis else 1 for a, n in enumerate(shape))
    return iota(extents, tuple(int(a == axis) for a in range(len(shape))))


def view(x: Node, region: View) -> Node:
    """A strided view of `x`."""
    if region.shape == x.shape and region == views.whole(x.shape):
        return x
    return Node("view", (x,), region.shape, x.dtype, Region(region))


def reshape(x: Node, shape: Shape) -> Node:
    """The same elements in another shape."""
    return view(x, views.whole(shape))


def permute(x: Node, axes: Order) -> Node:
    """The axes in another order."""
    return view(x, views.permuted(views.whole(x.shape), axes))


def broadcast(x: Node, shape: Shape) -> Node:
    """`x` repeated to fill `shape`."""
    return x if x.shape == shape else view(x, views.broadcast(views.whole(x.shape), shape))


def empty(shape: Shape, dtype: DType, order: Order | None = None) -> Node:
    """A value for `update` to fill. Without an order it follows the first piece's layout."""
    return Node("empty", (), shape, dtype, order)


def update(base: Node, region: View, value: Node) -> Node:
    """`base` with a region replaced by `value`."""
    if 0 in region.shape:
        return base
    inputs = (base, broadcast(value, region.shape))
    return Node("update", inputs, base.shape, base.dtype, Region(region))


def pad(
    x: Node, widths: Sequence[tuple[int, int]], fill: Operand = 0, order: Order | None = None
) -> Node:
    """`x` with a border of `fill`; a negative width crops."""
    kept = views.whole(x.shape)
    for axis, (before, after) in enumerate(widths):
        start = min(max(-before, 0), x.shape[axis])
        kept = views.narrowed(kept, axis, start, max(x.shape[axis] - start - max(-after, 0), 0))
    shape = tuple(n + before + after for n, (before, after) in zip(x.shape, widths, strict=True))
    filler = fill.cast(x.dtype) if isinstance(fill, Node) else const(fill, x.dtype)
    if 0 in kept.shape:
        return broadcast(filler, shape)
    if kept.shape == shape:
        return view(x, kept)
    interior, borders = views.whole(shape), []
    for axis, (before, _) in enumerate(widths):
        start, end = max(before, 0), max(before, 0) + kept.shape[axis]
        borders.append(views.narrowed(interior, axis, 0, start))
        borders.append(views.narrowed(interior, axis, end, shape[axis] - end))
        interior = views.narrowed(interior, axis, start, end - start)
    result = update(empty(shape, x.dtype, order), interior, view(x, kept))
    for border in borders:
        result = update(result, border, filler)
    return result


def gather(source: Node, index: Node, axis: int) -> Node:
    """Along `axis` the elements that `index` names; the other axes broadcast."""
    others = (*source.shape[:axis], 1, *source.shape[axis + 1 :])
    shape = broadcast_shapes((others, index.shape))
    if source.shape[axis] == 0:
        return const(0, source.dtype, shape)
    return Node("gather", (source, index.cast(dtypes.int64)), shape, source.dtype, axis)


def scatter(base: Node, index: Node, value: Node, axis: int, combine: str) -> Node:
    """`base` with `value` combined in where `index` says along `axis`, in ascending order."""
    others = (*base.shape[:axis], 1, *base.shape[axis + 1 :])
    value = broadcast(value, broadcast_shapes((others, index.shape, value.shape)))
    if 0 in value.shape or 0 in base.shape:
        return base
    inputs = (base, index.cast(dtypes.int64), value)
    return Node("scatter", inputs, base.shape, base.dtype, (axis, combine))


def identity(kind: str, dtype: DType) -> float:
    """The value that a reduction starts from."""
    if kind in ("add", "mul"):
        return int(kind == "mul")
    return dtypes.lowest(dtype) if kind == "max" else dtypes.highest(dtype)


def reduce(
    kind: str,
    x: Node,
    axes: Shape,
    *,
    window: bool = False,
    order: Order | None = None,
    rough: bool = False,
) -> Node:
    """`x` combined along `axes`, each of which keeps one element."""
    axes = tuple(sorted(a for a in axes if x.shape[a] != 1))
    shape = tuple(1 if a in axes else n for a, n in enumerate(x.shape))
    if not axes:
        return x if order is None else arranged(x, order)
    if 0 in x.shape:
        return const(identity(kind, x.dtype), x.dtype, shape)
    return Node("reduce", (x,), shape, x.dtype, Reduction(kind, axes, window, order, 0, rough))


def drop_axes(x: Node, axes: Shape) -> Node:
    """`x` without some axes of one element."""
    return reshape(x, tuple(n for a, n in enumerate(x.shape) if a not in axes))


def scan(kind: str, x: Node, axis: int) -> Node:
    """The running combination along `axis`."""
    if x.shape[axis] == 1 or 0 in x.shape:
        return x
    return Node("scan", (x,), x.shape, x.dtype, Reduction(kind, (axis,)))


def contract(a: Node, b: Node, roles: str, order: Order | None = None) -> Node:
    """The sum of a * b over the k axes, which the result lacks; `order` lists its other axes.

    Both operands have an axis for each role, of one element where they do not take part. The
    result of half-precision operands is float32.
    """
    joint = broadcast_shapes((a.shape, b.shape))
    summed = tuple(axis for axis, role in enumerate(roles) if role == "k")
    kept = [axis for axis in range(len(roles)) if axis not in summed]
    order = order or tuple(range(len(kept)))
    m, n, k = (math.prod(e for e, r in zip(joint, roles, strict=True) if r == x) for x in "mnk")
    wide = dtypes.widened(a.dtype)
    if wide.is_float and min(m, n, k) > 1 and 0 not in joint:
        shape, operands = tuple(joint[axis] for axis in kept), (a, b)
        if not a.dtype.is_half:
            operands = (a.cast(wide), b.cast(wide))
        return Node("contract", operands, shape, wide, Contraction(roles, order))
    # With nothing to reuse from a tile, a plain loop does as well, and it fuses.
    return drop_axes(reduce("add", a.cast(wide) * b.cast(wide), summed, rough=True), summed)


def checked(
    value: Node, bad: Node, error: type[Exception], message: str, safe: range | None = None
) -> Node:
    """`value`, after making sure that `bad` holds nowhere; `{}` in the message is the culprit."""
    return Node("check", (value, bad), value.shape, value.dtype, Failure(error, message, safe))


def host(
    name: str, function: Callable[..., Any], inputs: Sequence[Node], types: Sequence[TensorType]
) -> tuple[Node, ...]:
    """The results of a NumPy function, which the plan hands back to Python in its turn."""
    call = Node("host", tuple(inputs), (), dtypes.bool_, HostCall(name, function, tuple(types)))
    return tuple(Node("result", (call,), t.shape, t.dtype, i) for i, t in enumerate(types))
