"""Distances as layers."""

from __future__ import annotations

from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional.distance import pairwise_distance
from sampan.nn.layer.configured import Configured, another_name
from sampan.tensor.variants import aliased

__all__ = ["PairwiseDistance"]


class PairwiseDistance(Configured):
    """`pairwise_distance` as a layer."""

    norm, eps = another_name("p"), another_name("epsilon")

    @aliased
    def __init__(
        self, p: float = 2.0, epsilon: float = 1e-06, keepdim: bool = False, name: str | None = None
    ) -> None:
        super().__init__(p=p, epsilon=epsilon, keepdim=keepdim, name=name)

    @aliased
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return pairwise_distance(x, y, self.p, self.epsilon, self.keepdim)
