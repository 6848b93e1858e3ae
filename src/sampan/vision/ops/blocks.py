"""A building block of image models."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan import nn


class ConvNormActivation(nn.Sequential):
    """A convolution, by default padded to keep the size, then a norm and an activation or None."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = None,
        groups: int = 1,
        norm_layer: Callable[..., nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[..., nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        if padding is None:
            sides = kernel_size if isinstance(kernel_size, list | tuple) else [kernel_size]
            widths = [(side - 1) // 2 * dilation for side in sides]
            padding = widths if len(widths) > 1 else widths[0]
        biased = norm_layer is None if bias is None else bias
        geometry = (kernel_size, stride, padding, dilation, groups)
        super().__init__(
            nn.Conv2D(in_channels, out_channels, *geometry, bias_attr=None if biased else False),
            *([norm_layer(out_channels)] if norm_layer else []),
            *([activation_layer()] if activation_layer else []),
        )
