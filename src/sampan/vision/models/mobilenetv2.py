"""MobileNetV2 (Sandler and others, 2018)."""

from __future__ import annotations

import functools
from typing import Any

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.vision.models._parts import Classifier, divisible, plain_conv
from sampan.vision.models._pretrained import built
from sampan.vision.ops.blocks import ConvNormActivation

__all__ = ["MobileNetV2", "mobilenet_v2"]

# Each stage's channels, and the strides of its blocks.
_STAGES = {
    16: (1,), 24: (2, 1), 32: (2, 1, 1), 64: (2, 1, 1, 1), 96: (1, 1, 1), 160: (2, 1, 1), 320: (1,),
}  # fmt: skip
_conv = functools.partial(ConvNormActivation, activation_layer=nn.ReLU6)


class InvertedResidual(nn.Layer):
    """A depthwise convolution on widened channels, added to its input if the shape allows."""

    def __init__(self, inp: int, oup: int, stride: int, expand_ratio: float) -> None:
        super().__init__()
        self.use_res_connect, wide = stride == 1 and inp == oup, round(inp * expand_ratio)
        self.conv = nn.Sequential(
            *([_conv(inp, wide, 1)] if expand_ratio != 1 else []),
            _conv(wide, wide, 3, stride, groups=wide),
            plain_conv(wide, oup, 1),
            nn.BatchNorm2D(oup),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(Classifier):
    """Inverted residual blocks. `scale` multiplies all widths."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        given, self.last_channel = divisible(32 * scale), divisible(1280 * max(scale, 1))
        layers: list[nn.Layer] = [_conv(3, given, 3, 2)]
        for width, strides in _STAGES.items():
            for stride in strides:
                made = divisible(width * scale)
                layers.append(InvertedResidual(given, made, stride, 6 if len(layers) > 1 else 1))
                given = made
        self.features = nn.Sequential(*layers, _conv(given, self.last_channel, 1))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            last = nn.Linear(self.last_channel, num_classes)
            self.classifier = nn.Sequential(nn.Dropout(0.2), last)

    def forward(self, x: Tensor) -> Tensor:
        return self._finished(self.features(x), "pool2d_avg", "classifier")


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """A `MobileNetV2`, with weights trained on ImageNet if `pretrained`."""
    return built(f"mobilenet_v2_x{float(scale)}", pretrained, MobileNetV2(scale, **kwargs))
