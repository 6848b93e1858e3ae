"""The layers of networks: those that make parameters, pooling, dropout and resizing."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan import Tensor
from sampan.legacy.fluid._mode import state
from sampan.legacy.fluid.layers.activation import activated
from sampan.legacy.fluid.layers.arrays import ids_of
from sampan.nn import functional as F
from sampan.static import nn

__all__ = [
    "adaptive_pool2d", "batch_norm", "bilinear_tensor_product", "conv2d", "conv2d_transpose",
    "conv3d", "conv3d_transpose", "dropout", "embedding", "fc", "group_norm", "image_resize",
    "layer_norm", "pad2d", "pool2d", "resize_bilinear", "resize_nearest",
]  # fmt: skip


def _with_old_activations(layer: Callable[..., Tensor]) -> Callable[..., Tensor]:
    signature = inspect.signature(layer)

    @functools.wraps(layer)
    def apply(*args: Any, **kwargs: Any) -> Tensor:
        arguments = signature.bind(*args, **kwargs).arguments
        act = arguments.pop("act", None)
        return activated(layer(**arguments), act)

    return apply


conv2d = _with_old_activations(nn.conv2d)
conv3d = _with_old_activations(nn.conv3d)
conv2d_transpose = _with_old_activations(nn.conv2d_transpose)
conv3d_transpose = _with_old_activations(nn.conv3d_transpose)
bilinear_tensor_product = _with_old_activations(nn.bilinear_tensor_product)
batch_norm = _with_old_activations(nn.batch_norm)
layer_norm = _with_old_activations(nn.layer_norm)
group_norm = _with_old_activations(nn.group_norm)


def fc(
    input: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A new linear map of the axes from `num_flatten_dims` on, then the activation `act`."""
    return activated(nn.fc(input, size, num_flatten_dims, param_attr, bias_attr, name=name), act)


def embedding(
    input: Tensor,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: Any = "float32",
) -> Tensor:
    """The rows of a new table, in place of the ids' last axis of extent 1."""
    ids = ids_of(input)
    return nn.embedding(ids, size, is_sparse, is_distributed, padding_idx, param_attr, dtype)


def _is_max(pool_type: str) -> bool:
    if pool_type not in ("max", "avg"):
        raise ValueError(f"pool_type must be 'max' or 'avg', but got {pool_type!r}")
    return pool_type == "max"


def pool2d(
    input: Tensor,
    pool_size: Any = -1,
    pool_type: str = "max",
    pool_stride: Any = 1,
    pool_padding: Any = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Tensor:
    """The maximum or the mean of each window, or with `global_pooling` of each whole image."""
    is_max = _is_max(pool_type)
    if global_pooling:
        axes = [2, 3] if data_format == "NCHW" else [1, 2]
        return input.max(axes, keepdim=True) if is_max else input.mean(axes, keepdim=True)
    if pool_size == -1:
        raise ValueError("pool2d: give pool_size, or set global_pooling")
    window = input, pool_size, pool_stride, pool_padding
    if is_max:
        return F.max_pool2d(*window, ceil_mode=ceil_mode, data_format=data_format)
    return F.avg_pool2d(*window, ceil_mode, exclusive, data_format=data_format)


def adaptive_pool2d(
    input: Tensor,
    pool_size: Any,
    pool_type: str = "max",
    require_index: bool = False,
    name: str | None = None,
) -> Any:
    """Pool each image down to `pool_size`."""
    if _is_max(pool_type):
        return F.adaptive_max_pool2d(input, pool_size, require_index)
    if require_index:
        raise ValueError("adaptive_pool2d: require_index needs pool_type='max'")
    return F.adaptive_avg_pool2d(input, pool_size)


def dropout(
    x: Tensor,
    dropout_prob: float,
    is_test: bool | None = None,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Tensor:
    """Zero elements at random. By default it is inference that scales, by `1 - dropout_prob`."""
    if seed:
        raise NotImplementedError("dropout: seed is not supported; use paddle.seed")
    modes = {"downgrade_in_infer": "downscale_in_infer", "upscale_in_train": "upscale_in_train"}
    if dropout_implementation not in modes:
        raise ValueError(f"dropout: {dropout_implementation!r} is not one of {list(modes)}")
    if is_test is None:
        is_test = sampan.in_dynamic_mode() and not state.training
    return F.dropout(x, dropout_prob, training=not is_test, mode=modes[dropout_implementation])


def pad2d(
    input: Tensor,
    paddings: Sequence[int] = (0, 0, 0, 0),
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Images with a border at the top, bottom, left and right: "constant", "reflect" or "edge"."""
    top, bottom, left, right = paddings
    mode = "replicate" if mode == "edge" else mode
    return F.pad(input, [left, right, top, bottom], mode, pad_value, data_format)


def image_resize(
    input: Tensor,
    out_shape: Any = None,
    scale: Any = None,
    name: str | None = None,
    resample: str = "BILINEAR",
    actual_shape: Tensor | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    """Images of another size. Unlike today's `interpolate`, it aligns corners by default."""
    size, mode = out_shape if actual_shape is None else actual_shape, resample.lower()
    scale = scale if size is None else None
    if mode == "nearest" and align_corners:
        return _nearest_by_corners(input, size, scale, data_format)
    return F.interpolate(input, size, scale, mode, align_corners, align_mode, data_format)


def _nearest_by_corners(x: Tensor, size: Any, scale: Any, data_format: str) -> Tensor:
    axes = (2, 3) if data_format == "NCHW" else (1, 2)
    if size is None and scale is None:
        raise ValueError("image_resize: give out_shape or scale")
    for i, axis in enumerate(axes):
        old = x.shape[axis]
        if old < 0:
            raise NotImplementedError("image_resize: align_corners needs a known height and width")
        new = int(old * scale if size is None else size[i])
        steps = max(new - 1, 1)
        x = x.index_select((sampan.arange(new) * (2 * (old - 1)) + steps) // (2 * steps), axis)
    return x


def resize_bilinear(
    input: Tensor,
    out_shape: Any = None,
    scale: Any = None,
    name: str | None = None,
    actual_shape: Tensor | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    """`image_resize` by bilinear interpolation."""
    options = actual_shape, align_corners, align_mode, data_format
    return image_resize(input, out_shape, scale, name, "BILINEAR", *options)


def resize_nearest(
    input: Tensor,
    out_shape: Any = None,
    scale: Any = None,
    name: str | None = None,
    actual_shape: Tensor | None = None,
    align_corners: bool = True,
    data_format: str = "NCHW",
) -> Tensor:
    """`image_resize` by the nearest pixel."""
    options = actual_shape, align_corners, 0, data_format
    return image_resize(input, out_shape, scale, name, "NEAREST", *options)
