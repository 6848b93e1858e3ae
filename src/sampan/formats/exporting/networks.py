"""Export rules for convolutions, pooling, norms, resizing and recurrent layers.

Sampan's operations are finer than Paddle's operators. The rules look back at how their operands
were made, so that a file has the `batch_norm` and `pool2d` that other tools recognise.
"""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.windows import Sliding
from sampan.formats.exporting.patches import grouped_product
from sampan.formats.exporting.writer import END, Writer, for_call, for_operation, unknown
from sampan.formats.model import Value, values_in
from sampan.formats.operators.networks import RESIZINGS
from sampan.nn.functional.spatial import parse_padding, per_axis
from sampan.utils.layers_utils import flatten


def _window(x: Value, kernel: Shape, sliding: Sliding) -> dict[str, Any]:
    """The attributes of a sliding window. Paddle has none of one axis, so that gets a second."""
    padding, lead = sliding.padding, [1] * (len(kernel) == 1)
    if padding == "SAME" and UNKNOWN not in x.type.shape[2:]:
        padding = tuple(sliding.widths(x.type.shape[2:], kernel))
    pairs = [(0, 0)] * len(lead) + ([(0, 0)] * len(kernel) if padding == "SAME" else list(padding))
    return {
        "kernel_size": lead + list(kernel),
        "strides": lead + list(sliding.strides),
        "dilations": lead + list(sliding.dilations),
        "paddings": [a for a, _ in pairs] if all(a == b for a, b in pairs) else flatten(pairs),
        "padding_algorithm": "SAME" if padding == "SAME" else "EXPLICIT",
        "ceil_mode": sliding.ceil_mode,
        "data_format": "NCDHW" if len(kernel) == 3 else "NCHW",
    }


def _spatial(w: Writer, kind: str, types: list[TensorType], *xs: Value, **attrs: Any) -> Any:
    """An operator of two or three spatial axes, for tensors that may have one."""
    kind = kind.format(max(xs[0].type.ndim - 2, 2))
    if xs[0].type.ndim > 3:
        return w.several(kind, types, *xs, **attrs)
    wider = [t.with_shape((*t.shape[:2], 1, t.shape[2])) for t in types]
    results = w.several(kind, wider, *(w.unsqueezed(x, 2) for x in xs), **attrs)
    return [w.typed("squeeze", t, y, [2]) for t, y in zip(types, results, strict=True)]


@for_operation("conv")
def _conv(w: Writer, x: Value, weight: Value, *, sliding: Sliding, groups: int) -> Any:
    if type(groups) is Value:
        return grouped_product(w, x, weight, sliding, groups)
    depthwise = groups > 1 and weight.type.shape[1] == 1 and x.type.ndim < 5
    window = _window(x, weight.type.shape[2:], sliding)
    return _spatial(
        w, "depthwise_" * depthwise + "conv{}d", w.types, x, weight, groups=groups, **window
    )


@for_operation("conv_transpose")
def _conv_transpose(
    w: Writer, x: Value, weight: Value, *, sliding: Sliding, groups: int, output_padding: Shape
) -> Any:
    window = _window(x, weight.type.shape[2:], sliding) | {"data_format": "NCHW", "output_size": []}
    extra = [0] * (x.type.ndim == 3) + list(output_padding) if any(output_padding) else []
    return _spatial(
        w, "conv{}d_transpose", w.types, x, weight, groups=groups, output_padding=extra, **window
    )


@for_call("convolve_transposed")
def _conv_transpose_to_size(w: Writer, x: Value, weight: Value, **given: Any) -> Value:
    what, size = "conv2d_transpose", given["output_size"]
    if given["data_format"] != "NCHW" or size is None:
        raise NotImplementedError(f"the layout {given['data_format']} and unknown extents")
    strides, dilations = (per_axis(what, name, given[name], 2) for name in ("stride", "dilation"))
    sliding = Sliding(strides, parse_padding(what, given["padding"], 2, False), dilations)
    window = _window(x, weight.type.shape[2:], sliding)
    y = w.last(what, x, weight, (w.listed(size) * 2)[:2], groups=given["groups"], **window)
    bias = given["bias"]
    return y if bias is None else w.each("add", y, w.reshaped(bias, [1, bias.type.size, 1, 1]))


