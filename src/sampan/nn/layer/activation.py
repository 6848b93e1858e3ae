"""Activations as layers."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional import activation as F
from sampan.nn.initializer import Constant
from sampan.nn.layer.configured import Configured, another_name
from sampan.tensor.variants import aliased

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Maxout",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softmax2D",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
]


class _Activation(Configured):
    _option_prefix = "_"


class _Plain(_Activation):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)


class ReLU(_Plain):
    """`relu` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(_Plain):
    """`relu6` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class LeakyReLU(_Activation):
    """`leaky_relu` as a layer."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(negative_slope=negative_slope, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class ELU(_Activation):
    """`elu` as a layer."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(alpha=alpha, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self._alpha)


class CELU(_Activation):
    """`celu` as a layer."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(alpha=alpha, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.celu(x, self._alpha)


class SELU(_Activation):
    """`selu` as a layer."""

    def __init__(
        self,
        scale: float = 1.0507009873554805,
        alpha: float = 1.6732632423543772,
        name: str | None = None,
    ) -> None:
        super().__init__(scale=scale, alpha=alpha, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.selu(x, self._scale, self._alpha)


class GELU(_Activation):
    """`gelu` as a layer."""

    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__(approximate=approximate, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self._approximate)


class Sigmoid(_Plain):
    """`sigmoid` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class Tanh(_Plain):
    """`tanh` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class Silu(_Activation):
    """`silu` as a layer."""

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(inplace=inplace, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, self._inplace)


class Swish(_Plain):
    """`swish` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.swish(x)


class Mish(_Plain):
    """`mish` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class Softplus(_Activation):
    """`softplus` as a layer."""

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(beta=beta, threshold=threshold, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x, self._beta, self._threshold)


class LogSigmoid(_Plain):
    """`log_sigmoid` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x)


class Softsign(_Plain):
    """`softsign` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softsign(x)


class Hardsigmoid(_Plain):
    """`hardsigmoid` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class Hardswish(_Plain):
    """`hardswish` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class Hardtanh(_Activation):
    """`hardtanh` as a layer."""

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(min=min, max=max, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self._min, self._max)


class Hardshrink(_Activation):
    """`hardshrink` as a layer."""

    lambd = another_name("_threshold")

    @aliased
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(threshold=threshold, name=name)

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        return F.hardshrink(x, self._threshold)


class Softshrink(_Activation):
    """`softshrink` as a layer."""

    lambd = another_name("_threshold")

    @aliased
    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(threshold=threshold, name=name)

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        return F.softshrink(x, self._threshold)


class Tanhshrink(_Plain):
    """`tanhshrink` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanhshrink(x)


class ThresholdedReLU(_Activation):
    """`thresholded_relu` as a layer."""

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__(threshold=threshold, value=value, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.thresholded_relu(x, self._threshold, self._value)


class Softmax(_Activation):
    """`softmax` as a layer."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(axis=axis, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class LogSoftmax(_Activation):
    """`log_softmax` as a layer."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(axis=axis, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self._axis)


class GLU(_Activation):
    """`glu` as a layer."""

    dim = another_name("_axis")

    @aliased
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(axis=axis, name=name)

    @aliased
    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x, self._axis)


class Maxout(_Activation):
    """`maxout` as a layer."""

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__(groups=groups, axis=axis, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.maxout(x, self._groups, self._axis)


class RReLU(_Activation):
    """`rrelu` as a layer."""

    def __init__(
        self, lower: float = 1.0 / 8.0, upper: float = 1.0 / 3.0, name: str | None = None
    ) -> None:
        super().__init__(lower=lower, upper=upper, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self._lower, self._upper, self.training)


SiLU = Silu


class Softmax2D(_Plain):
    """The softmax over the channels of an image or a batch of them."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            raise AssertionError(f"Softmax2D: needs 3 or 4 dimensions, but got {list(x.shape)}")
        return F.softmax(x, -3)


class PReLU(_Activation):
    """`prelu` with its slopes as a parameter."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            num_parameters=num_parameters, data_format=data_format, init=init, name=name
        )
        self._weight = self.create_parameter(
            [num_parameters], attr=weight_attr, default_initializer=Constant(init)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)
