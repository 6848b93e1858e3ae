"""The norms as layers."""

from __future__ import annotations

import math
from typing import Any

from sampan.distributed import environment
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.framework.framework import dtype_or_default
from sampan.nn.functional import activation, norm
from sampan.nn.functional.padding import LAYOUTS
from sampan.nn.initializer import Constant
from sampan.nn.layer.layers import Layer
from sampan.nn.param_attr import ParamAttr
from sampan.nn.parameter import Parameter
from sampan.tensor.arguments import ShapeLike, as_ints
from sampan.tensor.variants import aliased

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "SyncBatchNorm",
]


def _scale_and_shift(
    layer: Layer,
    count: int,
    weight_attr: Any,
    bias_attr: Any,
    dtype: Any = None,
    device: Any = None,
) -> tuple[Parameter, Parameter]:
    """A weight of ones and a bias of zeros; each is None if its attribute is False."""
    return (
        layer.create_parameter([count], weight_attr, dtype, False, Constant(1.0), device),
        layer.create_parameter([count], bias_attr, dtype, True),
    )


def _statistic(layer: Layer, count: int, name: str | None, value: float, dtype: Any) -> Parameter:
    return layer.create_parameter([count], ParamAttr(name, Constant(value), trainable=False), dtype)


class _ChannelNorm(Layer):
    """A norm that takes inputs of certain ranks only."""

    _ranks: tuple[int, ...] = (2, 3, 4, 5)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            raise ValueError(
                f"{type(self).__name__}: the input must have {' or '.join(map(str, self._ranks))} "
                f"dimensions, not {list(input.shape)}"
            )


class _BatchNormBase(_ChannelNorm):
    _keeps_float32 = True

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self._data_format, self._use_global_stats, self._name = data_format, use_global_stats, name
        dtype = self._dtype = dtypes.widened(dtype_or_default()).label
        self.weight, self.bias = _scale_and_shift(self, num_features, weight_attr, bias_attr, dtype)
        self._mean = _statistic(self, num_features, name and f"{name}_mean", 0.0, dtype)
        self._variance = _statistic(self, num_features, name and f"{name}_variance", 1.0, dtype)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        return norm.batch_norm(
            input,
            self._mean,
            self._variance,
            self.weight,
            self.bias,
            self.training,
            self._momentum,
            self._epsilon,
            self._data_format,
            self._use_global_stats,
        )

    def extra_repr(self) -> str:
        layout = {} if self._data_format == "NCHW" else {"data_format": self._data_format}
        return self._describe(
            num_features=self._num_features,
            momentum=self._momentum,
            epsilon=self._epsilon,
            **layout,
        )


class BatchNorm1D(_BatchNormBase):
    """Batch norm of vectors or sequences."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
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


class BatchNorm2D(_BatchNormBase):
    """Batch norm of images."""

    _ranks = (4,)


class BatchNorm3D(_BatchNormBase):
    """Batch norm of volumes."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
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


