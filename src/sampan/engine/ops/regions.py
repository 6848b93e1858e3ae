"""Pooling images over boxes, each of which is divided into a grid of bins.

How many pixels a bin reads depends on its box, so these run on the host. An average is a sparse
matrix times the pixels, and its gradient is the same matrix transposed.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import UNKNOWN, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.operation import operation

Array = np.ndarray[Any, Any]
Bins = tuple[int, int]

_CACHED = 1 << 15  # elements that are worked on together

# Paddle's two ways to place samples, and whole pixels with separate channels for each bin.
ALIGNED, UNALIGNED, BY_POSITION = "aligned", "unaligned", "by_position"


def _images_of(boxes: Array, counts: Array) -> Array:
    """The number of the image that each box is in."""
    if counts.sum() != len(boxes) or (counts < 0).any():
        raise ValueError(f"boxes_num {counts.tolist()} does not divide up {len(boxes)} boxes")
    return np.repeat(np.arange(len(counts)), counts)


def _ragged(lengths: Array) -> tuple[Array, Array]:
    """For runs of these lengths laid end to end, each element's run and its place in that."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def _rounded(x: Array) -> Array:
    """To the nearest whole number, and halves away from zero."""
    return np.trunc(x + np.copysign(0.5, x).astype(x.dtype))


def _clamped(x: Array, most: Any) -> Array:
    return np.nan_to_num(np.clip(x, 0, most), posinf=0).astype("int64")


def _sampled(ends: Array, bins: int, extent: int, samples: int, kind: str) -> tuple[Array, ...]:
    """Along one axis, (bin, pixel, weight) for evenly spaced and linearly interpolated samples."""
    start, stop = ends - 0.5 if kind == ALIGNED else ends
    size = (stop - start if kind == ALIGNED else np.maximum(stop - start, 1)) / bins
    origin = (start[:, None] + np.arange(bins, dtype=size.dtype) * size[:, None]).ravel()
    size = np.repeat(size, bins)
    count = np.full_like(size, samples) if samples > 0 else np.ceil(size)
    first, last = np.zeros(len(size), "int64"), _clamped(count, 2**52)
    if samples <= 0:  # only those near the image, so that a wild box costs no more than a tame one
        first = _clamped((-1 - origin) * count / size - 2, last)
        last = _clamped((extent - origin) * count / size + 2, last)
    row, place = _ragged(np.maximum(last - first, 0))
    at = origin[row] + (place + first[row] + 0.5).astype(size.dtype) * size[row] / count[row]
    near = (at >= -1) & (at <= extent)
    row, at = row[near], at[near].clip(0, extent - 1)
    below = at.astype("int64")
    share = (at - below).astype(size.dtype)
    pixels = np.r_[below, np.minimum(below + 1, extent - 1)]
    return np.r_[row, row], pixels, np.r_[(1 - share) / count[row], share / count[row]]


def _spans(origin: Array, size: Array, bins: int, shift: Any, extent: int) -> tuple[Array, Array]:
    """For each box and bin along one axis, the first pixel that it touches and the one after."""
    edges = np.arange(bins + 1, dtype=size.dtype) * (size / bins)[:, None] + origin[:, None]
    first, after = np.floor(edges[:, :-1]) + shift, np.ceil(edges[:, 1:]) + shift
    return _clamped(first, extent), _clamped(after, extent)


def _covered(ends: Array, scale: float, bins: int, extent: int) -> tuple[Array, ...]:
    """Along one axis, (bin, pixel, weight) for a plain mean of whole pixels."""
    start, stop = _rounded(ends[0]) * scale, (_rounded(ends[1]) + 1) * scale
    first, after = _spans(start, np.maximum(stop - start, 0.1), bins, 0, extent)
    lengths = np.maximum(after - first, 0).ravel()
    row, place = _ragged(lengths)
    return row, first.ravel()[row] + place, (1 / lengths[row]).astype(ends.dtype)


