"""Losses, most of which give one value for each sample, and accuracy."""

from __future__ import annotations

from typing import Any

import sampan
from sampan import Tensor
from sampan.legacy.fluid.layers.arithmetic import with_an_axis
from sampan.nn import functional as F
from sampan.nn.functional import softmax_with_cross_entropy

__all__ = [
    "accuracy", "cos_sim", "cross_entropy", "huber_loss", "kldiv_loss", "label_smooth",
    "margin_rank_loss", "mse_loss", "rank_loss", "sigmoid_cross_entropy_with_logits", "smooth_l1",
    "softmax_with_cross_entropy",
]  # fmt: skip


def cross_entropy(
    input: Tensor, label: Tensor, soft_label: bool = False, ignore_index: int = -100
) -> Tensor:
    """Minus the logarithm of each label's probability. `input` holds probabilities, not logits."""
    options: dict[str, Any] = {"reduction": "none", "soft_label": soft_label, "use_softmax": False}
    return F.cross_entropy(input, label, ignore_index=ignore_index, **options)


def sigmoid_cross_entropy_with_logits(
    x: Tensor,
    label: Tensor,
    ignore_index: int = -100,
    name: str | None = None,
    normalize: bool = False,
) -> Tensor:
    """The logistic loss of each element; `normalize` divides by the number not ignored."""
    counted = (label != ignore_index).astype(x.dtype)
    loss = F.binary_cross_entropy_with_logits(x, label * counted, reduction="none") * counted
    return loss / counted.sum().clip(min=1) if normalize else loss


def mse_loss(input: Tensor, label: Tensor) -> Tensor:
    """The mean squared difference."""
    return with_an_axis(F.mse_loss(input, label))


def huber_loss(input: Tensor, label: Tensor, delta: float) -> Tensor:
    """For each element, half the squared difference, which grows linearly beyond `delta`."""
    return F.smooth_l1_loss(input, label, "none", delta)


def smooth_l1(
    x: Tensor,
    y: Tensor,
    inside_weight: Tensor | None = None,
    outside_weight: Tensor | None = None,
    sigma: float | None = None,
) -> Tensor:
    """Each sample's summed absolute difference, made quadratic below `1 / sigma ** 2`."""
    if inside_weight is not None:
        x, y = x * inside_weight, y * inside_weight
    steepness = 1.0 if sigma is None else sigma**2
    loss = huber_loss(x, y, 1 / steepness) * steepness
    if outside_weight is not None:
        loss = loss * outside_weight
    return loss.unsqueeze(-1).flatten(1).sum(1, keepdim=True)


def kldiv_loss(
    x: Tensor, target: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """The Kullback-Leibler divergence; `x` holds logarithms of probabilities."""
    return with_an_axis(F.kl_div(x, target, reduction))


def margin_rank_loss(
    label: Tensor, left: Tensor, right: Tensor, margin: float = 0.1, name: str | None = None
) -> Tensor:
    """By how much each pair falls short of `margin`; `label` is 1 if `left` should lead, or -1."""
    return F.margin_ranking_loss(left, right, label, margin, "none")


def rank_loss(label: Tensor, left: Tensor, right: Tensor, name: str | None = None) -> Tensor:
    """The logistic loss of each `left - right`."""
    return F.binary_cross_entropy_with_logits(left - right, label, reduction="none")


def label_smooth(
    label: Tensor,
    prior_dist: Tensor | None = None,
    epsilon: float = 0.1,
    dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:
    """One-hot labels, mixed with `epsilon` of a prior. The result has the labels' dtype."""
    return F.label_smooth(label, prior_dist, epsilon)


def cos_sim(X: Tensor, Y: Tensor) -> Tensor:
    """The cosine of the angle between each pair of rows, as a column."""
    return F.cosine_similarity(X.flatten(1), Y.flatten(1)).unsqueeze(1)


def accuracy(
    input: Tensor, label: Tensor, k: int = 1, correct: Any = None, total: Any = None
) -> Tensor:
    """The share of samples whose label is among their `k` highest scores."""
    return with_an_axis(sampan.metric.accuracy(input, label, k, correct, total))