class SyncBatchNorm(_BatchNormBase):
    """Batch norm over the batches of all the job's ranks, which may differ in size."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name
        )

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        by_running = not self.training if self._use_global_stats is None else self._use_global_stats
        if by_running or environment.world_size() == 1:
            return super().forward(x)
        from sampan.distributed.moments import sync_batch_norm

        self._check_input_dim(x)
        tensors = (self._mean, self._variance), (self.weight, self.bias)
        return sync_batch_norm(x, *tensors, self._momentum, self._epsilon, self._data_format)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """`layer` with each BatchNorm1D, 2D and 3D replaced; the parameters stay the same."""
        converted = layer
        if isinstance(layer, _BatchNormBase) and not isinstance(layer, cls):
            weight, bias = layer.weight is not None, layer.bias is not None
            options = layer._momentum, layer._epsilon, weight, bias, layer._data_format
            converted = cls(layer._num_features, *options)
            for name in ("weight", "bias", "_mean", "_variance", "training", "_use_global_stats"):
                setattr(converted, name, getattr(layer, name))
        for name, child in list(layer._sub_layers.items()):
            if child is not None:
                converted.add_sublayer(name, cls.convert_sync_batchnorm(child))
        return converted


class BatchNorm(Layer):
    """The older batch norm, for any rank, with an activation named by `act`."""

    _keeps_float32 = True

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: Any = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        dtype = dtypes.widened(dtype_or_default(dtype)).label
        super().__init__(dtype=dtype)
        if act is not None and act not in activation.__all__:
            raise ValueError(f"BatchNorm: there is no activation named {act!r}")
        self._act, self._momentum, self._epsilon = act, momentum, epsilon
        self._param_attr, self._bias_attr, self._data_layout = param_attr, bias_attr, data_layout
        self._is_test, self._use_global_stats = is_test, use_global_stats
        self._trainable_statistics = trainable_statistics
        self.weight, self.bias = _scale_and_shift(self, num_channels, param_attr, bias_attr, dtype)
        self._mean = _statistic(self, num_channels, moving_mean_name, 0.0, dtype)
        self._variance = _statistic(self, num_channels, moving_variance_name, 1.0, dtype)
        self._mean.do_model_average = do_model_average_for_mean_and_var
        self._variance.do_model_average = do_model_average_for_mean_and_var

    def forward(self, input: Tensor) -> Tensor:
        learns = self._trainable_statistics or (self.training and not self._is_test)
        y = norm.batch_norm(
            input,
            self._mean,
            self._variance,
            self.weight,
            self.bias,
            learns and not self._use_global_stats,
            self._momentum,
            self._epsilon,
            self._data_layout,
        )
        return y if self._act is None else getattr(activation, self._act)(y)


class LayerNorm(Layer):
    """Standardises each sample over the last axes. The weight and the bias are flat."""

    @aliased
    def __init__(
        self,
        normalized_shape: ShapeLike,
        epsilon: float = 1e-05,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_or_default(dtype).label)
        self._normalized_shape, self._epsilon = list(as_ints(normalized_shape)), epsilon
        self._weight_attr = weight_attr if elementwise_affine else False
        self._bias_attr = bias_attr if elementwise_affine and bias else False
        count = math.prod(self._normalized_shape)
        self.weight, self.bias = _scale_and_shift(
            self, count, self._weight_attr, self._bias_attr, dtype, device
        )

    def forward(self, input: Tensor) -> Tensor:
        return norm.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        return self._describe(normalized_shape=self._normalized_shape, epsilon=self._epsilon)


class GroupNorm(Layer):
    """Standardises each sample's groups of channels."""

    @aliased
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-05,
        *,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_or_default(dtype).label)
        if not any(data_format in pair for pair in LAYOUTS.values()):
            raise ValueError(f"GroupNorm: there is no data_format {data_format!r}")
        self._num_groups, self._num_channels = num_groups, num_channels
        self._epsilon, self._data_format = epsilon, data_format
        self._weight_attr = weight_attr if affine else False
        self._bias_attr = bias_attr if affine else False
        self.weight, self.bias = _scale_and_shift(
            self, num_channels, self._weight_attr, self._bias_attr, dtype, device
        )

    def forward(self, input: Tensor) -> Tensor:
        return norm.group_norm(
            input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format
        )

    def extra_repr(self) -> str:
        return self._describe(
            num_groups=self._num_groups, num_channels=self._num_channels, epsilon=self._epsilon
        )


class _InstanceNormBase(_ChannelNorm):
    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_features, self._epsilon, self._momentum = num_features, epsilon, momentum
        self._weight_attr, self._bias_attr, self._data_format = weight_attr, bias_attr, data_format
        self.scale, self.bias = _scale_and_shift(self, num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        return norm.instance_norm(
            input,
            weight=self.scale,
            bias=self.bias,
            eps=self._epsilon,
            data_format=self._data_format,
        )

    def extra_repr(self) -> str:
        return self._describe(num_features=self._num_features, epsilon=self._epsilon)


class InstanceNorm1D(_InstanceNormBase):
    """Standardises each channel of each sequence."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class InstanceNorm2D(_InstanceNormBase):
    """Standardises each channel of each image."""

    _ranks = (4,)


class InstanceNorm3D(_InstanceNormBase):
    """Standardises each channel of each volume."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class LocalResponseNorm(Layer):
    """Damps each value by the squares of its neighbours among the channels."""

    def __init__(
        self,
        size: int,
        alpha: float = 0.0001,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k
        self.data_format, self.name = data_format, name

    def forward(self, input: Tensor) -> Tensor:
        return norm.local_response_norm(
            input, self.size, self.alpha, self.beta, self.k, self.data_format
        )

    def extra_repr(self) -> str:
        return self._describe(size=self.size, alpha=self.alpha, beta=self.beta, k=self.k)
