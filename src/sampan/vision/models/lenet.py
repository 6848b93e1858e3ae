"""LeNet (LeCun and others, 1998)."""

from __future__ import annotations

from sampan import nn
from sampan.engine.eager.tensor import Tensor

__all__ = ["LeNet"]


class LeNet(nn.Layer):
    """A small classifier of 28 x 28 grey images."""

    def __init__(self, num_classes: int = 10) -> None:
        super().__init__()
        self.num_classes = num_classes
        convs = nn.Conv2D(1, 6, 3, padding=1), nn.Conv2D(6, 16, 5)
        self.features = nn.Sequential(
            *(x for c in convs for x in (c, nn.ReLU(), nn.MaxPool2D(2, 2)))
        )
        if num_classes > 0:
            self.fc = nn.Sequential(*map(nn.Linear, (400, 120, 84), (120, 84, num_classes)))

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.features(inputs)
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x