def _matrix(
    boxes: Array, counts: Array, extents: Bins, bins: Bins, scale: float, samples: int, kind: str
) -> Any:
    """The weight of each pixel in each bin: the outer product of those along the two axes."""
    from scipy.sparse import csr_array

    images, axes = _images_of(boxes, counts), []
    for ends, n, extent in zip((boxes.T[1::2], boxes.T[::2]), bins, extents, strict=True):
        with np.errstate(all="ignore"):
            if kind == BY_POSITION:
                row, pixel, weight = _covered(ends, scale, n, extent)
            else:
                row, pixel, weight = _sampled(ends * scale, n, extent, samples, kind)
        axes.append(csr_array((weight, (row, pixel)), shape=(len(boxes) * n, extent)))
    down, across = axes
    box, i, j = np.indices((len(boxes), *bins)).reshape(3, -1)
    rows, columns = box * bins[0] + i, box * bins[1] + j
    widths = np.diff(across.indptr)[columns]
    lengths = np.diff(down.indptr)[rows] * widths
    run, place = _ragged(lengths)
    y, x = np.divmod(place, widths[run])
    y, x = y + down.indptr[rows][run], x + across.indptr[columns][run]
    pixels = (images[box][run] * extents[0] + down.indices[y]) * extents[1] + across.indices[x]
    depth = math.prod(bins) if kind == BY_POSITION else 1
    parts = down.data[y] * across.data[x], pixels * depth + run % depth, np.r_[0, lengths.cumsum()]
    return csr_array(parts, shape=(len(box), len(counts) * math.prod(extents) * depth))


def _infer_pooled(
    x: TensorType, boxes: TensorType, counts: TensorType, *, bins: Bins, kind: str = "", **_: Any
) -> TensorType:
    rules.require_kind(x, "f", "the input")
    rules.require_kind(boxes, "f", "boxes")
    rules.require_kind(counts, "ui", "boxes_num")
    if x.ndim != 4 or boxes.ndim != 2 or not rules.agree(boxes.shape[1], 4):
        raise ValueError(
            f"expected images [N, C, H, W] and boxes [R, 4], not {list(x.shape)} and "
            f"{list(boxes.shape)}"
        )
    if counts.ndim != 1 or not rules.agree(counts.shape[0], x.shape[0]):
        raise ValueError(f"boxes_num of shape {list(counts.shape)} is not for {x.shape[0]} images")
    if min(bins) < 1:
        raise ValueError(f"output_size must be positive, but got {list(bins)}")
    channels = x.shape[1]
    if kind == BY_POSITION and channels != UNKNOWN:
        channels, spare = divmod(channels, math.prod(bins))
        if spare:
            raise ValueError(f"{x.shape[1]} channels cannot be shared among {list(bins)} bins")
    return x.with_shape((boxes.shape[0], channels, *bins))


@operation(_infer_pooled)
def region_mean(
    x: Node, boxes: Node, counts: Node, *, bins: Bins, scale: float, samples: int, kind: str
) -> Node:
    """The mean of each bin of each box. `counts` says how many boxes each image has."""
    images, channels, height, width = x.shape
    depth = math.prod(bins) if kind == BY_POSITION else 1
    channels //= depth

    def run(pixels: Array, boxes: Array, counts: Array) -> Array:
        matrix = _matrix(boxes, counts, (height, width), bins, scale, samples, kind)
        means = matrix @ pixels.reshape(matrix.shape[1], channels)
        return means.reshape(len(boxes), *bins, channels).astype(pixels.dtype, copy=False)

    x = build.permute(build.reshape(x, (images, channels, depth, height, width)), (0, 3, 4, 2, 1))
    result = tensor_type((boxes.shape[0], *bins, channels), x.dtype)
    (means,) = build.host("region_mean", run, (x, boxes, counts), [result])
    return build.permute(means, (0, 3, 1, 2))


