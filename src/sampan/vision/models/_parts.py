"""What the families of models share. Members are named as in Paddle, so that its weights fit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.nn.param_attr import ParamAttr


def chain(**layers: nn.Layer) -> nn.Sequential:
    """Named layers that run one after another."""
    return nn.Sequential(*layers.items())


def through(layers: Iterable[nn.Layer], x: Tensor) -> Tensor:
    """The result of some layers, one after another."""
    for layer in layers:
        x = layer(x)
    return x


def plain_conv(given: int, made: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Conv2D:
    """A convolution without a bias, padded to keep the size."""
    return nn.Conv2D(given, made, kernel, stride, kernel // 2, groups=groups, bias_attr=False)


def uniform(fan_in: float) -> Any:
    """The attribute of a parameter that starts within one over the root of `fan_in`."""
    return ParamAttr(initializer=nn.initializer.Uniform(-(fan_in**-0.5), fan_in**-0.5))


def unscaled_dropout(p: float) -> nn.Dropout:
    """The dropout that the older models were trained with, which scales at inference instead."""
    return nn.Dropout(p, mode="downscale_in_infer")


def divisible(channels: float) -> int:
    """The nearest multiple of 8, or the next if that would lose over a tenth."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < 0.9 * channels else nearest


class Classifier(nn.Layer):
    """A model whose pooling and whose last layers (with `num_classes` <= 0) can be left out."""

    def __init__(self, num_classes: int, with_pool: bool) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool

    def _finished(self, x: Tensor, pool: str, *head: str) -> Tensor:
        """Features passed through the members of these names, as far as they are wanted."""
        if self.with_pool:
            x = getattr(self, pool)(x)
        if self.num_classes > 0:
            x = through((getattr(self, name) for name in head), x.flatten(1))
        return x
