"""GoogLeNet (Szegedy and others, 2014)."""

from __future__ import annotations

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional import relu
from sampan.tensor.joining import concat
from sampan.vision.models._parts import (
    Classifier,
    chain,
    plain_conv,
    through,
    uniform,
    unscaled_dropout,
)
from sampan.vision.models._pretrained import variant

__all__ = ["GoogLeNet", "googlenet"]

_BLOCKS = {
    "_ince3a": (192, 64, 96, 128, 16, 32, 32),
    "_ince3b": (256, 128, 128, 192, 32, 96, 64),
    "_ince4a": (480, 192, 96, 208, 16, 48, 64),
    "_ince4b": (512, 160, 112, 224, 24, 64, 64),
    "_ince4c": (512, 128, 128, 256, 24, 64, 64),
    "_ince4d": (512, 112, 144, 288, 32, 64, 64),
    "_ince4e": (528, 256, 160, 320, 32, 128, 128),
    "_ince5a": (832, 256, 160, 320, 32, 128, 128),
    "_ince5b": (832, 384, 192, 384, 48, 128, 128),
}


def _conv(given: int, made: int, kernel: int, stride: int = 1) -> nn.Layer:
    return chain(_conv=plain_conv(given, made, kernel, stride))


class Inception(nn.Layer):
    """Convolutions of three sizes and a pooling, side by side."""

    def __init__(
        self,
        given: int,
        ones: int,
        to_threes: int,
        threes: int,
        to_fives: int,
        fives: int,
        pooled: int,
    ) -> None:
        super().__init__()
        self._conv1 = _conv(given, ones, 1)
        self._conv3r, self._conv3 = _conv(given, to_threes, 1), _conv(to_threes, threes, 3)
        self._conv5r, self._conv5 = _conv(given, to_fives, 1), _conv(to_fives, fives, 5)
        self._pool, self._convprj = nn.MaxPool2D(3, 1, 1), _conv(given, pooled, 1)

    def forward(self, x: Tensor) -> Tensor:
        wide = self._conv3(self._conv3r(x)), self._conv5(self._conv5r(x))
        return relu(concat([self._conv1(x), *wide, self._convprj(self._pool(x))], 1))


class GoogLeNet(Classifier):
    """Nine inception blocks. It returns its scores and those of two auxiliary classifiers."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self._conv, self._pool = _conv(3, 64, 7, 2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = _conv(64, 64, 1), _conv(64, 192, 3)
        for name, widths in _BLOCKS.items():
            self.add_sublayer(name, Inception(*widths))
        if with_pool:
            self._pool_5 = nn.AdaptiveAvgPool2D(1)
            self._pool_o1, self._pool_o2 = nn.AvgPool2D(5, 3), nn.AvgPool2D(5, 3)
        if num_classes > 0:
            self._drop = unscaled_dropout(0.4)
            self._fc_out = nn.Linear(1024, num_classes, uniform(1024 / 3))
            for n, given in ((1, 512), (2, 528)):
                self.add_sublayer(f"_conv_o{n}", _conv(given, 128, 1))
                self.add_sublayer(f"_fc_o{n}", nn.Linear(1152, 1024, uniform(2048 / 3)))
                self.add_sublayer(f"_drop_o{n}", unscaled_dropout(0.7))
                self.add_sublayer(f"_out{n}", nn.Linear(1024, num_classes, uniform(1024 / 3)))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = through((self._conv, self._pool, self._conv_1, self._conv_2, self._pool), inputs)
        first = through((self._ince3a, self._ince3b, self._pool, self._ince4a), x)
        second = through((self._ince4b, self._ince4c, self._ince4d), first)
        x = through((self._ince4e, self._pool, self._ince5a, self._ince5b), second)
        x = self._finished(x, "_pool_5", "_drop", "_fc_out")
        if self.with_pool:
            first, second = self._pool_o1(first), self._pool_o2(second)
        if self.num_classes > 0:
            # As in Paddle, only the first of these has a relu.
            first = self._out1(self._drop_o1(relu(self._fc_o1(self._conv_o1(first).flatten(1)))))
            second = self._out2(self._drop_o2(self._fc_o2(self._conv_o2(second).flatten(1))))
        return x, first, second


googlenet = variant("googlenet", GoogLeNet)