@operation(lambda g, boxes, counts, like, **_: like.with_dtype(g.dtype))
def region_spread(
    g: Node,
    boxes: Node,
    counts: Node,
    like: Node,
    *,
    bins: Bins,
    scale: float,
    samples: int,
    kind: str,
) -> Node:
    """The transpose of `region_mean`: each bin's value is shared out among its pixels."""
    (images, all_channels, height, width), channels = like.shape, g.shape[1]
    shape = (images, height, width, all_channels // max(channels, 1), channels)

    def run(values: Array, boxes: Array, counts: Array) -> Array:
        matrix = _matrix(boxes, counts, (height, width), bins, scale, samples, kind)
        pixels = matrix.T @ values.reshape(matrix.shape[0], channels)
        return pixels.reshape(shape).astype(values.dtype, copy=False)

    inputs = (build.permute(g, (0, 2, 3, 1)), boxes, counts)
    (pixels,) = build.host("region_spread", run, inputs, [tensor_type(shape, g.dtype)])
    return build.reshape(build.permute(pixels, (0, 4, 3, 1, 2)), like.shape)


region_mean.derive(
    x=lambda g, boxes, counts, x_like, bins, scale, samples, kind: region_spread(
        g, boxes, counts, x_like, bins=bins, scale=scale, samples=samples, kind=kind
    )
)
region_spread.derive(
    g=lambda h, boxes, counts, bins, scale, samples, kind: region_mean(
        h, boxes, counts, bins=bins, scale=scale, samples=samples, kind=kind
    )
)


def _best_pixels(pixels: Array, first: Array, widths: Array, sizes: Array, pitch: int) -> Array:
    """For windows of falling size among rows of `pixels`, which row is largest in each channel."""
    best, steps = pixels[first], np.zeros((len(first), pixels.shape[1]), "int32")
    for turn in range(1, sizes[0]):
        live = np.count_nonzero(sizes > turn)
        step = (turn // widths[:live] * pitch + turn % widths[:live]).astype("int32")
        values = pixels[first[:live] + step]
        wins = (values > best[:live]) | (values != values)
        np.maximum(best[:live], values, out=best[:live])
        np.maximum(steps[:live], wins * step[:, None], out=steps[:live])
    return first[:, None] + steps


def _places_of_maxima(x: Array, boxes: Array, counts: Array, bins: Bins, scale: float) -> Array:
    (_, height, width, channels), corners, spans = x.shape, _rounded(boxes.T * scale), []
    for axis, (start, stop) in enumerate((corners[1::2], corners[::2])):
        size = np.maximum(stop - start + 1, 1)
        spans.append(_spans(0 * size, size, bins[axis], start[:, None], x.shape[1 + axis]))
    box, i, j = np.indices((len(boxes), *bins)).reshape(3, -1)
    (top, bottom), (left, right) = [e[box, i] for e in spans[0]], [e[box, j] for e in spans[1]]
    images, widths = _images_of(boxes, counts)[box], right - left
    first, sizes = (images * height + top) * width + left, (bottom - top) * widths
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    places, plane = np.full((len(box), channels), -1, "int64"), height * width
    pixels, together = np.ascontiguousarray(x).reshape(-1, channels), _CACHED // channels + 1
    for start in range(0, len(order), together):
        some = order[start : start + together]
        rows = _best_pixels(pixels, first[some], widths[some], sizes[some], width)
        places[some] = rows + (images[some, None] * (channels - 1) + np.arange(channels)) * plane
    return places.reshape(len(boxes), *bins, channels)


@operation(lambda *types, **attrs: _infer_pooled(*types, **attrs).with_dtype(dtypes.int64))
def region_argmax(x: Node, boxes: Node, counts: Node, *, bins: Bins, scale: float) -> Node:
    """Where in the flattened `x` each bin's largest value stands, or -1 if the bin is empty."""
    run = functools.partial(_places_of_maxima, bins=bins, scale=scale)
    result = tensor_type((boxes.shape[0], *bins, x.shape[1]), dtypes.int64)
    inputs = (build.permute(x, (0, 2, 3, 1)), boxes, counts)
    return build.permute(build.host("region_argmax", run, inputs, [result])[0], (0, 3, 1, 2))
