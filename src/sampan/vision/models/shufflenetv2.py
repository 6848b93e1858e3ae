"""ShuffleNet V2 (Ma and others, 2018)."""

from __future__ import annotations

from typing import Any

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional import channel_shuffle
from sampan.tensor.joining import concat
from sampan.vision.models._parts import Classifier, through
from sampan.vision.models._pretrained import variant
from sampan.vision.ops.blocks import ConvNormActivation

__all__ = [
    "ShuffleNetV2", "shufflenet_v2_swish", "shufflenet_v2_x0_5", "shufflenet_v2_x0_25",
    "shufflenet_v2_x0_33", "shufflenet_v2_x1_0", "shufflenet_v2_x1_5", "shufflenet_v2_x2_0",
]  # fmt: skip

# For each scale, the channels of the three stages and of the last convolution.
_WIDTHS = {
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),
}
_ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.Swish, None: None}


def _pointwise(given: int, made: int, act: Any) -> nn.Layer:
    return ConvNormActivation(given, made, 1, activation_layer=act)


def _depthwise(channels: int, stride: int) -> nn.Layer:
    return ConvNormActivation(channels, channels, 3, stride, groups=channels, activation_layer=None)


class InvertedResidual(nn.Layer):
    """Changes half of the channels, and interleaves them with the others."""

    def __init__(self, half: int, act: Any) -> None:
        super().__init__()
        self._conv_pw, self._conv_dw = _pointwise(half, half, act), _depthwise(half, 1)
        self._conv_linear = _pointwise(half, half, act)

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.chunk(2, 1)
        return channel_shuffle(concat([kept, through(self.children(), changed)], 1), 2)


class InvertedResidualDS(nn.Layer):
    """Halves the size in two branches, and interleaves their channels."""

    def __init__(self, given: int, half: int, act: Any) -> None:
        super().__init__()
        self._conv_dw_1, self._conv_linear_1 = _depthwise(given, 2), _pointwise(given, half, act)
        self._conv_pw_2, self._conv_dw_2 = _pointwise(given, half, act), _depthwise(half, 2)
        self._conv_linear_2 = _pointwise(half, half, act)

    def forward(self, x: Tensor) -> Tensor:
        short = self._conv_linear_1(self._conv_dw_1(x))
        long = self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(x)))
        return channel_shuffle(concat([short, long], 1), 2)


class ShuffleNetV2(Classifier):
    """Sixteen blocks that shuffle their channels. `act` is 'relu', 'swish' or None."""

    def __init__(
        self,
        scale: float = 1.0,
        act: str | None = "relu",
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        if scale not in _WIDTHS:
            raise NotImplementedError(f"ShuffleNetV2: scale must be one of {list(_WIDTHS)}")
        if act not in _ACTIVATIONS:
            raise RuntimeError(f"ShuffleNetV2: act must be 'relu', 'swish' or None, not {act!r}")
        self.scale, given, kind, (*widths, last) = scale, 24, _ACTIVATIONS[act], _WIDTHS[scale]
        self._conv1 = ConvNormActivation(3, given, 3, 2, activation_layer=kind)
        self._max_pool = nn.MaxPool2D(3, 2, 1)
        for stage, width, count in zip((2, 3, 4), widths, (4, 8, 4), strict=True):
            self.add_sublayer(f"{stage}_1", InvertedResidualDS(given, width // 2, kind))
            for n in range(2, count + 1):
                self.add_sublayer(f"{stage}_{n}", InvertedResidual(width // 2, kind))
            given = width
        self._last_conv = _pointwise(given, last, kind)
        self._body = list(self._sub_layers)
        if with_pool:
            self._pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self._out_c, self._fc = last, nn.Linear(last, num_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        x = through((getattr(self, name) for name in self._body), inputs)
        return self._finished(x, "_pool2d_avg", "_fc")


shufflenet_v2_x0_25 = variant("shufflenet_v2_x0_25", ShuffleNetV2, scale=0.25)
shufflenet_v2_x0_33 = variant("shufflenet_v2_x0_33", ShuffleNetV2, scale=0.33)
shufflenet_v2_x0_5 = variant("shufflenet_v2_x0_5", ShuffleNetV2, scale=0.5)
shufflenet_v2_x1_0 = variant("shufflenet_v2_x1_0", ShuffleNetV2, scale=1.0)
shufflenet_v2_x1_5 = variant("shufflenet_v2_x1_5", ShuffleNetV2, scale=1.5)
shufflenet_v2_x2_0 = variant("shufflenet_v2_x2_0", ShuffleNetV2, scale=2.0)
shufflenet_v2_swish = variant("shufflenet_v2_swish", ShuffleNetV2, scale=1.0, act="swish")
