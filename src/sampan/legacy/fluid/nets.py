"""Common groups of layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import Tensor
from sampan.legacy.fluid import layers

__all__ = ["glu", "img_conv_group", "simple_img_conv_pool"]


def simple_img_conv_pool(
    input: Tensor,
    num_filters: int,
    filter_size: Any,
    pool_size: Any,
    pool_stride: Any,
    pool_padding: Any = 0,
    pool_type: str = "max",
    global_pooling: bool = False,
    conv_stride: Any = 1,
    conv_padding: Any = 0,
    conv_dilation: Any = 1,
    conv_groups: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    use_cudnn: bool = True,
) -> Tensor:
    """A convolution, its activation, and a pooling."""
    geometry = filter_size, conv_stride, conv_padding, conv_dilation, conv_groups
    x = layers.conv2d(input, num_filters, *geometry, param_attr, bias_attr, act=act)
    return layers.pool2d(x, pool_size, pool_type, pool_stride, pool_padding, global_pooling)


def img_conv_group(
    input: Tensor,
    conv_num_filter: Sequence[int],
    pool_size: Any,
    conv_padding: Any = 1,
    conv_filter_size: Any = 3,
    conv_act: str | None = None,
    param_attr: Any = None,
    conv_with_batchnorm: Any = False,
    conv_batchnorm_drop_rate: Any = 0.0,
    pool_stride: Any = 1,
    pool_type: str = "max",
    use_cudnn: bool = True,
) -> Tensor:
    """Convolutions, each perhaps with batch norm and dropout, and then one pooling."""
    options = conv_padding, conv_filter_size, param_attr, conv_with_batchnorm
    columns = [
        x if isinstance(x, list | tuple) else [x] * len(conv_num_filter)
        for x in (*options, conv_batchnorm_drop_rate)
    ]
    x = input
    for filters, padding, size, attr, normed, rate in zip(conv_num_filter, *columns, strict=True):
        act = None if normed else conv_act
        x = layers.conv2d(x, filters, size, padding=padding, param_attr=attr, act=act)
        if normed:
            x = layers.batch_norm(x, conv_act)
            x = layers.dropout(x, rate) if rate else x
    return layers.pool2d(x, pool_size, pool_type, pool_stride)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    values, gates = layers.split(input, 2, dim)
    return values * gates.sigmoid()
