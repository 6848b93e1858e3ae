"""The sparse functions as layers."""

from __future__ import annotations

import math
from typing import Any

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional import batch_norm
from sampan.nn.functional.spatial import per_axis
from sampan.nn.initializer import Normal
from sampan.nn.layer.configured import Configured
from sampan.nn.layer.conv import _ConvNd
from sampan.nn.layer.layers import Layer
from sampan.sparse.nn import functional as F
from sampan.sparse.nn.functional.conv import convolve
from sampan.sparse.tensor import sparse_only


class ReLU(nn.ReLU):
    """`relu` of the stored values."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(nn.ReLU6):
    """`relu6` of the stored values."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class LeakyReLU(nn.LeakyReLU):
    """`leaky_relu` of the stored values."""

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class Softmax(nn.Softmax):
    """The softmax of the values that are stored along an axis."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class MaxPool3D(Configured):
    """`max_pool3d` as a layer."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NDHWC",
        name: str | None = None,
    ) -> None:
        if return_mask:
            raise NotImplementedError("sparse.nn.MaxPool3D: return_mask is not supported")
        super().__init__(ksize=kernel_size, stride=stride, padding=padding)
        self.ceil_mode, self.data_format = ceil_mode, data_format

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool3d(
            x, self.ksize, self.stride, self.padding, self.ceil_mode, self.data_format
        )


def _normalized(layer: Any, x: Tensor) -> Tensor:
    x = sparse_only(type(layer).__name__, x, False)
    state = layer._mean, layer._variance, layer.weight, layer.bias
    options = layer.training, layer._momentum, layer._epsilon
    fixed = layer._use_global_stats
    return x._with(batch_norm(x._values, *state, *options, "NC", use_global_stats=fixed))


class BatchNorm(nn.BatchNorm1D):
    """Batch norm over the stored sites of a COO tensor, whose channels are dense."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NDHWC",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        if data_format not in ("NDHWC", "NHWC"):
            raise ValueError(f"sparse.nn.BatchNorm: data_format cannot be {data_format!r}")
        super().__init__(
            num_features,
            momentum,
            epsilon,
            weight_attr,
            bias_attr,
            data_format,
            use_global_stats,
            name,
        )

    def forward(self, input: Tensor) -> Tensor:
        return _normalized(self, input)


class SyncBatchNorm(nn.SyncBatchNorm):
    """`BatchNorm`, whose batch is that of all processes: here, of this one."""

    def forward(self, x: Tensor) -> Tensor:
        return _normalized(self, x)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """`layer`, with each batch norm in it replaced; the parameters stay the same."""
        if isinstance(layer, BatchNorm):
            return super().convert_sync_batchnorm(layer)
        if isinstance(layer, nn.layer.norm._BatchNormBase):
            return nn.SyncBatchNorm.convert_sync_batchnorm(layer)
        for name, child in list(layer.named_children()):
            layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
        return layer


class _Convolution(Layer):
    _rank: int
    _keeps_sites = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        groups: int,
        padding_mode: str,
        weight_attr: Any,
        bias_attr: Any,
        data_format: str,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        caller = f"sparse.nn.{type(self).__name__}"
        if groups != 1 or padding_mode != "zeros":
            raise NotImplementedError(f"{caller}: groups must be 1 and padding_mode 'zeros'")
        if weight_attr is False or backend not in (None, "igemm"):
            raise AssertionError(f"{caller}: weight_attr cannot be False, nor backend but 'igemm'")
        self._in_channels, self._out_channels, self._groups = in_channels, out_channels, groups
        self._kernel_size = list(per_axis(caller, "kernel_size", kernel_size, self._rank))
        self._stride = list(per_axis(caller, "stride", stride, self._rank))
        self._dilation = list(per_axis(caller, "dilation", dilation, self._rank))
        self._padding, self._padding_mode, self._data_format = padding, padding_mode, data_format
        self.output_padding = 0
        spread = Normal(0.0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        shape = [*self._kernel_size, in_channels, out_channels]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=spread)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        options = self._stride, self._padding, self._dilation, self._groups, self._data_format
        return convolve(self._rank, self._keeps_sites, x, self.weight, self.bias, *options)

    extra_repr: Any = _ConvNd.extra_repr


class Conv2D(_Convolution):
    """`conv2d` as a layer."""

    _rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NHWC",
    ) -> None:
        window = kernel_size, stride, padding, dilation, groups, padding_mode
        super().__init__(in_channels, out_channels, *window, weight_attr, bias_attr, data_format)


class SubmConv2D(_Convolution):
    """`subm_conv2d` as a layer."""

    _rank, _keeps_sites = 2, True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NHWC",
        backend: str | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation, groups, padding_mode
        super().__init__(
            in_channels, out_channels, *window, weight_attr, bias_attr, data_format, backend
        )


class Conv3D(_Convolution):
    """`conv3d` as a layer."""

    _rank = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NDHWC",
    ) -> None:
        window = kernel_size, stride, padding, dilation, groups, padding_mode
        super().__init__(in_channels, out_channels, *window, weight_attr, bias_attr, data_format)


class SubmConv3D(_Convolution):
    """`subm_conv3d` as a layer."""

    _rank, _keeps_sites = 3, True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NDHWC",
        backend: str | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation, groups, padding_mode
        super().__init__(
            in_channels, out_channels, *window, weight_attr, bias_attr, data_format, backend
        )
