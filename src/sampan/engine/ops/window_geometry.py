"""What pooling needs to know about where its windows lie."""

from __future__ import annotations

from sampan.engine.ir import build, dtypes, views
from sampan.engine.ir.graph import Node, const
from sampan.engine.ir.types import Shape, TensorType
from sampan.engine.ops.operation import operation
from sampan.engine.ops.windows import Sliding


def _infer_sizes(like: TensorType, *, kernel: Shape, sliding: Sliding, padded: bool) -> TensorType:
    return like.with_shape(sliding.positions(like.shape[2:], kernel))


@operation(_infer_sizes)
def window_sizes(like: Node, *, kernel: Shape, sliding: Sliding, padded: bool) -> Node:
    """How many taps of each window fall on `like`, or also on its padding; at least one."""
    extents = like.shape[2:]
    shape, sizes = sliding.positions(extents, kernel), const(1, dtypes.int64)
    for axis, (before, after) in enumerate(sliding.widths(extents, kernel)):
        start = build.coordinate(shape, axis) * sliding.strides[axis] - before
        end = build.count([extents[axis]], dtypes.int64) + (after if padded else 0)
        inside = build.minimum(start + kernel[axis], end)
        sizes = sizes * build.maximum(inside - (start if padded else build.maximum(start, 0)), 1)
    return sizes


@operation(lambda taps, like, *, kernel, sliding: taps.with_dtype(dtypes.int32))
def tap_positions(taps: Node, like: Node, *, kernel: Shape, sliding: Sliding) -> Node:
    """Where each window's tap lies in the flattened spatial axes of `like`; -1 is padding."""
    extents, units = like.shape[2:], views.dense_strides(kernel)
    rest, flat, inside = taps.cast(dtypes.int64), const(0, dtypes.int64), const(True, dtypes.bool_)
    for axis, (before, _) in enumerate(sliding.widths(extents, kernel)):
        own = rest / units[axis]
        rest = rest - own * units[axis]
        position = build.coordinate(taps.shape, 2 + axis) * sliding.strides[axis] - before + own
        extent = build.count([extents[axis]], dtypes.int64)
        flat, inside = flat * extent + position, inside & (position >= 0) & (position < extent)
    return build.select(inside, flat, -1)
