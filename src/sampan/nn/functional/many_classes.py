"""Classification among very many classes: trees, clusters, samples and angular margins."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.generator import default_generator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, tensor_type
from sampan.engine.ops import creation, indexing
from sampan.engine.ops.activation import softplus
from sampan.engine.ops.elementwise import acos, cast, clip, cos, where, widen
from sampan.engine.ops.indexing import Bounds, checked_index, put, take, take_along
from sampan.engine.ops.movement import reshape, squeeze, unsqueeze
from sampan.engine.ops.normalization import log_softmax, softmax
from sampan.engine.ops.ordering import argsort
from sampan.engine.ops.rearrangement import stop_gradient
from sampan.engine.ops.reduction import cumsum
from sampan.nn.functional.common import linear
from sampan.nn.functional.loss import (
    in_dtype_of,
    label_column,
    reduced,
    require_same_shape,
    softmax_with_cross_entropy,
    sum_along,
)
from sampan.tensor.arguments import as_int
from sampan.tensor.misuse import clarified
from sampan.tensor.postponing import outlined_by
from sampan.tensor.search import nonzero, unique

__all__ = [
    "adaptive_log_softmax_with_loss",
    "class_center_sample",
    "hsigmoid_loss",
    "margin_cross_entropy",
]

_LARGEST_LOGIT = 40.0  # of a tree's node


def _classes(label: Tensor, count: int, what: str) -> Tensor:
    """The labels as an int64 vector, checked against the number of classes."""
    like, bounds = tensor_type((count,), dtypes.int64), Bounds(what, ValueError, wraps=False)
    return checked_index(reshape(label, shape=(-1,)), like, axis=0, bounds=bounds)


def _heap_paths(label: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    """The inner nodes above each leaf of a complete binary tree, padded with -1, and the turns."""
    if num_classes < 2:
        raise ValueError(f"hsigmoid_loss: needs 2 or more classes, but got {num_classes}")
    leaves = unsqueeze(_classes(label, num_classes, "hsigmoid_loss") + num_classes, axes=(1,))
    levels = creation.arange(0, 1, count=(num_classes - 1).bit_length(), dtype=dtypes.int64)
    children = leaves >> levels
    return children // 2 - 1, children % 2


@clarified
def hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int,
    weight: Tensor,
    bias: Tensor | None = None,
    path_table: Tensor | None = None,
    path_code: Tensor | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The binary losses of the turns on the way to each label in a tree, summed: [batch, 1].

    `path_table` lists the nodes of a tree of one's own, and `path_code` the turns. As in Paddle, a
    path that ends early pays the constant log 2 for each level that it lacks.
    """
    what = "hsigmoid_loss"
    if input.ndim != 2 or weight.ndim != 2 or input._type.shape[1] == 0:
        raise ValueError(f"{what}: needs two matrices, not {input._type} and {weight._type}")
    if path_table is None and path_code is None:
        path_table, path_code = _heap_paths(label, as_int(num_classes))
    if path_table is None or path_code is None:
        raise ValueError(f"{what}: path_table and path_code must be given together")
    require_same_shape(what, path_table, path_code)
    on_path = cumsum(cast(path_table < 0, dtype=dtypes.int64), axis=1) == 0
    nodes = where(on_path, path_table, 0)
    lookup = indexing.sparse_embedding if is_sparse else indexing.embedding
    logits = sum_along(lookup(nodes, weight, padding=None) * unsqueeze(input, axes=(1,)), 2)
    if bias is not None:
        logits = logits + take(reshape(bias, shape=(-1,)), nodes, axis=0, bounds=indexing.ROWS)
    excess = stop_gradient(logits - clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT))
    logits = where(on_path, logits - excess, 0)  # a node that is far off still learns
    return sum_along(softplus(logits) - where(path_code != 0, logits, 0), 1, keepdim=True)


