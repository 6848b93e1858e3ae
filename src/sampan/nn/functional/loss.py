"""Loss functions."""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import loss as ops
from sampan.engine.ops import rules
from sampan.engine.ops.activation import sigmoid, softplus
from sampan.engine.ops.creation import coordinates, full_like
from sampan.engine.ops.elementwise import cast, clip, exp, log, where
from sampan.engine.ops.indexing import Bounds, checked_index, take, take_along
from sampan.engine.ops.movement import reshape, squeeze, unsqueeze
from sampan.engine.ops.normalization import log_softmax, softmax
from sampan.engine.ops.rearrangement import stop_gradient
from sampan.engine.ops.reduction import divide_by_count, mean, sum_
from sampan.lazy import lazy_names as _lazy_names
from sampan.tensor.misuse import clarified
from sampan.tensor.variants import aliased

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "dice_loss",
    "kl_div",
    "label_smooth",
    "log_loss",
    "multi_label_soft_margin_loss",
    "nll_loss",
    "sigmoid_focal_loss",
    "soft_margin_loss",
    "softmax_with_cross_entropy",
]

# Paddle keeps these here too.
_OTHER_LOSSES = """
    cosine_embedding_loss hinge_embedding_loss margin_ranking_loss multi_margin_loss
    triplet_margin_loss triplet_margin_with_distance_loss multi_label_margin_loss npair_loss
    adaptive_log_softmax_with_loss hsigmoid_loss margin_cross_entropy ctc_loss rnnt_loss
    gaussian_nll_loss l1_loss mse_loss poisson_nll_loss smooth_l1_loss square_error_cost
"""
__getattr__, __dir__ = _lazy_names(
    __name__, dict.fromkeys(_OTHER_LOSSES.split(), "sampan.nn.functional")
)

_CROSS_ENTROPY = Bounds("cross_entropy", IndexError, wraps=False)
_NLL = Bounds("nll_loss", ValueError, wraps=False)
_LOG_OF_ZERO = -1e20  # Paddle's stand-in for -inf, which a label of 0 can multiply


