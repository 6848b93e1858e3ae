"""DenseNet (Huang and others, 2016)."""

from __future__ import annotations

from sampan import nn
from sampan.engine.eager.tensor import Tensor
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

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "densenet264"]

# The channels that each layer adds, and the layers of each block.
_DEPTHS = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
    264: (32, (6, 12, 64, 48)),
}


def _norm(channels: int) -> nn.Layer:
    return nn.BatchNorm(channels, act="relu")


def _normed_conv(given: int, made: int, kernel: int) -> nn.Layer:
    return chain(_batch_norm=_norm(given), _conv=plain_conv(given, made, kernel))


class DenseLayer(nn.Layer):
    """Appends new channels to its input."""

    def __init__(self, given: int, growth: int, bn_size: int, dropout: float) -> None:
        super().__init__()
        self.bn_ac_func1 = _normed_conv(given, bn_size * growth, 1)
        self.bn_ac_func2 = _normed_conv(bn_size * growth, growth, 3)
        if dropout:
            self.dropout_func = unscaled_dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return concat([x, through(self.children(), x)], 1)


class DenseNet(Classifier):
    """Four blocks in which each layer sees the results of all before it."""

    def __init__(
        self,
        layers: int = 121,
        bn_size: int = 4,
        dropout: float = 0.0,
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        if layers not in _DEPTHS:
            raise AssertionError(f"DenseNet: layers must be one of {list(_DEPTHS)}, not {layers!r}")
        growth, counts = _DEPTHS[layers]
        width = 2 * growth
        self.conv1_func = chain(_conv=plain_conv(3, width, 7, 2), _batch_norm=_norm(width))
        self.pool2d_max = nn.MaxPool2D(3, 2, 1)
        for n, count in enumerate(counts, 2):
            block = {
                f"conv{n}_{i + 1}": DenseLayer(width + i * growth, growth, bn_size, dropout)
                for i in range(count)
            }
            self.add_sublayer(f"db_conv_{n}", chain(**block))
            width += count * growth
            if n <= len(counts):
                halving = _normed_conv(width, width // 2, 1)
                transition = chain(conv_ac_func=halving, pool2d_avg=nn.AvgPool2D(2, 2))
                self.add_sublayer(f"tr_conv{n}_blk", transition)
                width //= 2
        self.batch_norm = _norm(width)
        self._body = list(self._sub_layers)
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.out = nn.Linear(width, num_classes, uniform(width))

    def forward(self, input: Tensor) -> Tensor:
        x = through((getattr(self, name) for name in self._body), input)
        return self._finished(x, "pool2d_avg", "out")


densenet121, densenet161, densenet169, densenet201, densenet264 = (
    variant(f"densenet{n}", DenseNet, layers=n) for n in _DEPTHS
)