def tail_log_probs(x: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """The log-probabilities within one cluster of rare classes."""
    return log_softmax(x @ weights[0] @ weights[1], axis=1)


@clarified
def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int],
    head_bias: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The log-probability of each label, and minus their mean.

    The head scores the classes below `cutoffs[0]`, and then each later span of `cutoffs` as a
    whole. A span's pair of `tail_weights` is applied only to the rows whose label lies in it.
    """
    what = "adaptive_log_softmax_with_loss"
    if label.ndim > 1 or input.ndim != label.ndim + 1:
        raise ValueError(f"{what}: labels {label._type} do not fit an input {input._type}")
    x = input if label.ndim else unsqueeze(input, axes=(0,))
    classes, bounds = _classes(label, cutoffs[-1], what), Bounds(what, ValueError, wraps=False)

    def chosen(log_probs: Tensor, index: Tensor) -> Tensor:
        column = label_column(what, index, log_probs, 1)
        return squeeze(take_along(log_probs, column, axis=1, bounds=bounds), axes=(1,))

    in_head, in_tails = classes, []
    for cluster, (low, high) in enumerate(itertools.pairwise(cutoffs)):
        inside = (classes >= low) & (classes < high)
        in_head = where(inside, cutoffs[0] + cluster, in_head)
        rows = squeeze(nonzero(inside), axes=(1,))
        if rows._type.shape != (0,):
            own_x, own_classes = (take(z, rows, axis=0, bounds=bounds) for z in (x, classes))
            tail = tail_log_probs(own_x, tail_weights[cluster])
            in_tails.append((rows, chosen(tail, own_classes - low)))
    output = chosen(log_softmax(linear(x, head_weight, head_bias), axis=1), in_head)
    for rows, log_probs in in_tails:
        output = put(output, rows, log_probs, axis=0, combine="add", bounds=bounds)
    return output if label.ndim else squeeze(output, axes=(0,)), -reduced(what, output, "mean")


def _require_one_process(what: str, group: Any) -> None:
    """Refuse classes that are split among processes: those of `group`, or all if it is None."""
    if group is None:
        distributed = sys.modules.get("sampan.distributed")
        ranks = distributed.get_world_size() if distributed and distributed.is_initialized() else 1
    elif group is False or hasattr(group, "nranks"):
        ranks = group and group.nranks
    else:
        raise ValueError(f"{what}: group must be False, None or a group, but got {group!r}")
    if ranks > 1:
        raise NotImplementedError(f"{what}: a group of several processes is not supported")


@clarified
@as_operator("margin_cross_entropy")
def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: Any = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Any:
    """The cross-entropy of scaled cosines, with the label's made cos(m1 * angle + m2) - m3."""
    what = "margin_cross_entropy"
    _require_one_process(what, group)
    cosines, axis = widen(logits), logits.ndim - 1
    column = label_column(what, label, logits, axis)
    own = take_along(cosines, column, axis=axis, bounds=Bounds(what, ValueError, wraps=False))
    if margin1 != 1 or margin2:
        own = cos(acos(clip(own, -1, 1)) * margin1 + margin2)
    is_own = creation.coordinates(cosines, axis=axis) == cast(column, dtype=dtypes.int64)
    scores = where(is_own, own - margin3, cosines) * scale
    loss = reduced(what, softmax_with_cross_entropy(scores, column), reduction or "none")
    loss = in_dtype_of(loss, logits)
    return (loss, in_dtype_of(softmax(scores, axis=axis), logits)) if return_softmax else loss


@outlined_by(lambda label, *_, **__: (label, unique(label)))
def class_center_sample(
    label: Tensor, num_classes: int, num_samples: int, group: Any = None
) -> tuple[Tensor, Tensor]:
    """The labels as positions in a sample of the classes, and that sample.

    It holds the classes that occur, in order, and then others at random up to `num_samples`.
    """
    what = "class_center_sample"
    _require_one_process(what, group)
    if label.ndim != 1 or label._type.size == 0 or not 0 < num_samples <= num_classes:
        raise ValueError(
            f"{what}: cannot draw {num_samples} of {num_classes} classes for labels {label._type}"
        )
    like, bounds = tensor_type((num_classes,), dtypes.int64), Bounds(what, ValueError, wraps=False)
    occurs = put(creation.zeros_like(like), label, 1, axis=0, combine="set", bounds=bounds)
    ranks = cumsum(occurs, axis=0)
    count = num_samples
    if label._type.shape[0] == UNKNOWN or label._type.size > count:
        count = max(count, as_int(ranks[-1]))
    lots = creation.uniform(like.with_dtype(dtypes.float32), default_generator.next_key(), 0.0, 1.0)
    sample = argsort(where(occurs == 1, -1.0, lots), axis=0, descending=False)[:count]
    positions = take(ranks, label, axis=0, bounds=bounds) - 1
    return in_dtype_of(positions, label), in_dtype_of(sample, label)
