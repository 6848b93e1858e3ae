"""SqueezeNet (Iandola and others, 2016)."""

from __future__ import annotations

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional import relu
from sampan.tensor.joining import concat
from sampan.vision.models._parts import Classifier, chain, unscaled_dropout
from sampan.vision.models._pretrained import variant

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

# The first convolution's channels, kernel and padding, and the blocks that follow a pooling.
_VERSIONS = {"1.0": (96, 7, 0, (1, 4, 8)), "1.1": (64, 3, 1, (1, 3, 5))}


def _conv(given: int, made: int, kernel: int) -> nn.Layer:
    return chain(_conv=nn.Conv2D(given, made, kernel, padding=kernel // 2), _relu=nn.ReLU())


class MakeFire(nn.Layer):
    """Squeezes the channels, then widens them eightfold by 1 x 1 and 3 x 3 convolutions."""

    def __init__(self, given: int, squeezed: int) -> None:
        super().__init__()
        self._conv = _conv(given, squeezed, 1)
        self._conv_path1, self._conv_path2 = (_conv(squeezed, 4 * squeezed, k) for k in (1, 3))

    def forward(self, x: Tensor) -> Tensor:
        x = self._conv(x)
        return concat([self._conv_path1(x), self._conv_path2(x)], 1)


class SqueezeNet(Classifier):
    """Eight fire blocks, in version '1.0' or the cheaper '1.1'."""

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        if version not in _VERSIONS:
            raise AssertionError(f"SqueezeNet: version must be '1.0' or '1.1', not {version!r}")
        self.version = version
        given, kernel, padding, self._after_pooling = _VERSIONS[version]
        self._conv, self._pool = nn.Conv2D(3, given, kernel, 2, padding), nn.MaxPool2D(3, 2)
        for n, squeezed in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 1):
            self.add_sublayer(f"_conv{n}", MakeFire(given, squeezed))
            given = 8 * squeezed
        if num_classes > 0:
            self._drop, self._conv9 = unscaled_dropout(0.5), nn.Conv2D(given, num_classes, 1)
        self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = relu(self._conv(inputs))
        for n in range(1, 9):
            x = getattr(self, f"_conv{n}")(self._pool(x) if n in self._after_pooling else x)
        if self.num_classes > 0:
            x = self._conv9(self._drop(x))
        return self._avg_pool(relu(x)).flatten(1) if self.with_pool else x


squeezenet1_0 = variant("squeezenet1_0", SqueezeNet, "1.0")
squeezenet1_1 = variant("squeezenet1_1", SqueezeNet, "1.1")