def average_pool(w: Writer, x: Value, *, kernel: Shape, sliding: Sliding, exclusive: bool) -> Value:
    """The mean of each window, without its padding if `exclusive`."""
    window = _window(x, kernel, sliding)
    return _spatial(w, "pool{}d", w.types, x, pooling_type="avg", exclusive=exclusive, **window)[0]


@for_operation("sum_pool")
def _sum_pool(w: Writer, x: Value, *, kernel: Shape, sliding: Sliding) -> Value:
    if sliding.ceil_mode:
        raise NotImplementedError("ceil_mode")
    mean = average_pool(w, x, kernel=kernel, sliding=sliding, exclusive=False)
    return w.last("scale", mean, float(math.prod(kernel)))


@for_operation("max_pool")
def _max_pool(w: Writer, x: Value, *, kernel: Shape, sliding: Sliding) -> Any:
    maxima = _spatial(
        w, "pool{}d", w.types[:1], x, pooling_type="max", **_window(x, kernel, sliding)
    )
    return maxima + w.lacking("the taps of max_pool", w.types[1:])


@for_operation("tap_positions")
def _tap_positions(w: Writer, taps: Value, like: Any, *, kernel: Shape, sliding: Sliding) -> Value:
    window, made = _window(like, kernel, sliding), w.maker(taps)
    plain = window["padding_algorithm"] == "EXPLICIT" and len(window["paddings"]) == len(
        window["strides"]
    )
    if made.name != "max_pool" or not plain:
        raise NotImplementedError("uneven padding")
    types = [w.result.with_dtype(like.type.dtype), w.result]
    return _spatial(w, "max_pool{}d_with_index", types, made.operands[0], **window)[1]


def _bins(w: Writer, kind: str, x: Value, output_size: Any, last: bool, **attrs: Any) -> Any:
    rank = x.type.ndim - 2
    sizes = w.listed(output_size) * (1 if isinstance(output_size, list | tuple) else rank)
    extents = w.extents(x)[2 - last :]
    sizes = [1] * (rank == 1) + [
        e if n is None else n for n, e in zip(sizes, extents, strict=False)
    ]
    if (values_in(sizes) and (kind != "pool{}d" or rank == 3)) or (last and rank == 1):
        raise NotImplementedError("such an output size")
    layout = ("NDHWC" if last else "NCDHW") if rank == 3 else "NHWC" if last else "NCHW"
    window = {"kernel_size": sizes, "strides": [1] * len(sizes), "paddings": [0] * len(sizes)}
    types = [w.result, w.result.with_dtype(dtypes.int32)][: 1 + (kind != "pool{}d")]
    return _spatial(w, kind, types, x, adaptive=True, data_format=layout, **window, **attrs)


@for_call("bin_averages")
def _bin_averages(w: Writer, rank: int, x: Value, output_size: Any, data_format: str) -> Any:
    return _bins(w, "pool{}d", x, output_size, data_format.endswith("C"), pooling_type="avg")


@for_call("bin_maxima")
def _bin_maxima(w: Writer, rank: int, x: Value, output_size: Any, return_mask: bool) -> Any:
    return _bins(w, "max_pool{}d_with_index", x, output_size, False)[: len(w.types)]


@for_operation("moments")
def _moments(w: Writer, x: Value, *, axes: Shape) -> list[Value]:
    x = w.tensor(x, w.result.dtype)
    mean = w.last("mean", x, axes, True)
    return [mean, w.last("mean", w.each("square", w.each("subtract", x, mean)), axes, True)]


