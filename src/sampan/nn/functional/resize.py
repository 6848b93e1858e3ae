"""Changing the spatial extents of images: interpolation, pixel shuffles and patches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape, tensor_type
from sampan.engine.ops.creation import arange, zeros_like
from sampan.engine.ops.elementwise import assign, cast, clip
from sampan.engine.ops.indexing import Bounds, put, take
from sampan.engine.ops.movement import Widths, flatten, pad, reshape, transpose, unsqueeze
from sampan.engine.ops.windows import Sliding
from sampan.nn.functional.padding import LAYOUTS
from sampan.nn.functional.resampling import Resampling, only_repeats, resample
from sampan.nn.functional.spatial import require_rank, to_channels_first, to_channels_last
from sampan.tensor.arguments import ShapeLike, as_ints, as_number
from sampan.tensor.manipulation import repeated
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased

__all__ = [
    "channel_shuffle",
    "fold",
    "interpolate",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
    "upsample",
]

# Each mode's kernel along one axis, and the ranks of tensor that it is for.
_MODES = {
    "nearest": ("nearest", (3, 4, 5)),
    "area": ("area", (3, 4, 5)),
    "linear": ("linear", (3,)),
    "bilinear": ("linear", (4,)),
    "trilinear": ("linear", (5,)),
    "bicubic": ("cubic", (4,)),
}
_PATCHES = Bounds("unfold", wraps=False)


def _first_spatial_axis(what: str, x: Tensor, data_format: str | None) -> int:
    if data_format is None:
        return 2
    layout = data_format.upper()
    layout = {"NCW": "NCL", "NWC": "NLC"}.get(layout, layout)
    if layout not in LAYOUTS[x.ndim]:
        raise ValueError(f"{what}: data_format {data_format!r} does not fit {list(x.shape)}")
    return 2 - LAYOUTS[x.ndim].index(layout)


def _per_axis(what: str, values: Any, rank: int) -> list[Any]:
    if isinstance(values, Tensor):
        values = host_array(values)
    if isinstance(values, np.ndarray):
        values = values.item() if values.size == 1 else values.ravel().tolist()
    if not isinstance(values, list | tuple):
        values = [values] * rank
    values = [as_number(value) for value in values]
    if len(values) != rank or min(values) <= 0:
        raise ValueError(f"interpolate: {what} must be {rank} positive numbers, not {values}")
    return values


@as_operator("interpolate", first_only=True)
@aliased
def interpolate(
    x: Tensor,
    size: ShapeLike | None = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize the spatial axes to `size`, or by `scale_factor`.

    Outputs sit at the centres of their cells. With `align_corners` the first and last sit on the
    first and last input; with `align_mode=1` linear ones sit at the starts of their cells.
    """
    kind, ranks = _MODES.get(mode.lower(), ("", ()))
    if x.ndim not in ranks:
        raise ValueError(f"interpolate: there is no mode {mode!r} for the shape {list(x.shape)}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: exactly one of size and scale_factor must be given")
    if align_mode not in (0, 1):
        raise ValueError(f"interpolate: align_mode must be 0 or 1, not {align_mode!r}")
    if align_corners and kind == "nearest":
        raise ValueError("interpolate: align_corners has no meaning in mode 'nearest'")
    if antialias and mode.lower() not in ("bilinear", "bicubic"):
        raise ValueError(f"interpolate: antialias needs 'bilinear' or 'bicubic', not {mode!r}")
    first, rank = _first_spatial_axis("interpolate", x, data_format), x.ndim - 2
    extents = known(x.shape[first : first + rank])
    scales: list[Any] = [None] * rank
    if size is None:
        scales = _per_axis("scale_factor", scale_factor, rank)
        sizes = [int(extent * scale) for extent, scale in zip(extents, scales, strict=True)]
    else:
        sizes = [int(n) for n in _per_axis("size", size, rank)]

    result = x
    if kind != "nearest" and x.dtype not in (dtypes.float32, dtypes.float64):
        result = cast(x, dtype=dtypes.float32)
    half_pixel = kind == "cubic" or align_mode == 0
    # The last axis first: its gathers are the dearest, and the tensor is usually growing.
    for i in reversed(range(rank)):
        extent, wanted, scale = extents[i], sizes[i], scales[i]
        if extent == 0 or wanted == 0:
            raise ValueError(f"interpolate: cannot resize {list(extents)} to {sizes}")
        scale = None if recompute_scale_factor else scale
        # A factor such as 1.1 moves the samples even of an axis whose size it leaves as it is.
        if extent == wanted and (scale in (None, 1) or sizes == list(extents)):
            continue
        how = Resampling(kind, extent, wanted, scale, bool(align_corners), half_pixel, antialias)
        if only_repeats(how):
            # Its gradient is a sum, where a gather's is a scatter.
            result = repeated(result, first + i, wanted // extent, interleave=True)
        else:
            result = resample(result, first + i, how)
    if result.dtype is x.dtype:
        return assign(result) if kind == "nearest" or result is x else result  # never a view
    if x.dtype.is_integer:  # a cubic overshoots
        result = clip(result, float(dtypes.lowest(x.dtype)), float(dtypes.highest(x.dtype)))
    return cast(result, dtype=x.dtype)


def upsample(
    x: Tensor,
    size: ShapeLike | None = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Another name for `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)


def check_shuffle(what: str, factor: int, data_format: str) -> None:
    """Refuse options that no shuffle can have."""
    if not isinstance(factor, int):
        raise TypeError(f"{what}: the factor must be an int, not {factor!r}")
    if factor < 1:
        raise ValueError(f"{what}: the factor must be positive, not {factor}")
    if data_format not in LAYOUTS[4]:
        raise ValueError(f"{what}: data_format must be 'NCHW' or 'NHWC', not {data_format!r}")


def _channels_first(what: str, x: Tensor, factor: int, data_format: str, divisors: Shape) -> Tensor:
    """`x` as NCHW, given that its C, H and W are multiples of `divisors`."""
    check_shuffle(what, factor, data_format)
    require_rank(what, x, 4)
    image = x if data_format == "NCHW" else to_channels_first(x)
    if any(n != UNKNOWN and n % d for n, d in zip(image.shape[1:], divisors, strict=True)):
        raise ValueError(f"{what}: the shape {list(x.shape)} does not divide by {factor}")
    return image


def _merged(x: Tensor, order: Shape, counts: Shape, data_format: str) -> Tensor:
    """An image whose C, H and W are made of `counts` axes each, after a transposition."""
    x = transpose(x, axes=order)
    for axis, count in enumerate(counts, 1):
        x = flatten(x, first=axis, last=axis + count - 1) if count > 1 else x
    return assign(x if data_format == "NCHW" else to_channels_last(x))


def _split(x: Tensor, axis: int, parts: Shape) -> Tensor:
    """One axis as several, of which one is given as -1."""
    known = -math.prod(parts)
    extent = x.shape[axis]
    parts = tuple(n if n != -1 or extent == UNKNOWN else extent // known for n in parts)
    if UNKNOWN not in x.shape:
        return reshape(x, shape=(*x.shape[:axis], *parts, *x.shape[axis + 1 :]))
    # Only extents before the split can be kept without knowing them.
    others = [a for a in range(x.ndim) if a != axis]
    x = reshape(transpose(x, axes=(*others, axis)), shape=(*(0,) * len(others), *parts))
    return transpose(x, axes=(*range(axis), *range(len(others), x.ndim), *range(axis, len(others))))


def pixel_shuffle(
    x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Spread each run of r * r channels over an r by r block of pixels."""
    r = upscale_factor
    x = _channels_first("pixel_shuffle", x, r, data_format, (r * r, 1, 1))
    return _merged(_split(x, 1, (-1, r, r)), (0, 1, 4, 2, 5, 3), (1, 2, 2), data_format)


def pixel_unshuffle(
    x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Undo `pixel_shuffle`."""
    r = downscale_factor
    x = _channels_first("pixel_unshuffle", x, r, data_format, (1, r, r))
    blocks = _split(_split(x, 3, (-1, r)), 2, (-1, r))
    return _merged(blocks, (0, 1, 3, 5, 2, 4), (3, 1, 1), data_format)


def channel_shuffle(
    x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Interleave the channels of `groups` groups."""
    x = _channels_first("channel_shuffle", x, groups, data_format, (groups, 1, 1))
    return _merged(_split(x, 1, (groups, -1)), (0, 2, 1, 3, 4), (2, 1, 1), data_format)


def _pair(what: str, value: Any) -> Shape:
    values = as_ints(value, what)
    if len(values) not in (1, 2):
        raise ValueError(f"{what} must be one or two integers, not {list(values)}")
    return values * (2 // len(values))


def _patches(
    extents: Shape, kernel_sizes: Any, strides: Any, paddings: Any, dilations: Any
) -> tuple[Widths, list[Tensor]]:
    """The border of an image, and for H and W the [tap, patch] positions in the padded one."""
    sides = as_ints(paddings, "paddings")
    top, left, bottom, right = sides if len(sides) == 4 else _pair("paddings", sides) * 2
    border = ((top, bottom), (left, right))
    kernel = _pair("kernel_sizes", kernel_sizes)
    sliding = Sliding(_pair("strides", strides), border, _pair("dilations", dilations))
    counts = sliding.positions(extents, kernel)
    positions = [
        unsqueeze(arange(0, dilation, count=taps, dtype=dtypes.int64), axes=(1,))
        + arange(0, stride, count=count, dtype=dtypes.int64)
        for taps, dilation, count, stride in zip(
            kernel, sliding.dilations, counts, sliding.strides, strict=True
        )
    ]
    return ((0, 0), (0, 0), *border), positions


@postponable
def unfold(
    x: Tensor,
    kernel_sizes: ShapeLike,
    strides: ShapeLike = 1,
    paddings: ShapeLike = 0,
    dilations: ShapeLike = 1,
    name: str | None = None,
) -> Tensor:
    """Every patch of [N, C, H, W] as a column of [N, C * kh * kw, patches]."""
    if x.ndim != 4:
        raise AssertionError(f"unfold: needs 4 dimensions, but got shape {list(x.shape)}")
    widths, (rows, columns) = _patches(
        known(x._type.shape[2:]), kernel_sizes, strides, paddings, dilations
    )
    x = take(pad(x, 0, widths=widths), columns, axis=3, bounds=_PATCHES)
    x = take(x, rows, axis=2, bounds=_PATCHES)
    return _merged(x, (0, 1, 2, 4, 3, 5), (3, 2), "NCHW")


@aliased
def fold(
    x: Tensor,
    output_sizes: ShapeLike,
    kernel_sizes: ShapeLike,
    strides: ShapeLike = 1,
    paddings: ShapeLike = 0,
    dilations: ShapeLike = 1,
    name: str | None = None,
) -> Tensor:
    """Add up columns like those of `unfold` into images of `output_sizes`."""
    if x.ndim != 3:
        raise AssertionError(f"fold: needs 3 dimensions, but got shape {list(x.shape)}")
    extents = _pair("output_sizes", output_sizes)
    widths, (rows, columns) = _patches(extents, kernel_sizes, strides, paddings, dilations)
    (kh, down), (kw, across) = rows.shape, columns.shape
    if known(x.shape)[1] % (kh * kw) or x.shape[2] != down * across:
        raise ValueError(
            f"fold: the shape {list(x.shape)} is not that of {down} by {across} patches "
            f"of {kh} by {kw}"
        )
    x = _split(_split(x, 2, (down, -1)), 1, (-1, kh, kw))
    x = transpose(x, axes=(0, 1, 2, 4, 3, 5))
    for axis, index in ((2, rows), (3, columns)):
        padded = extents[axis - 2] + sum(widths[axis])
        blank = tensor_type((*x.shape[:axis], padded, *x.shape[axis + 2 :]), x.dtype)
        x = put(zeros_like(blank), index, x, axis=axis, combine="add", bounds=_PATCHES)
    return pad(x, 0, widths=tuple((-before, -after) for before, after in widths))
