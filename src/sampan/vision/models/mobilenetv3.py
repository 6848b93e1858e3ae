"""MobileNetV3 (Howard and others, 2019)."""

from __future__ import annotations

import functools
from typing import Any

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.vision.models._parts import Classifier, divisible, through
from sampan.vision.models._pretrained import built
from sampan.vision.ops.blocks import ConvNormActivation

__all__ = ["MobileNetV3Large", "MobileNetV3Small", "mobilenet_v3_large", "mobilenet_v3_small"]

_norm = functools.partial(nn.BatchNorm2D, epsilon=0.001, momentum=0.99)
_conv = functools.partial(ConvNormActivation, norm_layer=_norm, activation_layer=nn.Hardswish)


class SqueezeExcitation(nn.Layer):
    """Scales each channel by a function of all channels' means."""

    def __init__(self, input_channels: int, squeeze_channels: int) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2D(1)
        self.fc1, self.activation = nn.Conv2D(input_channels, squeeze_channels, 1), nn.ReLU()
        self.fc2 = nn.Conv2D(squeeze_channels, input_channels, 1)
        self.scale_activation = nn.Hardsigmoid()

    def forward(self, x: Tensor) -> Tensor:
        return x * through(self.children(), x)


class InvertedResidual(nn.Layer):
    """The block of MobileNetV2, with a choice of kernel, activation and `SqueezeExcitation`."""

    def __init__(
        self, given: int, wide: int, made: int, kernel: int, stride: int, gated: int, act: Any
    ) -> None:
        super().__init__()
        self.use_res_connect = stride == 1 and given == made
        if wide != given:
            self.expand_conv = _conv(given, wide, 1, activation_layer=act)
        self.bottleneck_conv = _conv(wide, wide, kernel, stride, groups=wide, activation_layer=act)
        if gated:
            self.mid_se = SqueezeExcitation(wide, divisible(wide // 4))
        self.linear_conv = _conv(wide, made, 1, activation_layer=None)

    def forward(self, x: Tensor) -> Tensor:
        change = through(self.children(), x)
        return x + change if self.use_res_connect else change


class _MobileNetV3(Classifier):
    # Each block's inner channels, channels, kernel, stride, and whether it is gated.
    _BLOCKS: tuple[tuple[int, int, int, int, int], ...]
    _RELU_BLOCKS: int  # the first ones; the others use hardswish
    _HIDDEN: int

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.scale, self.last_channel = scale, divisible(self._HIDDEN * scale)
        given, blocks = divisible(16 * scale), []
        self.conv = _conv(3, given, 3, 2)
        for n, (inner, width, kernel, stride, gated) in enumerate(self._BLOCKS):
            wide, made = divisible(inner * scale), divisible(width * scale)
            act = nn.ReLU if n < self._RELU_BLOCKS else nn.Hardswish
            blocks.append(InvertedResidual(given, wide, made, kernel, stride, gated, act))
            given = made
        self.blocks, self.lastconv_out_channels = nn.Sequential(*blocks), 6 * given
        self.lastconv = _conv(given, 6 * given, 1)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            hidden = nn.Linear(6 * given, self.last_channel), nn.Hardswish(), nn.Dropout(0.2)
            self.classifier = nn.Sequential(*hidden, nn.Linear(self.last_channel, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._finished(self.lastconv(self.blocks(self.conv(x))), "avgpool", "classifier")


class MobileNetV3Small(_MobileNetV3):
    """The form of eleven blocks. `scale` multiplies all widths."""

    _RELU_BLOCKS, _HIDDEN = 3, 1024
    _BLOCKS = (
        (16, 16, 3, 2, 1), (72, 24, 3, 2, 0), (88, 24, 3, 1, 0), (96, 40, 5, 2, 1),
        (240, 40, 5, 1, 1), (240, 40, 5, 1, 1), (120, 48, 5, 1, 1), (144, 48, 5, 1, 1),
        (288, 96, 5, 2, 1), (576, 96, 5, 1, 1), (576, 96, 5, 1, 1),
    )  # fmt: skip


class MobileNetV3Large(_MobileNetV3):
    """The form of fifteen blocks. `scale` multiplies all widths."""

    _RELU_BLOCKS, _HIDDEN = 6, 1280
    _BLOCKS = (
        (16, 16, 3, 1, 0), (64, 24, 3, 2, 0), (72, 24, 3, 1, 0), (72, 40, 5, 2, 1),
        (120, 40, 5, 1, 1), (120, 40, 5, 1, 1), (240, 80, 3, 2, 0), (200, 80, 3, 1, 0),
        (184, 80, 3, 1, 0), (184, 80, 3, 1, 0), (480, 112, 3, 1, 1), (672, 112, 3, 1, 1),
        (672, 160, 5, 2, 1), (960, 160, 5, 1, 1), (960, 160, 5, 1, 1),
    )  # fmt: skip


def mobilenet_v3_small(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Any
) -> MobileNetV3Small:
    """A `MobileNetV3Small`, with weights trained on ImageNet if `pretrained`."""
    name = f"mobilenet_v3_small_x{float(scale)}"
    return built(name, pretrained, MobileNetV3Small(scale, **kwargs))


def mobilenet_v3_large(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Any
) -> MobileNetV3Large:
    """A `MobileNetV3Large`, with weights trained on ImageNet if `pretrained`."""
    name = f"mobilenet_v3_large_x{float(scale)}"
    return built(name, pretrained, MobileNetV3Large(scale, **kwargs))
