"""Losses that push scores or embeddings apart by a margin."""

from __future__ import annotations

import math
from collections.abc import Callable

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.activation import relu
from sampan.engine.ops.creation import coordinates
from sampan.engine.ops.elementwise import cast, minimum, rsqrt, square, where
from sampan.engine.ops.indexing import Bounds, take, take_along
from sampan.engine.ops.reduction import max_, mean
from sampan.nn.functional.loss import (
    check_class_weight,
    in_dtype_of,
    label_column,
    reduced,
    require_same_shape,
    sum_along,
)

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """max(0, margin - label * (input - other))."""
    loss = relu(in_dtype_of(label, input) * (other - input) + margin)
    return reduced("margin_ranking_loss", loss, reduction)


def _by_sign(label: Tensor, alike: Tensor, unlike: Tensor) -> Tensor:
    return where(label == 1, alike, where(label == -1, relu(unlike), 0))


def hinge_embedding_loss(
    input: Tensor,
    label: Tensor,
    margin: float = 1.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`input` where the label is 1, and max(0, margin - input) where it is -1."""
    return reduced("hinge_embedding_loss", _by_sign(label, input, margin - input), reduction)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """1 - cosine where the label is 1, and max(0, cosine - margin) where it is -1."""
    what = "cosine_embedding_loss"
    require_same_shape(what, input1, input2)
    if label.ndim != 1 or input1.ndim not in (1, 2):
        raise ValueError(
            f"{what}: needs 1-D or 2-D inputs and 1-D labels, but got shapes "
            f"{list(input1.shape)} and {list(label.shape)}"
        )
    first, second = (rsqrt(sum_along(square(x), -1) + 1e-11) for x in (input1, input2))
    cosine = sum_along(input1 * input2, -1) * first * second
    return reduced(what, _by_sign(label, 1 - cosine, cosine - margin), reduction)


def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """By how much the other classes come within `margin` of the label's score, to the power p."""
    what = "multi_margin_loss"
    bounds = Bounds(what, wraps=False)
    column = label_column(what, label, input, 1)
    excess = relu(input - take_along(input, column, axis=1, bounds=bounds) + margin) ** p
    if weight is not None:
        check_class_weight(what, weight, input, 1)
        excess = excess * take(weight, column, axis=0, bounds=bounds)
    others = where(coordinates(input, axis=1) == column, 0, excess)
    return reduced(what, mean(others, axes=(1,), keepdim=False), reduction)


def _distance(p: float, epsilon: float) -> Callable[[Tensor, Tensor], Tensor]:
    def distance(x: Tensor, y: Tensor) -> Tensor:
        gaps = abs(x - y + epsilon)
        if p == math.inf:
            return max_(gaps, axes=(-1,), keepdim=False)
        if p == 0:
            return sum_along(cast(gaps != 0, dtype=gaps.dtype), -1)
        total = sum_along(gaps**p, -1)
        same = total == 0  # where the root has no finite slope
        return where(same, 0, where(same, 1, total) ** (1 / p))

    return distance


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """max(0, distance to the positive - distance to the negative + margin)."""
    what = "triplet_margin_loss"
    if margin < 0:
        raise ValueError(f"{what}: the margin cannot be negative, but got {margin}")
    require_same_shape(what, input, positive, negative)
    distance = _distance(2, 1e-6) if distance_function is None else distance_function
    far = distance(input, negative)
    if swap:
        far = minimum(far, distance(positive, negative))
    return reduced(what, relu(distance(input, positive) - far + margin), reduction)


@as_operator("triplet_margin_loss")
def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-06,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The triplet loss with the p-norm as its distance."""
    return triplet_margin_with_distance_loss(
        input, positive, negative, _distance(p, epsilon), margin, swap, reduction
    )
