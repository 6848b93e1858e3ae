"""Convolutions, pooling, norms, resizing and dropout."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import sampan as paddle
from sampan.engine.eager.tensor import Tensor, upload
from sampan.formats.operators.meaning import define, means
from sampan.nn import functional as F
from sampan.nn.functional import adaptive_pooling, conv, pooling, spatial
from sampan.nn.functional.padding import LAYOUTS

Ints = Sequence[int]

CONVOLUTIONS = "conv2d depthwise_conv2d conv3d"
TRANSPOSED_CONVOLUTIONS = "conv2d_transpose depthwise_conv2d_transpose conv3d_transpose"

_SLIDING = """strides:i32[] paddings:i32[] padding_algorithm:str=EXPLICIT dilations:i32[]
    groups:i32=1 data_format:str=NCHW"""
_POOLING = """strides:i64[] paddings:i64[] ceil_mode:bool=False exclusive:bool=True
    data_format:str=NCHW pooling_type:str global_pooling:bool=False adaptive:bool=False
    padding_algorithm:str=EXPLICIT"""


def has_channels_last(data_format: str) -> bool:
    """Files also have "AnyLayout", and "NCHW" for tensors of any rank."""
    return data_format.endswith("C") and data_format != "NC"


def _layout(x: Tensor, data_format: str) -> str:
    return LAYOUTS[x.ndim][has_channels_last(data_format)] if x.ndim > 2 else "NC"


def _padding(paddings: Ints, algorithm: str) -> Any:
    return paddings if algorithm == "EXPLICIT" else algorithm


@means(CONVOLUTIONS, f"x filter | {_SLIDING}")
def _conv(
    x: Tensor,
    weight: Tensor,
    strides: Ints,
    paddings: Ints,
    algorithm: str,
    dilations: Ints,
    groups: int,
    data_format: str,
) -> Tensor:
    dilation = 1 if algorithm == "SAME" else dilations  # as the model was trained under Paddle
    padding, layout = _padding(paddings, algorithm), _layout(x, data_format)
    return conv.convolve(len(strides), x, weight, None, strides, padding, dilation, groups, layout)


def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    size: Ints,
    extra: Ints,
    strides: Ints,
    paddings: Ints,
    algorithm: str,
    dilations: Ints,
    groups: int,
    data_format: str,
) -> Tensor:
    dilation = 1 if algorithm == "SAME" else dilations
    sliding = strides, _padding(paddings, algorithm), 0 if size else extra or 0, dilation
    return conv.convolve_transposed(
        len(strides), x, weight, None, *sliding, groups, size or None, _layout(x, data_format)
    )


define(
    "conv2d_transpose depthwise_conv2d_transpose",
    f"x filter output_size:ints? | output_padding:i32[]=[] {_SLIDING}",
    _conv_transpose,
)
define(
    "conv3d_transpose",
    f"x filter | output_size:i32[]=[] output_padding:i32[]=[] {_SLIDING}",
    _conv_transpose,
)


@means("pool2d", f"x kernel_size:ints | {_POOLING}")
@means("pool3d", f"x | kernel_size:i64[] {_POOLING}")
def _pool(
    x: Tensor,
    kernel: Any,
    strides: Ints,
    paddings: Ints,
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    kind: str,
    whole: bool,
    adaptive: bool,
    algorithm: str,
) -> Tensor:
    rank, layout = x.ndim - 2, _layout(x, data_format)
    if kind not in ("avg", "max"):
        raise NotImplementedError(f"pooling of the type {kind!r} is not supported")
    if whole or adaptive:
        bins = 1 if whole else kernel
        if kind == "avg":
            return adaptive_pooling.bin_averages(rank, x, bins, layout)
        last = has_channels_last(layout)
        y = adaptive_pooling.bin_maxima(
            rank, spatial.to_channels_first(x) if last else x, bins, False
        )
        return spatial.to_channels_last(y) if last else y
    window = rank, x, kernel, strides, _padding(paddings, algorithm)
    if kind == "max":
        return pooling.pool_maxima(*window, False, ceil_mode, layout)
    return pooling.pool_averages(*window, ceil_mode, exclusive, None, layout)


@means(
    "max_pool2d_with_index max_pool3d_with_index",
    """x | kernel_size:i32[] strides:i32[] paddings:i32[] global_pooling:bool=False
    adaptive:bool=False ceil_mode:bool=False -> out mask""",
)
def _pool_with_positions(
    x: Tensor, kernel: Ints, strides: Ints, paddings: Ints, whole: bool, adaptive: bool, ceil: bool
) -> Any:
    if whole or adaptive:
        return adaptive_pooling.bin_maxima(x.ndim - 2, x, 1 if whole else kernel, True)
    layout = _layout(x, "NCHW")
    return pooling.pool_maxima(x.ndim - 2, x, kernel, strides, paddings, True, ceil, layout)


def uses_stored_statistics(is_test: bool, use_global_stats: bool, trainable: bool) -> bool:
    """Whether a batch norm with these attributes leaves the batch's own moments aside."""
    return bool(use_global_stats or (is_test and not trainable))


@means(
    "batch_norm sync_batch_norm",
    """x mean variance scale? bias? | momentum:f32=0.9 epsilon:f32=1e-5 data_format:str=NCHW
    is_test:bool=False use_global_stats:bool=False trainable_statistics:bool=False
    -> out -mean -variance -saved_mean -saved_variance -reserve:uint8""",
)
def _batch_norm(x: Tensor, *arguments: Any) -> Tensor:
    mean, variance, scale, bias, momentum, epsilon, data_format, *phase = arguments
    training, layout = not uses_stored_statistics(*phase), _layout(x, data_format)
    return F.batch_norm(x, mean, variance, scale, bias, training, momentum, epsilon, layout)


