"""MobileNet (Howard and others, 2017)."""

from __future__ import annotations

from typing import Any

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.vision.models._parts import Classifier, chain, through
from sampan.vision.models._pretrained import built
from sampan.vision.ops.blocks import ConvNormActivation

__all__ = ["MobileNetV1", "mobilenet_v1"]

# Each block's channels and stride.
_BLOCKS = {
    "conv2_1": (64, 1), "conv2_2": (128, 2), "conv3_1": (128, 1), "conv3_2": (256, 2),
    "conv4_1": (256, 1), "conv4_2": (512, 2), **{f"conv5_{n}": (512, 1) for n in range(1, 6)},
    "conv5_6": (1024, 2), "conv6": (1024, 1),
}  # fmt: skip


class MobileNetV1(Classifier):
    """Depthwise and pointwise convolutions in turn. `scale` multiplies all widths."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.scale, given = scale, int(32 * scale)
        self.conv1, self.dwsl = ConvNormActivation(3, given, 3, 2), []
        for name, (width, stride) in _BLOCKS.items():
            block = chain(
                _depthwise_conv=ConvNormActivation(given, given, 3, stride, groups=given),
                _pointwise_conv=ConvNormActivation(given, given := int(width * scale), 1),
            )
            self.dwsl.append(self.add_sublayer(name, block))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(given, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self._finished(through(self.dwsl, self.conv1(x)), "pool2d_avg", "fc")


def mobilenet_v1(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    """A `MobileNetV1`, with weights trained on ImageNet if `pretrained`."""
    return built(f"mobilenetv1_{float(scale)}", pretrained, MobileNetV1(scale, **kwargs))
