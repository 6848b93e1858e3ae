"""Losses that need a derivative of their own to be stable or fast."""

from __future__ import annotations

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.creation import coordinates
from sampan.engine.ops.elementwise import cast, equal, where, widen
from sampan.engine.ops.normalization import shifted, softmax
from sampan.engine.ops.operation import Value, operation


def _infer_cross_entropy(
    logits: TensorType, label: TensorType, *, axis: int, ignore_index: int
) -> TensorType:
    rules.require_kind(logits, "f", "the input")
    rules.require_kind(label, "ui", "a hard label")
    shape = rules.with_extent(logits.shape, rules.axis_index(axis, logits.ndim), 1)
    if label.ndim != logits.ndim or not all(map(rules.agree, label.shape, shape)):
        raise ValueError(
            f"labels of shape {list(label.shape)} do not fit an input of shape "
            f"{list(logits.shape)} with its classes along axis {axis}"
        )
    return logits.with_shape(shape)


@operation(_infer_cross_entropy, name="cross_entropy")
def softmax_cross_entropy(logits: Node, label: Node, *, axis: int, ignore_index: int) -> Node:
    """The loss for each hard label, or 0 for an ignored one. Labels have one element on `axis`."""
    axis = rules.axis_index(axis, logits.ndim)
    classes, label = logits.shape[axis], label.cast(dtypes.int64)
    ignored = label.eq(ignore_index)
    bad = ((label < 0) | (label >= build.count([classes], dtypes.int64))) & ~ignored
    message = f"cross_entropy: label {{}} is outside the range [0, {classes})"
    label = build.checked(label, bad, IndexError, message)
    scores = shifted(logits, (axis,))
    chosen = build.select(build.coordinate(logits.shape, axis).eq(label), scores, 0)
    total = build.reduce("add", build.exp(scores), (axis,))
    return build.select(ignored, 0, build.log(total) - build.reduce("add", chosen, (axis,)))


def _by_logits(g: Value, logits: Value, label: Value, axis: int, ignore_index: int) -> Value:
    chances = softmax(widen(logits), axis=axis)
    label = cast(label, dtype=dtypes.int64) if label.dtype is not dtypes.int64 else label
    errors = where(equal(coordinates(logits, axis=axis), label), chances - 1, chances)
    return where(equal(label, ignore_index), 0, errors * g)


softmax_cross_entropy.derive(logits=_by_logits)
