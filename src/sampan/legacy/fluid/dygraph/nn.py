"""Layers with their old arguments, most of which end in the activation `act`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import sampan
from sampan import Tensor, nn
from sampan.legacy.fluid._mode import state
from sampan.legacy.fluid.layers.activation import activated
from sampan.legacy.fluid.layers.network import dropout, pool2d
from sampan.nn import functional as F
from sampan.nn.initializer import Constant, Normal

__all__ = [
    "BatchNorm", "Conv2D", "Conv2DTranspose", "Dropout", "Embedding", "GroupNorm", "InstanceNorm",
    "LayerNorm", "Linear", "PRelu", "Pool2D",
]  # fmt: skip


class _AnyLayer(type):
    """There used to be one base class, so every layer is an instance of `Layer`."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return (
            isinstance(instance, nn.Layer) if cls is Layer else super().__instancecheck__(instance)
        )


class Layer(nn.Layer, metaclass=_AnyLayer):
    """A layer whose `train` and `eval` also decide what `layers.dropout` does."""

    def train(self, mode: bool = True) -> Any:
        """Behave as in training."""
        state.training = mode
        return super().train(mode)

    def eval(self) -> Any:
        """Behave as in inference."""
        state.training = False
        return super().eval()


class Sequential(Layer, nn.Sequential):
    """Layers that are applied in turn."""


