"""ResNet (He and others, 2015), with its wide and grouped (ResNeXt) forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.vision.models._parts import Classifier, plain_conv, through
from sampan.vision.models._pretrained import variant

__all__ = [
    "ResNet", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "resnext50_32x4d",
    "resnext50_64x4d", "resnext101_32x4d", "resnext101_64x4d", "resnext152_32x4d",
    "resnext152_64x4d", "wide_resnet50_2", "wide_resnet101_2",
]  # fmt: skip

_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class _Residual(nn.Layer):
    expansion: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: Any = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[..., nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2D
        for n, conv in enumerate(
            self._convs(inplanes, planes, stride, groups, base_width, dilation)
        ):
            self.add_sublayer(f"conv{n + 1}", conv)
            self.add_sublayer(f"bn{n + 1}", norm(conv.weight.shape[0]))
        self.relu, self.downsample, self.stride = nn.ReLU(), downsample, stride

    def _joined(self, x: Tensor, change: Tensor) -> Tensor:
        return self.relu(change + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Residual):
    """Two 3 x 3 convolutions, added to their input."""

    expansion = 1

    def _convs(
        self, given: int, planes: int, stride: Any, groups: int, width: int, dilation: int
    ) -> list[nn.Conv2D]:
        if dilation > 1:
            raise NotImplementedError("BasicBlock: a dilation needs a BottleneckBlock")
        return [plain_conv(given, planes, 3, stride), plain_conv(planes, planes, 3)]

    def forward(self, x: Tensor) -> Tensor:
        return self._joined(x, through((self.conv1, self.bn1, self.relu, self.conv2, self.bn2), x))


class BottleneckBlock(_Residual):
    """A 3 x 3 convolution between two of 1 x 1, added to their input."""

    expansion = 4

    def _convs(
        self, given: int, planes: int, stride: Any, groups: int, width: int, dilation: int
    ) -> list[nn.Conv2D]:
        inner = planes * width // 64 * groups
        return [
            plain_conv(given, inner, 1),
            nn.Conv2D(inner, inner, 3, stride, dilation, dilation, groups, bias_attr=False),
            plain_conv(inner, planes * self.expansion, 1),
        ]

    def forward(self, x: Tensor) -> Tensor:
        inner = through((self.conv1, self.bn1, self.relu, self.conv2, self.bn2, self.relu), x)
        return self._joined(x, self.bn3(self.conv3(inner)))


class ResNet(Classifier):
    """Four stages of residual blocks. `width` and `groups` shape a bottleneck's middle."""

    def __init__(
        self,
        block: Any,
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__(num_classes, with_pool)
        if depth not in _BLOCKS:
            raise KeyError(f"ResNet: depth must be one of {list(_BLOCKS)}, not {depth!r}")
        self.groups, self.base_width, self.inplanes = groups, width, 64
        self.conv1, self.bn1 = plain_conv(3, 64, 7, 2), nn.BatchNorm2D(64)
        self.relu, self.maxpool = nn.ReLU(), nn.MaxPool2D(3, 2, 1)
        for n, count in enumerate(_BLOCKS[depth]):
            self.add_sublayer(
                f"layer{n + 1}", self._make_layer(block, 64 << n, count, min(n + 1, 2))
            )
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1) -> nn.Sequential:
        given, made, shortcut = self.inplanes, planes * block.expansion, None
        if stride != 1 or given != made:
            shortcut = nn.Sequential(plain_conv(given, made, 1, stride), nn.BatchNorm2D(made))
        self.inplanes = made
        starts = [(given, planes, stride, shortcut)] + [(made, planes, 1, None)] * (blocks - 1)
        return nn.Sequential(*(block(*start, self.groups, self.base_width) for start in starts))

    def forward(self, x: Tensor) -> Tensor:
        x = through((self.conv1, self.bn1, self.relu, self.maxpool), x)
        x = through((self.layer1, self.layer2, self.layer3, self.layer4), x)
        return self._finished(x, "avgpool", "fc")


resnet18, resnet34 = (variant(f"resnet{n}", ResNet, BasicBlock, n) for n in (18, 34))
resnet50, resnet101, resnet152 = (
    variant(f"resnet{n}", ResNet, BottleneckBlock, n) for n in (50, 101, 152)
)
resnext50_32x4d, resnext101_32x4d, resnext152_32x4d = (
    variant(f"resnext{n}_32x4d", ResNet, BottleneckBlock, n, width=4, groups=32)
    for n in (50, 101, 152)
)
resnext50_64x4d, resnext101_64x4d, resnext152_64x4d = (
    variant(f"resnext{n}_64x4d", ResNet, BottleneckBlock, n, width=4, groups=64)
    for n in (50, 101, 152)
)
wide_resnet50_2, wide_resnet101_2 = (
    variant(f"wide_resnet{n}_2", ResNet, BottleneckBlock, n, width=128) for n in (50, 101)
)
