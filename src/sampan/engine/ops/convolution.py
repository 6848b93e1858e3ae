"""Convolution in one to three dimensions, and its two gradients.

All three are contractions of a window view, so they share the matrix-product kernel. Operands are
logically [N, C, ...] and [out, in / groups, ...]; results lie channels-last in memory.
"""

from __future__ import annotations

import itertools
import math

from sampan.engine.ir import build, dtypes, views
from sampan.engine.ir.graph import Node, const
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType
from sampan.engine.ir.views import Order
from sampan.engine.ops import rules
from sampan.engine.ops.operation import operation
from sampan.engine.ops.windows import Sliding, lane_order, slide, windows


def weight_order(ndim: int) -> Order:
    """The layout in which a weight is fastest to read, and in which its gradient is made."""
    return (*range(2, ndim), 1, 0)


def _check_operands(x: TensorType, w: TensorType, sliding: Sliding, groups: int) -> None:
    rules.require_kind(x, "f", "the input")
    if x.dtype is not w.dtype:
        raise ValueError(f"the input is {x.dtype.label}, but the weight is {w.dtype.label}")
    if not x.ndim == w.ndim == len(sliding.strides) + 2:
        raise ValueError(
            f"the input {list(x.shape)} and the weight {list(w.shape)} must both have "
            f"{len(sliding.strides) + 2} dimensions"
        )
    if groups < 1 or w.shape[0] % groups:
        raise ValueError(f"a weight of shape {list(w.shape)} cannot form {groups} groups")


def _infer_conv(x: TensorType, w: TensorType, *, sliding: Sliding, groups: int) -> TensorType:
    _check_operands(x, w, sliding, groups)
    if not rules.agree(x.shape[1], w.shape[1] * groups):
        raise ValueError(
            f"the input has {x.shape[1]} channels, but a weight of shape {list(w.shape)} with "
            f"groups={groups} takes {w.shape[1] * groups}"
        )
    return x.with_shape((x.shape[0], w.shape[0], *sliding.positions(x.shape[2:], w.shape[2:])))


def _wide(x: Node) -> Node:
    return x.cast(dtypes.widened(x.dtype))


def _filtered(patches: Node, filters: Node) -> Node:
    """[N, G * I, *positions, *kernel] times [G, O, I, *kernel] is [N, G * O, *positions]."""
    groups, outputs, inputs, *kernel = filters.shape
    rank, batch = len(kernel), patches.shape[0]
    positions = patches.shape[2 : 2 + rank]
    a = build.reshape(patches, (batch, groups, 1, inputs, *positions, *kernel))
    b = build.reshape(filters, (1, groups, outputs, inputs, *(1,) * rank, *kernel))
    spatial, taps = range(4, 4 + rank), range(4 + rank, 4 + 2 * rank)
    if inputs == 1 and groups > 1:  # depthwise: vectors run across the groups
        order = (0, *spatial, 2, 1, 3, *taps)
        result = build.reduce("add", _wide(a) * _wide(b), tuple(taps), window=True, order=order)
    else:
        order = (0, *range(3, 3 + rank), 1, 2)
        result = build.contract(a, b, "mbnk" + "m" * rank + "k" * rank, order)
    return build.reshape(result, (batch, groups * outputs, *positions))


