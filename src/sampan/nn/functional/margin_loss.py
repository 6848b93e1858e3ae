"""Losses that push scores or embeddings apart by a margin."""

from __future__ import annotations

import functools
from collections.abc import Callable

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops.activation import relu
from sampan.engine.ops.creation import coordinates, zeros_like
from sampan.engine.ops.elementwise import cast, minimum, rsqrt, square, where
from sampan.engine.ops.indexing import Bounds, put_along, take, take_along
from sampan.engine.ops.reduction import cumsum, mean
from sampan.nn.functional.distance import pairwise_distance
from sampan.nn.functional.loss import (
    check_class_weight,
    cross_entropy,
    in_dtype_of,
    label_column,
    reduced,
    require_same_shape,
    sum_along,
)
from sampan.tensor.misuse import clarified

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_label_margin_loss",
    "multi_margin_loss",
    "npair_loss",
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


@clarified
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
    column = cast(label_column(what, label, input, 1), dtype=dtypes.int64)
    excess = relu(input - take_along(input, column, axis=1, bounds=bounds) + margin) ** p
    if weight is not None:
        check_class_weight(what, weight, input, 1)
        excess = excess * take(weight, column, axis=0, bounds=bounds)
    others = where(coordinates(input, axis=1) == column, 0, excess)
    return reduced(what, mean(others, axes=(1,), keepdim=False), reduction)


def multi_label_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """By how much the other classes come within 1 of those that a row lists before its first -1."""
    what = "multi_label_margin_loss"
    if input.ndim != 2:
        raise ValueError(f"{what}: needs a matrix, but got the shape {list(input.shape)}")
    require_same_shape(what, input, label)
    bounds = Bounds(what, ValueError, wraps=False)
    listed = cumsum(cast(label == -1, dtype=dtypes.int64), axis=1) == 0
    classes, ones = where(listed, label, 0), cast(listed, dtype=dtypes.int64)
    mentions = put_along(zeros_like(ones), classes, ones, axis=1, combine="add", bounds=bounds)
    own = take_along(input, classes, axis=1, bounds=bounds)
    excess = relu(input[:, None] - own[..., None] + 1)
    counted = where(listed[..., None] & (mentions == 0)[:, None], excess, 0)
    return reduced(what, mean(sum_along(counted, 1), axes=(1,), keepdim=False), reduction)


@clarified
def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """The cross-entropy of each anchor's products with all positives, plus a penalty on norms."""
    what = "npair_loss"
    require_same_shape(what, anchor, positive)
    if anchor.ndim != 2 or 0 in anchor._type.shape:
        raise ValueError(f"{what}: needs matrices with elements, not {list(anchor.shape)}")
    classes = labels.reshape([-1])
    alike = in_dtype_of(classes[:, None] == classes, anchor)
    loss = cross_entropy(anchor @ positive.T, alike / sum_along(alike, 1, True), soft_label=True)
    squares = sum_along(square(anchor) + square(positive), 1)
    return loss + reduced(what, squares, "mean") * (l2_reg / 4)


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
    distance = pairwise_distance if distance_function is None else distance_function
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
    distance = functools.partial(pairwise_distance, p=p, epsilon=epsilon)
    return triplet_margin_with_distance_loss(
        input, positive, negative, distance, margin, swap, reduction
    )
