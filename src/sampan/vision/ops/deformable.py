"""Convolution whose taps are each moved by a computed offset (Dai and others, 2017)."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import arange
from sampan.engine.ops.elementwise import where, widen
from sampan.engine.ops.indexing import Bounds, take
from sampan.nn.functional.spatial import per_axis, require_rank
from sampan.nn.functional.warping import _neighbours
from sampan.nn.layer.conv import _ConvNd
from sampan.tensor.postponing import known
from sampan.vision.ops._declared import declared, of

_INSIDE = Bounds("deform_conv2d", checks=False)


def _interpolated(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`x` [N, H, W, parts, C] at positions [N, ..., parts], as [N, ..., parts, C]; 0 outside."""
    images, height, width, parts, channels = x.shape
    pixels = x.reshape([images * height * width * parts, channels])
    image = arange(0, height * width * parts, count=images, dtype=dtypes.int64)
    first = image.reshape([images, 1, 1, 1, 1]) + arange(0, 1, count=parts, dtype=dtypes.int64)
    terms = []
    for (row, down), (column, across) in itertools.product(
        _neighbours(rows, "bilinear"), _neighbours(columns, "bilinear")
    ):
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        i, j = (where(inside, place, 0).astype(dtypes.int64) for place in (row, column))
        values = take(pixels, first + (i * width + j) * parts, axis=0, bounds=_INSIDE)
        terms.append(values * where(inside, down * across, 0).unsqueeze(-1))
    return sum(terms[1:], terms[0])


@as_operator("deformable_conv")
@declared(lambda a: of(a.x.dtype, a.x.shape[0], a.weight.shape[0], *a.offset.shape[2:]))
def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution that reads each tap at a (y, x) `offset`, and scales it by `mask` if given.

    Both have a channel (`offset` two) for each deformable group and tap.
    """
    for tensor in (x, offset, weight):
        require_rank("deform_conv2d", tensor, 4)
    (images, channels, *extents), (filters, fan_in, *kernel) = known(x.shape), known(weight.shape)
    if channels != fan_in * groups or filters % groups or channels % deformable_groups:
        raise ValueError(
            f"deform_conv2d: an input {list(x.shape)} and a weight {list(weight.shape)} do not fit "
            f"{groups} groups and {deformable_groups} deformable groups"
        )
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    steps, pads, gaps = (per_axis("deform_conv2d", *option, 2) for option in options.items())
    geometry = zip(extents, kernel, steps, pads, gaps, strict=True)
    size = [(n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in geometry]
    taps, parts = kernel[0] * kernel[1], deformable_groups

    def by_position(what: str, given: Tensor, each: int) -> Tensor:
        wanted = [images, parts * taps * each, *size]
        if list(known(given.shape)) != wanted:
            raise ValueError(
                f"deform_conv2d: {what} must have shape {wanted}, not {list(given.shape)}"
            )
        split = widen(given).reshape([images, parts, taps, each, *size])
        return split.transpose([3, 0, 4, 5, 2, 1])

    moves, positions = by_position("offset", offset, 2), []
    for axis, tap in enumerate(np.indices(kernel).reshape(2, taps)):
        line = np.arange(size[axis])[:, None] * steps[axis] - pads[axis] + tap * gaps[axis]
        regular = upload(np.expand_dims(line, (1 - axis, 3)), moves.dtype)
        positions.append(moves[axis] + regular)
    pixels = widen(x).transpose([0, 2, 3, 1]).reshape([images, *extents, parts, channels // parts])
    samples = _interpolated(pixels, *positions)
    if mask is not None:
        samples = samples * by_position("mask", mask, 1)[0].unsqueeze(-1)
    count = images * size[0] * size[1]
    patches = samples.reshape([count, taps, groups, fan_in]).transpose([2, 0, 1, 3])
    matrix = widen(weight).reshape([groups, filters // groups, fan_in, taps])
    matrix = matrix.transpose([0, 3, 2, 1]).reshape([groups, taps * fan_in, filters // groups])
    result = patches.reshape([groups, count, taps * fan_in]) @ matrix
    result = result.transpose([1, 0, 2]).reshape([images, *size, filters])
    if bias is not None:
        result = result + bias
    return result.transpose([0, 3, 1, 2]).astype(x.dtype)


class DeformConv2D(_ConvNd):
    """`deform_conv2d` with a weight and a bias of its own."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        shape = (in_channels, out_channels, kernel_size)
        rest: Any = {"groups": groups, "weight_attr": weight_attr, "bias_attr": bias_attr}
        super().__init__(*shape, False, 2, stride, padding, dilation=dilation, **rest)
        self._deformable_groups = deformable_groups

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:  # type: ignore[override]
        geometry = (self._stride, self._padding, self._dilation)
        groups = (self._deformable_groups, self._groups)
        return deform_conv2d(x, offset, self.weight, self.bias, *geometry, *groups, mask)