@means(
    "layer_norm", "x scale? bias? | epsilon:f32=1e-5 begin_norm_axis:i32=1 -> out -mean -variance"
)
def _layer_norm(x: Tensor, scale: Any, bias: Any, epsilon: float, first: int) -> Tensor:
    return F.layer_norm(x, x.shape[first:], scale, bias, epsilon)


@means(
    "group_norm",
    "x scale? bias? | epsilon:f64=1e-5 groups:i32 data_format:str=NCHW -> out -mean -variance",
)
def _group_norm(x: Tensor, scale: Any, bias: Any, epsilon: float, groups: int, layout: str) -> Any:
    return F.group_norm(x, groups, epsilon, scale, bias, _layout(x, layout))


@means("instance_norm", "x scale? bias? | epsilon:f32=1e-5 -> out -mean -variance")
def _instance_norm(x: Tensor, scale: Any, bias: Any, epsilon: float) -> Tensor:
    return F.instance_norm(x, None, None, scale, bias, eps=epsilon, data_format=_layout(x, "NCHW"))


@means("affine_channel", "x scale bias | data_layout:str=NCHW")
def _affine_channel(x: Tensor, scale: Tensor, bias: Tensor, layout: str) -> Tensor:
    shape = [-1] + [1] * (0 if has_channels_last(layout) else x.ndim - 2)
    return x * scale.reshape(shape) + bias.reshape(shape)


@means(
    "dropout",
    """x seed_tensor? p:number | is_test:bool=False mode:str=downgrade_in_infer
    | seed:i32=0 fix_seed:bool=False -> out -mask:uint8""",
    is_random=True,
)
def _dropout(x: Tensor, seed: Any, p: float, is_test: bool, mode: str) -> Tensor:
    mode = mode if mode == "upscale_in_train" else "downscale_in_infer"
    return F.dropout(x, p, training=not is_test, mode=mode)


def _nearest_with_corners(x: Tensor, sizes: Ints, first: int) -> Tensor:
    """Paddle 2's default, which `interpolate` no longer offers."""
    for axis, size in enumerate(sizes, first):
        step = np.float32((x.shape[axis] - 1) / max(size - 1, 1))
        nearest = (step * np.arange(size, dtype=np.float32) + 0.5).astype(np.int64)
        x = paddle.index_select(x, upload(nearest), axis)
    return x


def _resize(
    mode: str,
    x: Tensor,
    size: Ints | None,
    sizes: Ints | None,
    factors: Sequence[float] | None,
    data_format: str,
    *attributes: Any,
) -> Tensor:
    *fixed, scale, align_corners, align_mode = attributes
    rank, last = x.ndim - 2, has_channels_last(data_format)
    size, scale = sizes or size, list(factors or scale)
    if not size and min(scale, default=0) <= 0:
        size = fixed[-rank:]
    scale = scale * rank if len(scale) == 1 else scale
    if mode == "nearest" and align_corners:
        scaled = (int(n * f) for n, f in zip(x.shape[2 - last :], scale, strict=False))
        return _nearest_with_corners(x, size or list(scaled), 2 - last)
    options = mode, align_corners, align_mode, _layout(x, data_format)
    return F.interpolate(x, size or None, None if size else scale, *options)


RESIZINGS = ("nearest", "linear", "bilinear", "trilinear", "bicubic")
for _mode in RESIZINGS:
    define(
        f"{_mode}_interp",
        f"""x out_size:ints? size_tensor:scalars? scale_tensor:numbers? | data_format:str=NCHW
        out_d:i32=-1 out_h:i32=-1 out_w:i32=-1 scale:f64[]=[] align_corners:bool=True
        align_mode:i32=1 | interp_method:str={_mode}""",
        functools.partial(_resize, _mode),
    )

define("pixel_shuffle", "x | upscale_factor:i32 data_format:str=NCHW", F.pixel_shuffle)
define("pixel_unshuffle", "x | downscale_factor:i32 data_format:str=NCHW", F.pixel_unshuffle)
define("channel_shuffle", "x | groups:i32 data_format:str=NCHW", F.channel_shuffle)
define(
    "grid_sample",
    "x grid | mode:str=bilinear padding_mode:str=zeros align_corners:bool=True",
    F.grid_sample,
)
define("unfold", "x | kernel_sizes:i32[] strides:i32[] paddings:i32[] dilations:i32[]", F.unfold)
define(
    "fold",
    "x | output_sizes:i32[] kernel_sizes:i32[] strides:i32[] paddings:i32[] dilations:i32[]",
    F.fold,
)
define("affine_grid", "theta output_shape:ints | align_corners:bool", F.affine_grid)
define(
    "temporal_shift",
    "x | seg_num:i32 shift_ratio:f32 data_format:str",
    lambda x, segments, ratio, layout: F.temporal_shift(x, segments, ratio, data_format=layout),
)


@means("unpool", "x indices output_size:ints | ksize:i32[] strides:i32[] padding:i32[]")
@means("unpool3d", "x indices | output_size:i32[] ksize:i32[] strides:i32[] paddings:i32[]")
def _unpool(x: Tensor, indices: Tensor, size: Ints, *window: Any) -> Tensor:
    given = size if min(size) > 0 else None
    kernel, strides, paddings = window
    layout = _layout(x, "NCHW")
    return pooling.unpool_maxima(x.ndim - 2, x, indices, kernel, strides, paddings, layout, given)
