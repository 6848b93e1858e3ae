"""Metrics that a static program keeps up to date itself, in persistable variables."""

from __future__ import annotations

from sampan import metric
from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops import indexing
from sampan.engine.ops.creation import coordinates, zeros_like
from sampan.engine.ops.elementwise import cast, maximum, where
from sampan.engine.ops.movement import concat
from sampan.framework.framework import in_dynamic_mode
from sampan.static.parameters import create_global_var
from sampan.utils import unique_name

_BINS = indexing.Bounds("auc", checks=False)


def _counter(*shape: int) -> Tensor:
    return create_global_var(shape, 0, "int64", True, name=unique_name.generate("_generated_var"))


def _area(positives: Tensor, negatives: Tensor) -> Tensor:
    """The chance that a positive outranks a negative, where a shared bin counts half."""
    positives, negatives = (cast(x, dtype=dtypes.float64) for x in (positives, negatives))
    beaten = negatives.cumsum(0) - negatives / 2
    return (positives * beaten).sum() / maximum(positives.sum() * negatives.sum(), 1.0)


def _count_all(state: Tensor, counts: Tensor) -> Tensor:
    overwrite(state, state + counts)
    return state.flatten()


def _count_recent(state: Tensor, counts: Tensor, steps: int) -> Tensor:
    """`state` is a ring of the last batches' counts, then their sum, then the number of batches."""
    ring, seen = state[: steps * counts.shape[0]].reshape([steps, -1]), state[-1:]
    ring = where(coordinates(ring, axis=0) == seen % steps, counts, ring)
    total = ring.sum(0)
    overwrite(state, concat(ring.flatten(), total, seen + 1, axis=0))
    return total


def _is_real(ins_tag_weight: Tensor) -> Tensor:
    """A first weight of 0 marks a batch that only stands in for one with no instances."""
    return ins_tag_weight.detach().flatten()[0] != 0


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
) -> Tensor:
    """`metric.accuracy`. In a program its result has the scores' `stop_gradient`, as in Paddle."""
    result = metric.accuracy(input, label, k, correct, total)
    result.stop_gradient = input.stop_gradient or in_dynamic_mode()
    return result


def auc(
    input: Tensor,
    label: Tensor,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: Tensor | None = None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The area under the ROC curve of all batches so far, that of the last `slide_steps`, and the
    four variables that count for them. The last column of `input` is the chance of a positive."""
    if in_dynamic_mode():
        raise RuntimeError("static.auc needs static mode; in dynamic mode use metric.Auc")
    for name, given in {"curve": curve != "ROC", "topk": topk != 1}.items():
        if given:
            raise NotImplementedError(f"auc: only the default {name} is supported")
    if input.ndim != 2 or num_thresholds < 1 or slide_steps < 0:
        raise ValueError(
            f"auc: expected a 2-d input, num_thresholds >= 1 and slide_steps >= 0, but got shape "
            f"{list(input.shape)}, {num_thresholds} and {slide_steps}"
        )
    size = num_thresholds + 1
    bins = indexing.probability_bin(input.detach()[:, -1], thresholds=num_thresholds)
    label = label.detach().flatten()
    zeros = zeros_like(tensor_type((size,), dtypes.int64))
    kinds = [label > 0, label == 0]
    if ins_tag_weight is not None:
        kinds = [kind & _is_real(ins_tag_weight) for kind in kinds]
    counts = [indexing.put(zeros, bins, x, axis=0, combine="add", bounds=_BINS) for x in kinds]
    recent = [_counter((slide_steps + 1) * size + (slide_steps > 0)) for _ in counts]
    overall = [_counter(1, size) for _ in counts]
    windows = [
        _count_recent(state, new, slide_steps) if slide_steps else _count_all(state, new)
        for state, new in zip(recent, counts, strict=True)
    ]
    return _area(*map(_count_all, overall, counts)), _area(*windows), [*recent, *overall]


def ctr_metric_bundle(
    input: Tensor, label: Tensor, ins_tag_weight: Tensor | None = None
) -> tuple[Tensor, ...]:
    """Sums over all batches so far: of the squared error, the absolute error, the predictions,
    their sigmoids, the labels, and the number of instances."""
    if in_dynamic_mode():
        raise RuntimeError("ctr_metric_bundle needs static mode")
    if input._type.shape != label._type.shape:
        raise AssertionError(f"ctr_metric_bundle: {input._type} and {label._type} differ in shape")
    predicted, label = (cast(x.detach(), dtype=dtypes.float32) for x in (input, label))
    error = predicted - label
    terms = error.square(), error.abs(), predicted, predicted.sigmoid(), label, label * 0 + 1
    totals = []
    for term in terms:
        name, batch = unique_name.generate("_generated_var"), term.sum()
        total = create_global_var([1], 0, "float32", True, name=name)
        real = batch if ins_tag_weight is None else where(_is_real(ins_tag_weight), batch, 0.0)
        overwrite(total, total + real)
        totals.append(total)
    return tuple(totals)
