"""Linear, pooling and other small layers, with PyTorch's arguments."""

from __future__ import annotations

from typing import Any

from sampan import nn
from sampan.compat.nn import functional
from sampan.engine.eager.tensor import Tensor
from sampan.nn.layer.configured import Configured


class Linear(Configured):
    """A linear map whose weight has the shape [out_features, in_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(in_features=in_features, out_features=out_features)
        bound = max(in_features, 1) ** -0.5
        self._initializer = nn.initializer.Uniform(-bound, bound)
        shape = [out_features, in_features]
        self.weight = self.create_parameter(shape, None, dtype, False, self._initializer)
        self.bias = self.create_parameter(
            shape[:1], None if bias else False, dtype, True, self._initializer
        )
        if device is not None:
            self.to(device)

    def reset_parameters(self) -> None:
        """Draw the weight and the bias again."""
        for parameter in self.parameters():
            self._initializer(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)


class Softmax(Configured):
    """`softmax` as a layer."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(dim=dim)

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim)


class Unfold(nn.Unfold):
    """`unfold` as a layer."""

    def __init__(
        self, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
    ) -> None:
        super().__init__(kernel_size, dilation, padding, stride)


class AvgPool1D(nn.AvgPool1D):
    """Average pooling of sequences, which by default counts the padding."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, not count_include_pad, ceil_mode)


class _CountsPadding:
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        pool: Any = super()
        pool.__init__(
            kernel_size, stride, padding, ceil_mode, not count_include_pad, divisor_override
        )


class AvgPool2D(_CountsPadding, nn.AvgPool2D):
    """Average pooling of images, which by default counts the padding."""


class AvgPool3D(_CountsPadding, nn.AvgPool3D):
    """Average pooling of volumes, which by default counts the padding."""
