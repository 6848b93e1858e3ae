"""VGG (Simonyan and Zisserman, 2014)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan import nn
from sampan.engine.eager.tensor import Tensor
from sampan.vision.models._parts import Classifier
from sampan.vision.models._pretrained import built

__all__ = ["VGG", "vgg11", "vgg13", "vgg16", "vgg19"]


def make_layers(cfg: Sequence[Any], batch_norm: bool = False) -> nn.Sequential:
    """Features from a list of the convolutions' widths, with "M" for each pooling."""
    layers: list[nn.Layer] = []
    given = 3
    for made in cfg:
        if made == "M":
            layers.append(nn.MaxPool2D(2, 2))
        else:
            norm = [nn.BatchNorm2D(made)] if batch_norm else []
            layers += [nn.Conv2D(given, made, 3, padding=1), *norm, nn.ReLU()]
            given = made
    return nn.Sequential(*layers)


class VGG(Classifier):
    """Three linear layers on features of 512 channels."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.features = features
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((7, 7))
        if num_classes > 0:
            hidden = [(nn.Linear(n, 4096), nn.ReLU(), nn.Dropout()) for n in (512 * 7 * 7, 4096)]
            self.classifier = nn.Sequential(*hidden[0], *hidden[1], nn.Linear(4096, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self._finished(self.features(x), "avgpool", "classifier")


def _variant(early: int, late: int) -> Callable[..., VGG]:
    """The function for this many convolutions in each of the two early and three late stages."""
    stages = [[64] * early, [128] * early, [256] * late, [512] * late, [512] * late]
    name, cfg = f"vgg{2 * early + 3 * late + 3}", [x for stage in stages for x in (*stage, "M")]

    def make(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
        """A `VGG`, with weights trained on ImageNet if `pretrained`."""
        weights = f"{name} with batch_norm" if batch_norm else name
        return built(weights, pretrained, VGG(make_layers(cfg, batch_norm), **kwargs))

    make.__name__ = make.__qualname__ = name
    return make


vgg11, vgg13, vgg16, vgg19 = _variant(1, 2), _variant(2, 2), _variant(2, 3), _variant(2, 4)
