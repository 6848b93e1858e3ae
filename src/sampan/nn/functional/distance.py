"""Distances between vectors."""

from __future__ import annotations

from sampan.engine.eager.tensor import Tensor
from sampan.tensor.norms import pdist, vector_norm
from sampan.tensor.ops import as_float
from sampan.tensor.variants import aliased

__all__ = ["pairwise_distance", "pdist"]


@aliased
def pairwise_distance(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    epsilon: float = 1e-06,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The p-norm of x - y + epsilon along the last axis."""
    return vector_norm(as_float(x) - as_float(y) + epsilon, p, -1, keepdim)