def check_reduction(what: str, reduction: str) -> None:
    """Refuse an unknown reduction."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{what}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def reduced(what: str, loss: Tensor, reduction: str) -> Tensor:
    """The mean or the sum of a loss, or the loss itself."""
    if reduction == "mean":
        return mean(loss, axes=None, keepdim=False)
    check_reduction(what, reduction)
    return loss if reduction == "none" else sum_(loss, axes=None, keepdim=False)


def require_same_shape(what: str, x: Tensor, *others: Tensor) -> None:
    """Refuse tensors whose shapes differ."""
    for other in others:
        if not ops.shapes_agree(x.shape, other.shape):
            raise ValueError(f"{what}: the shapes {list(x.shape)} and {list(other.shape)} differ")


def in_dtype_of(x: Tensor, other: Tensor) -> Tensor:
    """`x`, cast to the dtype of `other` if need be."""
    return x if x.dtype is other.dtype else cast(x, dtype=other.dtype)


def _fixed(label: Tensor) -> Tensor:
    """A target as a constant. Paddle's programs count on that, and do not detach a teacher's."""
    return label if label.stop_gradient else stop_gradient(label)


def sum_along(x: Tensor, axis: int, keepdim: bool = False) -> Tensor:
    """The sum along one axis."""
    return sum_(x, axes=(axis,), keepdim=keepdim)


# Classes


def check_class_weight(what: str, weight: Tensor, scores: Tensor, axis: int) -> None:
    """Refuse a weight that is not one number for each class."""
    if not ops.shapes_agree(weight.shape, [scores.shape[axis]]):
        raise ValueError(
            f"{what}: a weight of shape {list(weight.shape)} does not fit "
            f"{scores.shape[axis]} classes"
        )


def label_column(what: str, label: Tensor, scores: Tensor, axis: int) -> Tensor:
    """Hard labels with one element along the class axis."""
    column = label
    if label.ndim == scores.ndim - 1:
        column = unsqueeze(label, axes=(axis,))
    if not ops.shapes_agree(column._type.shape, rules.with_extent(scores._type.shape, axis, 1)):
        raise ValueError(
            f"{what}: labels of shape {list(label.shape)} do not fit an input of shape "
            f"{list(scores.shape)} with its classes along axis {axis}"
        )
    return column if column.dtype.is_integer else cast(column, dtype=dtypes.int64)


def _negated_choice(
    scores: Tensor, label: Tensor, axis: int, ignore_index: int, bounds: Bounds
) -> Tensor:
    ignored = label == ignore_index
    return where(
        ignored, 0, -take_along(scores, where(ignored, 0, label), axis=axis, bounds=bounds)
    )


def _weighted(what: str, loss: Tensor, weights: Tensor, reduction: str) -> Tensor:
    """Reduce a weighted loss; its mean is over the total weight, and 0 if there is none."""
    weights = in_dtype_of(weights, loss)
    if reduction != "mean":
        return reduced(what, loss * weights, reduction)
    total = reduced(what, weights, "sum")
    return reduced(what, loss * weights, "sum") / where(total == 0, 1, total)


def _over_labels(
    loss: Tensor,
    label: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    bounds: Bounds,
) -> Tensor:
    if weight is not None:
        ignored = label == ignore_index
        weights = where(ignored, 0, take(weight, where(ignored, 0, label), axis=0, bounds=bounds))
        return _weighted(bounds.name, loss, weights, reduction)
    if reduction == "mean":
        return ops.label_mean(loss, label, ignore_index=ignore_index)
    return reduced(bounds.name, loss, reduction)


def _log_of_chances(chances: Tensor) -> Tensor:
    impossible = chances == 0
    return where(impossible, _LOG_OF_ZERO, log(where(impossible, 1, chances)))


def _soft_cross_entropy(x: Tensor, label: Tensor, axis: int, use_softmax: bool) -> Tensor:
    require_same_shape("cross_entropy", x, label)
    logs = log_softmax(x, axis=axis) if use_softmax else _log_of_chances(x)
    # A class that is masked with -inf costs nothing unless the label has some of it.
    logs = clip(logs, _LOG_OF_ZERO, math.inf)
    return -sum_along(logs * in_dtype_of(_fixed(label), x), axis, keepdim=True)


def _smoothed(label: Tensor, axis: int, epsilon: float) -> Tensor:
    even = divide_by_count(full_like(label, epsilon, dtype=label.dtype), label, axes=(axis,))
    return label * (1 - epsilon) + even


@as_operator("cross_entropy")
@aliased
def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """The cross-entropy of logits (or probabilities) against class numbers or distributions.

    The mean is over the labels that are not ignored, or over their total weight. As in Paddle,
    it is over all labels if there is no weight and `ignore_index` is negative.
    """
    what = "cross_entropy"
    if not input.ndim:
        raise ValueError(f"{what}: the input needs an axis of classes, but is 0-d")
    axis = rules.axis_index(axis, input.ndim)
    if weight is not None:
        check_class_weight(what, weight, input, axis)
    if soft_label and ignore_index > 0:
        raise ValueError(f"{what}: soft labels cannot have the ignore_index {ignore_index}")
    if soft_label or label_smoothing:
        label, kept = _distribution(input, label, axis, ignore_index, label_smoothing)
        loss = _soft_cross_entropy(input, label, axis, use_softmax)
        if weight is not None:
            per_class = reshape(weight, shape=(-1, *(1,) * (input.ndim - 1 - axis)))
            return _weighted(what, loss, sum_along(label * per_class, axis, True), reduction)
        if kept is not None and ignore_index >= 0:
            return _weighted(what, loss, kept, reduction)
        return reduced(what, loss, reduction)
    column = label_column(what, label, input, axis)
    if use_softmax:
        loss = ops.softmax_cross_entropy(input, column, axis=axis, ignore_index=ignore_index)
    else:
        loss = _negated_choice(_log_of_chances(input), column, axis, ignore_index, _CROSS_ENTROPY)
    if weight is None and ignore_index < 0:
        loss = reduced(what, loss, reduction)
    else:
        loss = _over_labels(loss, column, weight, ignore_index, reduction, _CROSS_ENTROPY)
    return squeeze(loss, axes=(axis,)) if loss.ndim > label.ndim else loss


def _distribution(
    x: Tensor, label: Tensor, axis: int, ignore_index: int, smoothing: float
) -> tuple[Tensor, Tensor | None]:
    """Smoothed soft labels, and for class numbers which are not ignored; those become zeros."""
    if not 0 <= smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing must be in [0, 1], not {smoothing}")
    if not smoothing:
        return in_dtype_of(label, x), None
    if ops.shapes_agree(label.shape, x.shape):
        return _smoothed(in_dtype_of(label, x), axis, smoothing), None
    column = label_column("cross_entropy", label, x, axis)
    kept = column != ignore_index
    one_hot = _one_hot(where(kept, column, 0), x, axis, _CROSS_ENTROPY)
    return where(kept, _smoothed(one_hot, axis, smoothing), 0), kept


def _one_hot(column: Tensor, like: Tensor, axis: int, bounds: Bounds) -> Tensor:
    column = checked_index(column, like, axis=axis, bounds=bounds)
    return cast(coordinates(like, axis=axis) == column, dtype=like.dtype)


@clarified
@as_operator("cross_entropy")
def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """The cross-entropy of each sample, with one element along `axis`, and maybe the softmax."""
    axis = rules.axis_index(axis, logits.ndim)
    if soft_label:
        loss = _soft_cross_entropy(logits, label, axis, use_softmax=True)
    else:
        column = label_column("softmax_with_cross_entropy", label, logits, axis)
        loss = ops.softmax_cross_entropy(logits, column, axis=axis, ignore_index=ignore_index)
    return (loss, softmax(logits, axis=axis)) if return_softmax else loss


@clarified
@as_operator("nll_loss")
def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log-probability of each label, with the classes along axis 1."""
    if input.ndim < 2:
        raise ValueError(f"nll_loss: needs 2 or more dimensions, but got {list(input.shape)}")
    if weight is not None:
        check_class_weight("nll_loss", weight, input, 1)
    column = label_column("nll_loss", label, input, 1)
    loss = _negated_choice(input, column, 1, ignore_index, _NLL)
    loss = _over_labels(loss, column, weight, ignore_index, reduction, _NLL)
    return squeeze(loss, axes=(1,)) if loss.ndim else loss


