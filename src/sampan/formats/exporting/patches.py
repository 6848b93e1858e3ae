"""Export rules for patches of images. Paddle's `fold` and `unpool` want known sizes."""

from __future__ import annotations

import functools
from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape
from sampan.engine.ops.windows import Sliding
from sampan.formats.exporting.writer import (
    END,
    Writer,
    fixed,
    for_call,
    unknown,
)
from sampan.formats.model import Value
from sampan.nn.functional.spatial import parse_padding, per_axis


def _columns(w: Writer, x: Value, *window: Any) -> Value:
    """`unfold`, given the kernel, the strides, the paddings and the dilations."""
    given = zip(window, (2, 2, 4, 2), strict=True)
    attrs = (fixed(*(w.listed(n) * count)[:count]) for n, count in given)
    return w.typed("unfold", unknown(3, x.type.dtype), x, *attrs)


@for_call("unfold")
def _unfold(
    w: Writer, x: Value, kernel_sizes: Any, strides: Any, paddings: Any, dilations: Any
) -> Value:
    return _columns(w, x, kernel_sizes, strides, paddings, dilations)


@for_call("fold")
def _fold(
    w: Writer,
    x: Value,
    output_sizes: Any,
    kernel_sizes: Any,
    strides: Any,
    paddings: Any,
    dilations: Any,
) -> Value:
    """Unfolding the pixels' numbers tells where each element goes. The padding's go to 0."""
    height, width = (w.listed(output_sizes) * 2)[:2]
    end, wide = w.integer("add", w.integer("multiply", height, width), 1), dtypes.float64
    bounds = (w.reshaped(w.tensor(n, wide), [1]) for n in (1, end, 1))
    image = w.reshaped(w.typed("arange", unknown(1, wide), *bounds, wide), [1, 1, height, width])
    places = w.reshaped(_columns(w, image, kernel_sizes, strides, paddings, dilations), [-1])
    batch, count = w.extents(x)[0], w.extents(places)[0]
    rows = w.transposed(w.reshaped(x, [-1, count]), (1, 0))
    blank = w.full([end, w.extents(rows)[1]], 0, x.type.dtype)
    index = w.unsqueezed(w.tensor(places, dtypes.int64), 1)
    sums = w.typed("scatter_nd_add", blank.type, blank, index, rows)
    inside = w.typed("slice", sums.type, sums, [1], [END], [0], infer_flags=[1])
    return w.last("reshape", w.transposed(inside, (1, 0)), [batch, -1, height, width])


@for_call("unpool_maxima")
def _unpool(
    w: Writer,
    rank: int,
    x: Value,
    indices: Value,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    data_format: str,
    output_size: Any,
) -> Value:
    batch, channels, *extents = w.extents(x)
    if output_size is not None:
        size = w.listed(output_size)[-rank:]
    elif isinstance(widths := parse_padding("unpool", padding, rank, False), str):
        raise NotImplementedError(f"the padding {widths}")
    else:
        kernel = per_axis("unpool", "kernel_size", kernel_size, rank)
        strides = kernel if stride is None else per_axis("unpool", "stride", stride, rank)
        size = [
            w.integer("add", w.integer("multiply", n, s), k - s - sum(pair))
            for n, s, k, pair in zip(extents, strides, kernel, widths, strict=True)
        ]
    area = functools.reduce(functools.partial(w.integer, "multiply"), size)
    blank = w.full([batch, channels, area], 0, x.type.dtype)
    places, values = (w.reshaped(z, [0, 0, -1]) for z in (w.tensor(indices, dtypes.int64), x))
    flat = w.typed("put_along_axis", blank.type, blank, places, values, 2)
    return w.last("reshape", flat, [batch, channels, *size])


def grouped_product(w: Writer, x: Value, weight: Value, sliding: Sliding, groups: Any) -> Value:
    """A convolution whose groups only a run knows, as one that has a filter for each image."""
    kernel: Shape = weight.type.shape[2:]
    if len(kernel) != 2 or UNKNOWN in kernel or isinstance(sliding.padding, str):
        raise NotImplementedError("such a window and a number of groups that only a run knows")
    (top, bottom), (left, right) = sliding.padding
    columns = _columns(w, x, kernel, sliding.strides, [top, left, bottom, right], sliding.dilations)
    batch, _, height, _ = w.extents(x)
    filters, depth = w.extents(weight)[0], w.extents(w.reshaped(weight, [0, -1]))[1]
    product = w.typed(
        "matmul",
        unknown(4, x.type.dtype),
        w.reshaped(weight, [groups, -1, depth]),
        w.reshaped(columns, [batch, groups, depth, -1]),
    )
    spare = top + bottom - sliding.spans(kernel)[0] + sliding.strides[0]
    rows = w.integer("floor_divide", w.integer("add", height, spare), sliding.strides[0])
    return w.last("reshape", product, [batch, filters, rows, -1])