class Linear(Layer):
    """A linear map of the last axis."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        param_attr: Any = None,
        bias_attr: Any = None,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._act = act
        self.weight = self.create_parameter([input_dim, output_dim], param_attr, dtype)
        self.bias = self.create_parameter([output_dim], bias_attr, dtype, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return activated(F.linear(input, self.weight, self.bias), self._act)


def _pair(size: Any) -> list[int]:
    return list(size) if isinstance(size, Sequence) else [size, size]


class Conv2D(Layer):
    """A convolution of images."""

    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        groups, kernel = groups or 1, _pair(filter_size)
        if num_channels % groups:
            raise ValueError(f"Conv2D: {num_channels} channels cannot form {groups} groups")
        self._act, self._geometry = act, (stride, padding, dilation, groups)
        start = Normal(0.0, math.sqrt(2 / (num_channels * math.prod(kernel))))
        shape = [num_filters, num_channels // groups, *kernel]
        self.weight = self.create_parameter(shape, param_attr, dtype, default_initializer=start)
        self.bias = self.create_parameter([num_filters], bias_attr, dtype, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return activated(F.conv2d(input, self.weight, self.bias, *self._geometry), self._act)


class Conv2DTranspose(Layer):
    """A transposed convolution of images."""

    def __init__(
        self,
        num_channels: int,
        num_filters: int,
        filter_size: Any,
        output_size: Any = None,
        padding: Any = 0,
        stride: Any = 1,
        dilation: Any = 1,
        groups: int | None = None,
        param_attr: Any = None,
        bias_attr: Any = None,
        use_cudnn: bool = True,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        groups = groups or 1
        self._act, self._geometry = act, (stride, padding, 0, dilation, groups, output_size)
        shape = [num_channels, num_filters // groups, *_pair(filter_size)]
        self.weight = self.create_parameter(shape, param_attr, dtype)
        self.bias = self.create_parameter([num_filters], bias_attr, dtype, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        result = F.conv2d_transpose(input, self.weight, self.bias, *self._geometry)
        return activated(result, self._act)


class Pool2D(Layer):
    """`layers.pool2d` as a layer."""

    def __init__(
        self,
        pool_size: Any = -1,
        pool_type: str = "max",
        pool_stride: Any = 1,
        pool_padding: Any = 0,
        global_pooling: bool = False,
        use_cudnn: bool = True,
        ceil_mode: bool = False,
        exclusive: bool = True,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__()
        self._window = pool_size, pool_type, pool_stride, pool_padding, global_pooling
        self._options = use_cudnn, ceil_mode, None, exclusive, data_format

    def forward(self, input: Tensor) -> Tensor:
        return pool2d(input, *self._window, *self._options)


class BatchNorm(Layer, nn.BatchNorm):
    """Batch normalisation."""

    def __init__(
        self, num_channels: int, act: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(num_channels, None, *args, **kwargs)
        self._activation_name = act

    def forward(self, input: Tensor) -> Tensor:
        return activated(super().forward(input), self._activation_name)


class Embedding(Layer):
    """The rows of a table of shape `size`; `padding_idx` gives zeros."""

    def __init__(
        self,
        size: Sequence[int],
        is_sparse: bool = False,
        is_distributed: bool = False,
        padding_idx: int | None = None,
        param_attr: Any = None,
        dtype: Any = "float32",
    ) -> None:
        if is_distributed:
            raise NotImplementedError("Embedding: is_distributed=True is not supported")
        super().__init__(dtype=dtype)
        self._padding_idx, self._is_sparse = padding_idx, is_sparse
        self.weight = self.create_parameter(list(size), param_attr, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, self._padding_idx, sparse=self._is_sparse)


class LayerNorm(Layer):
    """Standardises the last axes, which have the shape `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: Any,
        scale: bool = True,
        shift: bool = True,
        epsilon: float = 1e-05,
        param_attr: Any = None,
        bias_attr: Any = None,
        act: str | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        several = isinstance(normalized_shape, Sequence)
        self._shape = list(normalized_shape) if several else [normalized_shape]
        self._epsilon, self._act = epsilon, act
        new = functools.partial(self.create_parameter, [math.prod(self._shape)], dtype=dtype)
        self.weight = new(param_attr, default_initializer=Constant(1.0)) if scale else None
        self.bias = new(bias_attr, is_bias=True) if shift else None

    def forward(self, input: Tensor) -> Tensor:
        result = F.layer_norm(input, self._shape, self.weight, self.bias, self._epsilon)
        return activated(result, self._act)


class GroupNorm(Layer, nn.GroupNorm):
    """Standardises each of an image's `groups` of channels."""

    def __init__(
        self,
        channels: int,
        groups: int,
        epsilon: float = 1e-05,
        param_attr: Any = None,
        bias_attr: Any = None,
        act: str | None = None,
        data_layout: str = "NCHW",
        dtype: Any = "float32",
    ) -> None:
        options = {"weight_attr": param_attr, "bias_attr": bias_attr, "data_format": data_layout}
        super().__init__(groups, channels, epsilon, dtype=dtype, **options)
        self._act = act

    def forward(self, input: Tensor) -> Tensor:
        return activated(super().forward(input), self._act)


class InstanceNorm(Layer):
    """Standardises each channel of each image."""

    def __init__(
        self,
        num_channels: int,
        epsilon: float = 1e-05,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._epsilon = epsilon
        new = functools.partial(self.create_parameter, [num_channels], dtype=dtype)
        self.scale = new(param_attr, default_initializer=Constant(1.0))
        self.bias = new(bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return F.instance_norm(input, weight=self.scale, bias=self.bias, eps=self._epsilon)


class PRelu(Layer):
    """A learnt slope for negative numbers: for "all", for each "channel" or for each "element"."""

    def __init__(
        self,
        mode: str,
        channel: int | None = None,
        input_shape: Sequence[int] | None = None,
        param_attr: Any = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        shape = {
            "all": [1],
            "channel": channel and [1, channel, 1, 1],
            "element": input_shape and [1, *input_shape[1:]],
        }.get(mode)
        if not shape:
            raise ValueError(
                "PRelu: mode is 'all', 'channel' with channel, or 'element' with input_shape"
            )
        self._by_element = mode == "element"
        self.weight = self.create_parameter(
            shape, param_attr, dtype, default_initializer=Constant(1.0)
        )

    def forward(self, input: Tensor) -> Tensor:
        if self._by_element:
            return sampan.where(input > 0, input, input * self.weight)
        return F.prelu(input, self.weight.flatten())


class Dropout(Layer):
    """`layers.dropout` as a layer."""

    def __init__(
        self,
        p: float = 0.5,
        seed: int | None = None,
        dropout_implementation: str = "downgrade_in_infer",
        is_test: bool = False,
    ) -> None:
        super().__init__()
        self._p, self._seed, self._is_test = p, seed, is_test
        self._implementation = dropout_implementation

    def forward(self, input: Tensor) -> Tensor:
        is_test = self._is_test or not self.training
        return dropout(input, self._p, is_test, self._seed, None, self._implementation)