@clarified
def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """Move a share `epsilon` of each distribution to the prior, by default the even one."""
    if not 0 <= epsilon <= 1:
        raise ValueError(f"label_smooth: epsilon must be in [0, 1], not {epsilon}")
    if prior_dist is None:
        return _smoothed(label, -1, epsilon)
    return label * (1 - epsilon) + reshape(prior_dist, shape=(-1,)) * epsilon


def dice_loss(
    input: Tensor, label: Tensor, epsilon: float = 1e-05, name: str | None = None
) -> Tensor:
    """One less the mean Dice overlap of probabilities [N, ..., classes] and labels [N, ..., 1]."""
    if input.ndim < 2 or not ops.shapes_agree(label.shape, [*input.shape[:-1], 1]):
        raise AssertionError(
            f"dice_loss: labels of shape {list(label.shape)} do not fit an input of shape "
            f"{list(input.shape)}"
        )
    one_hot = _one_hot(label, input, -1, Bounds("dice_loss", ValueError, wraps=False))
    axes = tuple(range(1, input.ndim))
    overlap = sum_(input * one_hot, axes=axes, keepdim=False)
    both = sum_(input + one_hot, axes=axes, keepdim=False)
    return reduced("dice_loss", 1 - 2 * overlap / (both + epsilon), "mean")


@clarified
def kl_div(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    log_target: bool = False,
    name: str | None = None,
) -> Tensor:
    """label * (log(label) - input), for log-probabilities `input`."""
    require_same_shape("kl_div", input, label)
    label = _fixed(label)
    if log_target:
        loss = exp(label) * (label - input)
    else:
        absent = label <= 0
        loss = label * where(absent, 0, log(where(absent, 1, label)) - input)
    if reduction == "batchmean":
        return divide_by_count(reduced("kl_div", loss, "sum"), input, axes=(0,))
    return reduced("kl_div", loss, reduction)


# Yes or no


@as_operator("binary_cross_entropy")
def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The cross-entropy of probabilities in [0, 1]; each logarithm stops at -100."""
    loss = ops.binary_cross_entropy(input, label)
    return reduced("binary_cross_entropy", loss if weight is None else loss * weight, reduction)


@as_operator("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The cross-entropy of sigmoid(logit), computed stably."""
    loss = ops.sigmoid_cross_entropy(logit, label, pos_weight)
    loss = loss if weight is None else loss * weight
    return reduced("binary_cross_entropy_with_logits", loss, reduction)


def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Tensor:
    """The binary cross-entropy, scaled down where the prediction is already good."""
    if normalizer is not None and normalizer.ndim > 1:
        raise ValueError(
            f"sigmoid_focal_loss: the normalizer must be one number, not {list(normalizer.shape)}"
        )
    loss = ops.sigmoid_cross_entropy(logit, label, None)
    label = in_dtype_of(label, logit)
    miss = label * sigmoid(-logit) + (1 - label) * sigmoid(logit)
    if 0 < gamma < 1:  # the power has no finite slope at 0
        miss = clip(miss, 1e-30, math.inf)
    loss = loss * (label * alpha + (1 - label) * (1 - alpha)) * miss**gamma
    loss = loss if normalizer is None else loss / normalizer
    return reduced("sigmoid_focal_loss", loss, reduction)


@clarified
@as_operator("log_loss")
def log_loss(
    input: Tensor, label: Tensor, epsilon: float = 0.0001, name: str | None = None
) -> Tensor:
    """The binary cross-entropy of each probability, with `epsilon` inside the logarithms."""
    require_same_shape("log_loss", input, label)
    label = _fixed(label)
    return (label - 1) * log(1 - input + epsilon) - label * log(input + epsilon)


def soft_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """log(1 + exp(-label * input)), for labels of 1 and -1."""
    require_same_shape("soft_margin_loss", input, label)
    return reduced("soft_margin_loss", softplus(-in_dtype_of(label, input) * input), reduction)


def multi_label_soft_margin_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The binary cross-entropy of logits, averaged over the last axis."""
    require_same_shape("multi_label_soft_margin_loss", input, label)
    label = in_dtype_of(label, input)
    loss = label * softplus(-input) + (1 - label) * softplus(input)
    loss = mean(loss if weight is None else loss * weight, axes=(-1,), keepdim=False)
    return reduced("multi_label_soft_margin_loss", loss, reduction)