def _as_vector(w: Writer, x: Value | None) -> Value | None:
    """A weight as it was before it was shaped to broadcast."""
    while w.maker(x).name in ("assign", "reshape"):
        x = w.maker(x).operands[0]
    return x if x is None or x.type.ndim == 1 else w.reshaped(x, [x.type.size])


@for_operation("normalize")
def _normalize(
    w: Writer, x: Value, mean: Value, variance: Value, scale: Any, bias: Any, *, epsilon: float
) -> Value:
    given, shape, made = values_in([scale, bias]), x.type.shape, w.maker(mean)
    alike = all(z.type.dtype is x.type.dtype for z in (mean, variance, *given))
    alike = alike and epsilon <= 1e-3  # Paddle's operators refuse more
    if alike and made.name == "moments" and made.operands[0] is x and w.maker(variance).position:
        axes = rules.axis_indices(made.attrs["axes"], len(shape))
        if axes == tuple(range(len(shape) - len(axes), len(shape))) and axes[0] > 0:  # noqa: SIM102
            if all(z.type.shape == shape[axes[0] :] for z in given):
                weights = _as_vector(w, scale), _as_vector(w, bias)
                return w.last("layer_norm", x, *weights, epsilon, axes[0])
    for axis, layout in ((1, "NCHW"), (len(shape) - 1, "NHWC")) if 2 <= len(shape) <= 5 else ():
        channels = tuple(n if a == axis else 1 for a, n in enumerate(shape))
        if alike and all(z.type.shape == channels for z in (mean, variance, *given)):
            pairs = ((mean, 0), (variance, 1), (scale, 1), (bias, 0))
            weights = [_as_vector(w, z) or w.full([shape[axis]], n, x.type.dtype) for z, n in pairs]  # type: ignore[assignment]
            return w.last("batch_norm", x, *weights, 0.9, epsilon, layout, True, True)
    wide = mean.type.dtype
    gain = w.each("rsqrt", w.each("add", w.tensor(variance, wide), w.tensor(epsilon, wide)))
    y = w.each("multiply", w.each("subtract", w.tensor(x, wide), mean), gain)
    for kind, z in (("multiply", scale), ("add", bias)):
        y = y if z is None else w.each(kind, y, w.tensor(z, wide))
    return w.tensor(y, w.result.dtype)


@for_call("layer_norm")
def _layer_norm(
    w: Writer, x: Value, normalized_shape: Any, weight: Any, bias: Any, epsilon: float
) -> Value:
    if epsilon > 1e-3:
        raise NotImplementedError("an epsilon above 0.001")
    weights = (z and w.reshaped(z, [-1]) for z in (weight, bias))
    return w.last("layer_norm", x, *weights, epsilon, x.type.ndim - len(w.listed(normalized_shape)))


@for_operation("dropout")
def _dropout(w: Writer, x: Value, key: Any, rate: Any, gain: Any, *, shared_axes: Shape) -> Value:
    if shared_axes:
        raise NotImplementedError("a shared mask")
    mode = "downgrade_in_infer" if gain == 1 else "upscale_in_train"
    return w.last("dropout", x, None, rate, False, mode)


@for_call("interpolate")
def _interpolate(
    w: Writer,
    x: Value,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool,
    align_mode: int,
    data_format: str | None,
) -> Any:
    rank, last = x.type.ndim - 2, (data_format or "").upper().endswith("C")
    if mode.lower() == "area" and size is not None:
        return _bins(w, "pool{}d", x, w.listed(size), last, pooling_type="avg")
    if mode.lower() not in RESIZINGS or (rank == 1 and mode.lower() == "nearest"):
        raise NotImplementedError(f"the mode {mode!r}")
    given = w.listed(scale_factor if size is None else size)
    given = given * rank if len(given) == 1 else given
    if size is None and values_in(given):
        raise NotImplementedError("a tensor as scale_factor")
    if size is None:
        how: dict[str, Any] = {"scale": [float(n) for n in given]}
    elif values_in(given):
        entries = [w.tensor(n, dtypes.int32) for n in given]
        how = {"out_size": w.typed("stack", entries[0].type.with_shape((rank,)), entries)}
    else:
        how = dict(zip(("out_d", "out_h", "out_w")[-rank:], map(int, given), strict=True))
    layout = "NHWC" if last else "NCHW"  # at any rank: Paddle takes "NCDHW" for channels last
    options = {"align_corners": bool(align_corners), "align_mode": align_mode}
    return w.last(f"{mode.lower()}_interp", x, data_format=layout, **options, **how)