@operation(_infer_conv, widens=False)
def conv(x: Node, w: Node, *, sliding: Sliding, groups: int) -> Node:
    filters = build.reshape(w, (groups, w.shape[0] // groups, *w.shape[1:]))
    return _filtered(windows(x, w.shape[2:], sliding), filters)


def _spread(y: Node, w: Node, extents: Shape, sliding: Sliding, groups: int) -> Node:
    """The adjoint of `conv` in its input.

    The input positions with one remainder modulo the stride are all reached by the same taps, so
    each such phase is a small convolution of `y` with no stride, and no zeros are multiplied.
    """
    kernel, rank = w.shape[2:], w.ndim - 2
    shape = (y.shape[0], w.shape[1] * groups, *extents)
    filters = build.reshape(w, (groups, w.shape[0] // groups, *w.shape[1:]))
    filters = build.permute(filters, (0, 2, 1, *range(3, 3 + rank)))
    befores = [before for before, _ in sliding.widths(extents, kernel)]
    axes = list(zip(extents, kernel, sliding.strides, sliding.dilations, befores, strict=True))

    # One border serves every phase.
    lows = [min((before - (k - 1) * d) // s, 0) for _, k, s, d, before in axes]
    highs = [(n - 1 + before) // s for n, _, s, _, before in axes]
    widths = [(-lo, max(hi + 1 - n, 0)) for lo, hi, n in zip(lows, highs, y.shape[2:], strict=True)]
    padded = build.pad(y, [(0, 0), (0, 0), *widths], 0, lane_order(y.ndim, y.shape[1]))

    result = build.empty(shape, y.dtype, lane_order(len(shape), shape[1]))
    for phase in itertools.product(*(range(min(s, n)) for n, _, s, _, _ in axes)):
        target, taps = views.whole(shape), views.whole(filters.shape)
        starts, moves = [], []
        for axis, (remainder, (n, k, s, d, before)) in enumerate(zip(phase, axes, strict=True)):
            reaching = [t for t in range(k) if (remainder + before - t * d) % s == 0] or [0]
            count = len(reaching) * ((remainder + before - reaching[0] * d) % s == 0)
            step = s // math.gcd(s, d)
            # From the last tap back, so that `y` is read forwards.
            taps = views.narrowed(taps, 3 + axis, reaching[-1], count, -step)
            target = views.narrowed(target, 2 + axis, remainder, len(range(remainder, n, s)), s)
            starts.append((remainder + before - reaching[-1] * d) // s - lows[axis])
            moves.append(step * d // s)
        if 0 in taps.shape:
            part = const(0, y.dtype, target.shape)
        else:
            counts, ones = target.shape[2:], (1,) * rank
            patches = slide(padded, taps.shape[3:], ones, tuple(moves), tuple(starts), counts)
            part = _filtered(patches, build.view(filters, taps)).cast(y.dtype)
        result = part if target.shape == shape else build.update(result, target, part)
    return result


@operation(lambda y, w, like, *, sliding, groups: y.with_shape(like.shape), widens=False)
def conv_input_grad(y: Node, w: Node, like: Node, *, sliding: Sliding, groups: int) -> Node:
    return _spread(y, w, like.shape[2:], sliding, groups)


def _transposed_extents(
    extents: Shape, kernel: Shape, sliding: Sliding, output_padding: Shape
) -> Shape:
    if isinstance(sliding.padding, str):
        raise ValueError("the padding of a transposed convolution must be given in numbers")
    result = []
    axes = zip(sliding.strides, sliding.spans(kernel), sliding.padding, output_padding, strict=True)
    for n, (stride, span, widths, extra) in zip(extents, axes, strict=True):
        extent = (n - 1) * stride + span - sum(widths) + extra
        if n != UNKNOWN and extent < 1:
            raise ValueError(f"padding {sliding.padding} leaves nothing of {list(extents)}")
        result.append(UNKNOWN if n == UNKNOWN else extent)
    return tuple(result)


def _infer_conv_transpose(
    y: TensorType, w: TensorType, *, sliding: Sliding, groups: int, output_padding: Shape
) -> TensorType:
    _check_operands(y, w, sliding, groups)
    if not rules.agree(y.shape[1], w.shape[0]):
        raise ValueError(
            f"the input has {y.shape[1]} channels, but a weight {list(w.shape)} takes {w.shape[0]}"
        )
    if not all(0 <= extra < s for extra, s in zip(output_padding, sliding.strides, strict=True)):
        raise ValueError(
            f"output padding {list(output_padding)} must be below stride {list(sliding.strides)}"
        )
    extents = _transposed_extents(y.shape[2:], w.shape[2:], sliding, output_padding)
    return y.with_shape((y.shape[0], w.shape[1] * groups, *extents))


@operation(_infer_conv_transpose, widens=False)
def conv_transpose(
    y: Node, w: Node, *, sliding: Sliding, groups: int, output_padding: Shape
) -> Node:
    """A transposed convolution; the weight is [in, out / groups, ...]."""
    extents = _transposed_extents(y.shape[2:], w.shape[2:], sliding, output_padding)
    return _spread(y, w, extents, sliding, groups)


@operation(lambda x, y, like, *, sliding, groups: y.with_shape(like.shape), widens=False)
def conv_weight_grad(x: Node, y: Node, like: Node, *, sliding: Sliding, groups: int) -> Node:
    kernel, positions, rank = like.shape[2:], y.shape[2:], like.ndim - 2
    batch, outputs, inputs = x.shape[0], like.shape[0] // groups, like.shape[1]
    a = build.reshape(windows(x, kernel, sliding), (batch, groups, 1, inputs, *positions, *kernel))
    b = build.reshape(y, (batch, groups, outputs, 1, *positions, *(1,) * rank))
    spatial, taps = range(4, 4 + rank), range(4 + rank, 4 + 2 * rank)
    if inputs == 1 and groups > 1:
        order = (0, *spatial, *taps, 3, 2, 1)
        result = build.reduce("add", _wide(a) * _wide(b), (0, *spatial), order=order, rough=True)
    else:
        order = (*range(3, 3 + rank), 2, 0, 1)
        result = build.contract(a, b, "kbnm" + "k" * rank + "m" * rank, order)
    return build.reshape(result, like.shape)


conv.derive(
    x=lambda g, w, x_like, sliding, groups: conv_input_grad(
        g, w, x_like, sliding=sliding, groups=groups
    ),
    w=lambda g, x, w_like, sliding, groups: conv_weight_grad(
        x, g, w_like, sliding=sliding, groups=groups
    ),
)
for _adjoint in (conv_input_grad, conv_transpose):
    _adjoint.derive(
        y=lambda g, w, sliding, groups: conv(g, w, sliding=sliding, groups=groups),
        w=lambda g, y, w_like, sliding, groups: conv_weight_grad(
            g, y, w_like, sliding=sliding, groups=groups
        ),
    )
conv_weight_grad.derive(
    x=lambda g, y, x_like, sliding, groups: conv_input_grad(
        y, g, x_like, sliding=sliding, groups=groups
    ),
    y=lambda g, x, sliding, groups: conv(x, g, sliding=sliding, groups=groups),
)
