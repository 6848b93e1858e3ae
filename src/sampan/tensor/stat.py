"""Means and spreads."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import reduction
from sampan.tensor.arguments import AxesLike, as_axes
from sampan.tensor.reduction import converted
from sampan.tensor.variants import with_out

__all__ = ["mean"]


@with_out
def mean(
    x: Tensor,
    axis: AxesLike = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: Any = None,
) -> Tensor:
    """The mean along some axes, or of all elements."""
    return reduction.mean(converted(x, dtype), axes=as_axes(axis), keepdim=bool(keepdim))
