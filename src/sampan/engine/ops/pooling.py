"""Pooling of [N, C, ...] values in one to three dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable

from sampan.engine.ir import build, dtypes, views
from sampan.engine.ir.graph import Node, const
from sampan.engine.ir.types import Shape, TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.operation import operation
from sampan.engine.ops.windows import Sliding, lane_order, slide, windows


def _infer_pool(x: TensorType, *, kernel: Shape, sliding: Sliding) -> TensorType:
    rules.require_kind(x, "f", "the input")
    if x.ndim != len(kernel) + 2:
        raise ValueError(
            f"the input must have {len(kernel) + 2} dimensions, but has shape {list(x.shape)}"
        )
    return x.with_shape((*x.shape[:2], *sliding.positions(x.shape[2:], kernel)))


def _over_taps(kind: str, patches: Node, rank: int) -> Node:
    """Combine the last `rank` axes of [N, C, ..., *kernel] and drop them."""
    outer = patches.ndim - rank
    taps = tuple(range(outer, patches.ndim))
    order = (*lane_order(outer, patches.shape[1]), *taps)
    return build.drop_axes(build.reduce(kind, patches, taps, window=True, order=order), taps)


def _per_window(x: Node, rank: int) -> Node:
    return build.reshape(x, (*x.shape, *(1,) * rank))


def _tap_numbers(kernel: Shape) -> Node:
    return build.iota(kernel, views.dense_strides(kernel)).cast(dtypes.int32)


def _unpool(
    shape: Shape,
    kernel: Shape,
    sliding: Sliding,
    share: Callable[[Callable[[Node, float], Node], Node], Node],
) -> Node:
    """Add up, for each input position, what the windows that cover it hand back.

    Padded position q * stride + r lies in window q - t at offset r + t * stride, for a few t. So
    the result is computed as [N, C, q, r, ..., t, ...]. `share` gets a function that lines a
    per-window value up with that, and the number of the tap there, or -1.
    """
    rank, strides, spans = len(kernel), sliding.strides, sliding.spans(kernel)
    befores = [before for before, _ in sliding.widths(shape[2:], kernel)]
    blocks = tuple(-(-(n + b) // s) for n, b, s in zip(shape[2:], befores, strides, strict=True))
    covers = tuple(-(-span // s) for span, s in zip(spans, strides, strict=True))
    ndim = 2 + 3 * rank

    def lined_up(x: Node, fill: float) -> Node:
        patches = slide(x, covers, (1,) * rank, (-1,) * rank, (0,) * rank, blocks, fill)
        return build.reshape(patches, (*shape[:2], *(n for q in blocks for n in (q, 1)), *covers))

    tap, inside = const(0, dtypes.int32), const(True, dtypes.bool_)
    for axis, (k, s, d) in enumerate(zip(kernel, strides, sliding.dilations, strict=True)):
        extents, steps = [1] * ndim, [0] * ndim
        extents[3 + 2 * axis], extents[2 + 2 * rank + axis] = s, covers[axis]
        steps[3 + 2 * axis], steps[2 + 2 * rank + axis] = 1, s
        reach = build.iota(tuple(extents), tuple(steps)).cast(dtypes.int32)
        own = reach if d == 1 else reach / d
        valid = own < k if d == 1 else (own < k) & (own * d).eq(reach)
        tap, inside = tap * k + own, valid & inside
    summed = _over_taps("add", share(lined_up, build.select(inside, tap, -1)), rank)
    padded = (*shape[:2], *(q * s for q, s in zip(blocks, strides, strict=True)))
    crop = views.whole(padded)
    for axis, before in enumerate(befores):
        crop = views.narrowed(crop, 2 + axis, before, shape[2 + axis])
    return build.view(build.reshape(summed, padded), crop)


@operation(_infer_pool)
def sum_pool(x: Node, *, kernel: Shape, sliding: Sliding) -> Node:
    """The sum of each window; padding counts as zero."""
    return _over_taps("add", windows(x, kernel, sliding), len(kernel))


@operation(lambda g, like, *, kernel, sliding: g.with_shape(like.shape))
def sum_unpool(y: Node, like: Node, *, kernel: Shape, sliding: Sliding) -> Node:
    return _unpool(
        like.shape, kernel, sliding, lambda lined_up, tap: build.select(tap < 0, 0, lined_up(y, 0))
    )


sum_pool.derive(
    x=lambda g, x_like, kernel, sliding: sum_unpool(g, x_like, kernel=kernel, sliding=sliding)
)
sum_unpool.derive(y=lambda g, kernel, sliding: sum_pool(g, kernel=kernel, sliding=sliding))


def _infer_max_pool(x: TensorType, *, kernel: Shape, sliding: Sliding) -> tuple[TensorType, ...]:
    pooled = _infer_pool(x, kernel=kernel, sliding=sliding)
    return pooled, pooled.with_dtype(dtypes.int32)


@operation(_infer_max_pool)
def max_pool(x: Node, *, kernel: Shape, sliding: Sliding) -> tuple[Node, Node]:
    """The maximum of each window, and the number of the first tap that has it."""
    rank, patches = len(kernel), windows(x, kernel, sliding, -math.inf)
    pooled = _over_taps("max", patches, rank)
    hit = patches.eq(_per_window(pooled, rank)) | patches.ne(patches)
    return pooled, _over_taps("min", build.select(hit, _tap_numbers(kernel), 1 << 30), rank)


@operation(lambda y, taps, like, *, kernel, sliding: y.with_shape(like.shape))
def tap_unpool(y: Node, taps: Node, like: Node, *, kernel: Shape, sliding: Sliding) -> Node:
    """Each window's value, handed back to the tap that `taps` names."""
    return _unpool(
        like.shape,
        kernel,
        sliding,
        lambda lined_up, tap: build.select(lined_up(taps, -2).eq(tap), lined_up(y, 0), 0),
    )


@operation(lambda x, taps, *, kernel, sliding: x.with_shape(taps.shape))
def tap_pool(x: Node, taps: Node, *, kernel: Shape, sliding: Sliding) -> Node:
    """From each window, the tap that `taps` names."""
    rank = len(kernel)
    chosen = _per_window(taps, rank).eq(_tap_numbers(kernel))
    return _over_taps("add", build.select(chosen, windows(x, kernel, sliding), 0), rank)


max_pool.derive(
    x=lambda g, out_1, x_like, kernel, sliding: tap_unpool(
        g[0], out_1, x_like, kernel=kernel, sliding=sliding
    )
)
tap_unpool.derive(
    y=lambda g, taps, kernel, sliding: tap_pool(g, taps, kernel=kernel, sliding=sliding)
)
tap_pool.derive(
    x=lambda g, taps, x_like, kernel, sliding: tap_unpool(
        g, taps, x_like, kernel=kernel, sliding=sliding
    )
)
