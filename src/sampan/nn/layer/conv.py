"""Convolutions as layers."""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional import spatial
from sampan.nn.functional.conv import convolve, convolve_transposed
from sampan.nn.functional.padding import pad
from sampan.nn.initializer import Normal
from sampan.nn.layer.layers import Layer
from sampan.tensor.variants import aliased

__all__ = [
    "Conv1D",
    "Conv1DTranspose",
    "Conv1d",
    "Conv2D",
    "Conv2DTranspose",
    "Conv2d",
    "Conv3D",
    "Conv3DTranspose",
    "Conv3d",
]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Layer):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        transposed: bool,
        dims: int,
        stride: Any = 1,
        padding: Any = 0,
        padding_mode: str = "zeros",
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        caller = type(self).__name__
        if weight_attr is False:
            raise AssertionError(f"{caller}: weight_attr cannot be False")
        if padding_mode not in _PADDING_MODES:
            raise ValueError(
                f"{caller}: padding_mode must be one of {_PADDING_MODES}, not {padding_mode!r}"
            )
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{caller}: {in_channels} and {out_channels} channels cannot form {groups} groups"
            )
        last = spatial.is_channels_last(caller, data_format, dims)
        widths = spatial.parse_padding(caller, spatial.frozen(padding), dims, last)
        if padding_mode != "zeros":
            if isinstance(widths, str):
                raise TypeError(f"{caller}: padding_mode {padding_mode!r} needs padding in numbers")
            self._reversed_padding_repeated_twice = [n for pair in widths[::-1] for n in pair]
        self._in_channels, self._out_channels, self._groups = in_channels, out_channels, groups
        self._kernel_size = list(spatial.per_axis(caller, "kernel_size", kernel_size, dims))
        self._stride = list(spatial.per_axis(caller, "stride", stride, dims))
        self._dilation = list(spatial.per_axis(caller, "dilation", dilation, dims))
        self._padding, self._padding_mode = padding, padding_mode
        self.output_padding = output_padding
        self._data_format, self._channel_dim = data_format, dims + 1 if last else 1
        self._param_attr, self._bias_attr = weight_attr, bias_attr

        if transposed:
            shape, default = [in_channels, out_channels // groups], None
        else:
            shape = [out_channels, in_channels // groups]
            default = Normal(0.0, math.sqrt(2 / max(in_channels * math.prod(self._kernel_size), 1)))
        self.weight = self.create_parameter(
            shape + self._kernel_size,
            weight_attr,
            dtype,
            default_initializer=default,
            device=device,
        )
        self.bias = self.create_parameter([out_channels], bias_attr, dtype, is_bias=True)
        self._dtype = self.weight.dtype.label

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        padding, layout = self._padding, self._data_format
        if self._padding_mode != "zeros":
            widths, padding = self._reversed_padding_repeated_twice, 0
            x = pad(x, widths, self._padding_mode, data_format=layout)
        return convolve(
            len(self._stride),
            x,
            self.weight,
            self.bias,
            self._stride,
            padding,
            self._dilation,
            self._groups,
            layout,
        )

    def extra_repr(self) -> str:
        ones = [1] * len(self._stride)
        with_defaults = {
            "kernel_size": (self._kernel_size, None),
            "stride": (self._stride, ones),
            "padding": (self._padding, 0),
            "padding_mode": (self._padding_mode, "zeros"),
            "output_padding": (self.output_padding, 0),
            "dilation": (self._dilation, ones),
            "groups": (self._groups, 1),
            "data_format": (self._data_format, None),
        }
        shown = {key: value for key, (value, default) in with_defaults.items() if value != default}
        return f"{self._in_channels}, {self._out_channels}, {self._describe(**shown)}"


class _ConvTransposeNd(_ConvNd):
    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        extra = self.output_padding if output_size is None else 0
        return convolve_transposed(
            len(self._stride),
            x,
            self.weight,
            self.bias,
            self._stride,
            self._padding,
            extra,
            self._dilation,
            self._groups,
            output_size,
            self._data_format,
        )


class Conv1D(_ConvNd):
    """A convolution over sequences."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            False,
            1,
            stride,
            padding,
            padding_mode,
            0,
            dilation,
            groups,
            weight_attr,
            bias_attr if bias else False,
            data_format,
            device,
            dtype,
        )


class Conv1DTranspose(_ConvTransposeNd):
    """A transposed convolution over sequences."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        dilation: Any = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            True,
            1,
            stride,
            padding,
            "zeros",
            output_padding,
            dilation,
            groups,
            weight_attr,
            bias_attr,
            data_format,
        )


class Conv2D(_ConvNd):
    """A convolution over images."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            False,
            2,
            stride,
            padding,
            padding_mode,
            0,
            dilation,
            groups,
            weight_attr,
            bias_attr if bias else False,
            data_format,
            device,
            dtype,
        )


class Conv2DTranspose(_ConvTransposeNd):
    """A transposed convolution over images."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            True,
            2,
            stride,
            padding,
            "zeros",
            output_padding,
            dilation,
            groups,
            weight_attr,
            bias_attr,
            data_format,
        )


class Conv3D(_ConvNd):
    """A convolution over volumes."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            False,
            3,
            stride,
            padding,
            padding_mode,
            0,
            dilation,
            groups,
            weight_attr,
            bias_attr if bias else False,
            data_format,
            device,
            dtype,
        )


class Conv3DTranspose(_ConvTransposeNd):
    """A transposed convolution over volumes."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            True,
            3,
            stride,
            padding,
            "zeros",
            output_padding,
            dilation,
            groups,
            weight_attr,
            bias_attr,
            data_format,
        )


Conv1d, Conv2d, Conv3d = Conv1D, Conv2D, Conv3D