@for_call("affine_grid")
def _affine_grid(w: Writer, theta: Value, out_shape: Any, align_corners: bool) -> Value:
    shape = w.extents(theta)[:1] + w.listed(out_shape)[1:]
    return w.last("affine_grid", theta, shape, align_corners)


@for_call("grid_sample")
def _grid_sample(
    w: Writer, x: Value, grid: Value, mode: str, padding_mode: str, align_corners: bool
) -> Value:
    return w.last("grid_sample", x, grid, mode, padding_mode, align_corners)


@for_call("recur")
def _recur(
    w: Writer,
    x: Value,
    h: Value,
    c: Value | None,
    weight_ih: Value,
    weight_hh: Value,
    bias_ih: Value | None,
    bias_hh: Value | None,
    weight_ho: Value | None,
    lengths: Value | None,
    mode: str,
    reverse: bool,
) -> list[Value]:
    if weight_ho is not None:
        raise NotImplementedError("a projection")
    (gates, hidden), dtype = weight_hh.type.shape, x.type.dtype
    # Paddle runs backwards only beside a run forwards. Without lengths, flipping does as well.
    ways, flips = 1 + (reverse and lengths is not None), reverse and lengths is None
    biases = [b or w.full([gates], 0, dtype) for b in (bias_ih, bias_hh)]
    state_type = h.type.with_shape((ways, *h.type.shape))
    firsts = [w.typed("stack", state_type, [z] * ways) for z in values_in([h, c])]
    both = x.type.with_shape((*x.type.shape[:2], ways * hidden))
    y, _, states = w.several(
        "rnn",
        [both, unknown(1, dtypes.uint8), [state_type] * len(firsts)],
        w.each("flip", x, [0]) if flips else x,
        firsts,
        [weight_ih, weight_hh] * ways + biases * ways,
        lengths and w.tensor(lengths, dtypes.int32),
        w.full([1], 0, dtypes.uint8),
        is_bidirec=ways == 2,
        mode=mode,
        is_test=True,
        input_size=weight_ih.type.shape[1],
        hidden_size=hidden,
    )
    if ways == 2:
        own = both.with_shape((*both.shape[:2], hidden))
        y = w.typed("slice", own, y, [hidden], [END], [2], infer_flags=[1])
    lasts = [
        w.typed("slice", h.type, z, [ways - 1], [ways], [0], [0], infer_flags=[1]) for z in states
    ]
    return [w.each("flip", y, [0]) if flips else y, *lasts]


@for_operation("recurrence")
def _recurrence(
    w: Writer, from_x: Value, h: Value, c: Value, *others: Any, cell: str, reverse: bool
) -> list[Value]:
    """`recur` uses only the masked outputs and the last step, which is all that Paddle gives."""
    (weight_hh, bias_hh, weight_ho, lengths), made, bias_ih = others, w.maker(from_x), None
    if made.name == "add":
        made, bias_ih = w.maker(made.operands[0]), made.operands[1]
    if made.name != "matmul":
        raise NotImplementedError("inputs that no product made")
    (x, weight_ih), memory = made.operands, c if cell == "LSTM" else None
    weights = weight_ih, weight_hh, bias_ih, bias_hh, weight_ho
    y, *states = _recur(w, x, h, memory, *weights, lengths, cell, reverse)
    w.making.notes.update(last_step=(0 if reverse else -1,), states=[states[0], states[-1]])
    return [y, *w.lacking("the memory of each step of a recurrence", w.types[1:])]
