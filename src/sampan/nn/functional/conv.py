"""Convolutions and transposed convolutions in one to three dimensions."""

from __future__ import annotations

import functools
import warnings
from typing import Any, NamedTuple

from sampan.engine.eager.autocast import following
from sampan.engine.eager.inplace import prefer_layout
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import Shape
from sampan.engine.ir.views import Order
from sampan.engine.ops import convolution, elementwise
from sampan.engine.ops.windows import Sliding
from sampan.nn.functional import spatial
from sampan.nn.functional.spatial import frozen, per_axis
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


class _Setup(NamedTuple):
    caller: str
    sliding: Sliding
    channels_last: bool
    weight_order: Order


@functools.lru_cache(maxsize=1024)
def _setup(rank: int, suffix: str, stride: Any, padding: Any, dilation: Any, layout: str) -> _Setup:
    caller = f"conv{rank}d{suffix}"
    last = spatial.is_channels_last(caller, layout, rank)
    sliding = Sliding(
        per_axis(caller, "stride", stride, rank),
        spatial.parse_padding(caller, padding, rank, last),
        per_axis(caller, "dilation", dilation, rank),
    )
    if min(*sliding.strides, *sliding.dilations) < 1:
        raise ValueError(f"{caller}: stride {stride} and dilation {dilation} must be positive")
    if sliding.padding == "SAME" and max(sliding.dilations) > 1:
        # Published weights, such as ESPNet's, were trained under this rule of Paddle's.
        warnings.warn(
            f"{caller}: as in Paddle, padding 'SAME' turns the dilation {dilation} off; give the "
            "padding in numbers to dilate",
            stacklevel=2,
        )
        sliding = sliding._replace(dilations=(1,) * rank)
    return _Setup(caller, sliding, last, convolution.weight_order(rank + 2))


def _prepared(setup: _Setup, x: Tensor, weight: Tensor) -> Tensor:
    ndim = len(setup.weight_order)
    if not x.ndim == weight.ndim == ndim:
        raise ValueError(
            f"{setup.caller}: the input {list(x.shape)} and the weight {list(weight.shape)} must "
            f"both have {ndim} dimensions"
        )
    prefer_layout(weight, setup.weight_order)
    return spatial.to_channels_first(x) if setup.channels_last else x


def _finished(setup: _Setup, y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is not None:
        _, channels, *extents = y._type.shape
        shape = (1, channels) + (1,) * len(extents)
        bias = spatial.laid_out(setup.caller, "the bias", following(bias, y), shape, channels)
        y = elementwise.add(y, bias)
    return spatial.to_channels_last(y) if setup.channels_last else y


def convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
) -> Tensor:
    """A convolution over `rank` spatial axes."""
    setup = _setup(rank, "", frozen(stride), frozen(padding), frozen(dilation), data_format)
    y = convolution.conv(_prepared(setup, x, weight), weight, sliding=setup.sliding, groups=groups)
    return _finished(setup, y, bias)


def _padding_to_reach(
    caller: str, size: Any, extents: Shape, kernel: Shape, sliding: Sliding
) -> Shape:
    """The output padding with which a transposed convolution's result has this size."""
    wanted = per_axis(caller, "output_size", size, len(kernel))
    axes = zip(
        extents,
        sliding.strides,
        sliding.spans(kernel),
        sliding.widths(extents, kernel),
        strict=True,
    )
    least = [(n - 1) * stride + span - sum(widths) for n, stride, span, widths in axes]
    extra = tuple(a - b for a, b in zip(wanted, least, strict=True))
    if not all(0 <= n < stride for n, stride in zip(extra, sliding.strides, strict=True)):
        raise ValueError(
            f"{caller}: output_size {list(wanted)} must be {least}, or exceed that by less than "
            f"the stride {list(sliding.strides)}"
        )
    return extra


@postponable
def convolve_transposed(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    output_padding: Any,
    dilation: Any,
    groups: int,
    output_size: Any,
    data_format: str,
) -> Tensor:
    """A transposed convolution over `rank` spatial axes."""
    setup = _setup(
        rank, "_transpose", frozen(stride), frozen(padding), frozen(dilation), data_format
    )
    x, sliding = _prepared(setup, x, weight), setup.sliding
    extents, kernel = x._type.shape[2:], weight._type.shape[2:]
    if sliding.padding == "SAME":
        sliding = sliding._replace(padding=tuple(sliding.widths(known(extents), kernel)))
    extra = per_axis(setup.caller, "output_padding", output_padding, rank)
    if output_size is not None:
        if any(extra):
            raise ValueError(f"{setup.caller}: give output_padding or output_size, not both")
        extra = _padding_to_reach(setup.caller, output_size, known(extents), kernel, sliding)
    y = convolution.conv_transpose(x, weight, sliding=sliding, groups=groups, output_padding=extra)
    return _finished(setup, y, bias)


@aliased
def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Convolve sequences with a weight of shape [out, in / groups, k]."""
    return convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


@aliased
def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    output_size: Any = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv1d`, with a weight of shape [in, out / groups, k]."""
    return convolve_transposed(
        1,
        x,
        weight,
        bias,
        stride,
        padding,
        output_padding,
        dilation,
        groups,
        output_size,
        data_format,
    )


@aliased
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Convolve images with a weight of shape [out, in / groups, kh, kw]."""
    return convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


@aliased
def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    output_size: Any = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv2d`, with a weight of shape [in, out / groups, kh, kw]."""
    return convolve_transposed(
        2,
        x,
        weight,
        bias,
        stride,
        padding,
        output_padding,
        dilation,
        groups,
        output_size,
        data_format,
    )


@aliased
def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Convolve volumes with a weight of shape [out, in / groups, kd, kh, kw]."""
    return convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


@aliased
def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    output_size: Any = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv3d`, with a weight of shape [in, out / groups, kd, kh, kw]."""
    return convolve_transposed(
        3,
        x,
        weight,
        bias,
        stride,
        padding,
        output_padding,
        dilation,
        groups,
        output_size,
        data_format,
    )
