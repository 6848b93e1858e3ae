"""Inception v3 (Szegedy and others, 2015)."""

from __future__ import annotations

from typing import Any

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.tensor.joining import concat
from sampan.vision.models._parts import Classifier, chain, through, uniform, unscaled_dropout
from sampan.vision.models._pretrained import variant
from sampan.vision.ops.blocks import ConvNormActivation

__all__ = ["InceptionV3", "inception_v3"]

# A step is a convolution's (channels, kernel), with a third entry, the stride, if it halves the
# size. A list of steps stands for convolutions side by side.
Step = Any
_ROW, _COLUMN = (1, 7), (7, 1)
_FORK = [(384, (1, 3)), (384, (3, 1))]


class _Mixed(nn.Layer):
    """Branches side by side. The last is an average with `pooled` channels, or else a maximum."""

    def __init__(self, given: int, pooled: int | None, branches: dict[str, list[Step]]) -> None:
        super().__init__()
        self._branches: list[list[list[str]]] = []
        for stem, steps in branches.items():
            channels, names = given, []
            for n, step in enumerate(steps, 1):
                name = f"branch{stem}_{n}" if len(steps) > 1 else f"branch{stem}"
                forks = zip("ab", step, strict=True) if isinstance(step, list) else [("", step)]
                convs = {name + letter: self._conv(channels, *conv) for letter, conv in forks}
                for member in convs.items():
                    self.add_sublayer(*member)
                names.append(list(convs))
                channels = step[0]
            self._branches.append(names)
        self.branch_pool = nn.AvgPool2D(3, 1, 1, exclusive=False) if pooled else nn.MaxPool2D(3, 2)
        self._branches.append([["branch_pool"]])
        if pooled:
            self.branch_pool_conv = self._conv(given, pooled, 1)
            self._branches[-1].append(["branch_pool_conv"])

    @staticmethod
    def _conv(given: int, made: int, kernel: Any, stride: int = 1) -> nn.Layer:
        return ConvNormActivation(given, made, kernel, stride, None if stride == 1 else 0)

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for *steps, last in self._branches:
            shared = through((getattr(self, name) for (name,) in steps), x)
            results += [getattr(self, name)(shared) for name in last]
        return concat(results, 1)


def _blocks() -> list[_Mixed]:
    single, double = [(64, 1)], [(64, 1), (96, 3)]
    early = {"1x1": single, "5x5": [(48, 1), (64, 5)], "3x3dbl": [*double, (96, 3)]}
    blocks = [_Mixed(given, pooled, early) for given, pooled in ((192, 32), (256, 64), (288, 64))]
    blocks.append(_Mixed(288, None, {"3x3": [(384, 3, 2)], "3x3dbl": [*double, (96, 3, 2)]}))
    for n in (128, 160, 160, 192):
        middle: dict[str, list[Step]] = {
            "1x1": [(192, 1)],
            "7x7": [(n, 1), (n, _ROW), (192, _COLUMN)],
            "7x7dbl": [(n, 1), (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW)],
        }
        blocks.append(_Mixed(768, 192, middle))
    sevens = [(192, 1), (192, _ROW), (192, _COLUMN), (192, 3, 2)]
    blocks.append(_Mixed(768, None, {"3x3": [(192, 1), (320, 3, 2)], "7x7x3": sevens}))
    late: Any = {"1x1": [(320, 1)], "3x3": [(384, 1), _FORK], "3x3dbl": [(448, 1), (384, 3), _FORK]}
    return [*blocks, _Mixed(1280, 192, late), _Mixed(2048, 192, late)]


class InceptionV3(Classifier):
    """Eleven blocks of factorized convolutions, for images of 299 x 299."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.inception_stem = chain(
            conv_1a_3x3=ConvNormActivation(3, 32, 3, 2, 0),
            conv_2a_3x3=ConvNormActivation(32, 32, 3, 1, 0),
            conv_2b_3x3=ConvNormActivation(32, 64, 3),
            max_pool=nn.MaxPool2D(3, 2),
            conv_3b_1x1=ConvNormActivation(64, 80, 1),
            conv_4a_3x3=ConvNormActivation(80, 192, 3, 1, 0),
            last_pool=nn.MaxPool2D(3, 2),
        )
        self.inception_block_list = nn.LayerList(_blocks())
        if with_pool:
            self.avg_pool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.dropout = unscaled_dropout(0.2)
            self.fc = nn.Linear(2048, num_classes, uniform(2048))

    def forward(self, x: Tensor) -> Tensor:
        x = through(self.inception_block_list, self.inception_stem(x))
        return self._finished(x, "avg_pool", "dropout", "fc")


inception_v3 = variant("inception_v3", InceptionV3)
