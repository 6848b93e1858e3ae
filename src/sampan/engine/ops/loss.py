"""Losses that need a derivative of their own to be stable or fast."""

from __future__ import annotations

from collections.abc import Sequence

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node, elementwise
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.activation import sigmoid, softplus_excess
from sampan.engine.ops.elementwise import cast, clip, equal, where, widen
from sampan.engine.ops.movement import expand_like
from sampan.engine.ops.normalization import shifted, softmax
from sampan.engine.ops.operation import Value, operation
from sampan.engine.ops.reduction import sum_

_IGNORED_TARGET = -100  # Paddle skips this label in the binary loss on logits too
_LOWEST_LOG = -100.0  # a certain but wrong probability costs this much, not infinity


def shapes_agree(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes can be equal."""
    return len(a) == len(b) and all(map(rules.agree, a, b))


def _infer_cross_entropy(
    logits: TensorType, label: TensorType, *, axis: int, ignore_index: int
) -> TensorType:
    rules.require_kind(logits, "f", "the input")
    rules.require_kind(label, "ui", "a hard label")
    shape = rules.with_extent(logits.shape, rules.axis_index(axis, logits.ndim), 1)
    if not shapes_agree(label.shape, shape):
        raise ValueError(
            f"labels of shape {list(label.shape)} do not fit an input of shape "
            f"{list(logits.shape)} with its classes along axis {axis}"
        )
    return logits.with_shape(shape)


def _hits(logits: Node, label: Node, axis: int, ignore_index: int) -> tuple[Node, Node]:
    """Which class each label names, and which labels are ignored; others are an error."""
    classes, label = logits.shape[axis], label.cast(dtypes.int64)
    ignored = label.eq(ignore_index)
    bad = ((label < 0) | (label >= build.count([classes], dtypes.int64))) & ~ignored
    message = f"cross_entropy: label {{}} is outside the range [0, {classes})"
    label = build.checked(label, bad, IndexError, message, range(classes))
    return build.coordinate(logits.shape, axis).eq(label), ignored


@operation(_infer_cross_entropy, name="cross_entropy")
def softmax_cross_entropy(logits: Node, label: Node, *, axis: int, ignore_index: int) -> Node:
    """The loss for each hard label, or 0 for an ignored one. Labels have one element on `axis`."""
    axis = rules.axis_index(axis, logits.ndim)
    hits, ignored = _hits(logits, label, axis, ignore_index)
    scores = shifted(logits, (axis,))
    chosen = build.reduce("add", build.select(hits, scores, 0), (axis,))
    total = build.reduce("add", build.exp(scores), (axis,))
    return build.select(ignored, 0, build.log(total) - chosen)


@operation(lambda y, logits, label, **_: rules.same_type(logits))
def cross_entropy_grad(y: Node, logits: Node, label: Node, *, axis: int, ignore_index: int) -> Node:
    """The gradient for the logits, given `y` for the loss."""
    axis = rules.axis_index(axis, logits.ndim)
    hits, ignored = _hits(logits, label, axis, ignore_index)
    chances = softmax.lower(logits, axis=axis)
    return build.select(ignored, 0, build.select(hits, chances - 1, chances) * y.cast(logits.dtype))


def _slope_by_logits(
    g: Value, y: Value, logits: Value, label: Value, axis: int, ignore_index: int
) -> Value:
    chances = softmax(widen(logits), axis=axis)
    slope = chances * (g - sum_(g * chances, axes=(axis,), keepdim=True))
    return where(equal(label, ignore_index), 0, slope * y)


softmax_cross_entropy.derive(
    logits=lambda g, logits, label, axis, ignore_index: cross_entropy_grad(
        g, logits, label, axis=axis, ignore_index=ignore_index
    )
)
cross_entropy_grad.derive(
    y=lambda g, logits, label, axis, ignore_index: (
        g * cross_entropy_grad(1.0, logits, label, axis=axis, ignore_index=ignore_index)
    ),
    logits=_slope_by_logits,
)


def _total(x: Node) -> Node:
    return build.reshape(build.reduce("add", x, tuple(range(x.ndim))), ())


def _kept(label: Node, ignore_index: int, dtype: dtypes.DType) -> Node:
    kept = label.cast(dtypes.int64).ne(ignore_index).cast(dtypes.int64)
    return build.maximum(_total(kept), 1).cast(dtype)


@operation(lambda loss, label, *, ignore_index: tensor_type((), loss.dtype))
def label_mean(loss: Node, label: Node, *, ignore_index: int) -> Node:
    """The sum of `loss` over the number of labels that are not ignored; 0 if all are."""
    return _total(loss) / _kept(label, ignore_index, loss.dtype)


@operation(lambda x, label, *, ignore_index: rules.same_type(x))
def divide_by_labels(x: Node, label: Node, *, ignore_index: int) -> Node:
    return x / _kept(label, ignore_index, x.dtype)


divide_by_labels.derive(
    x=lambda g, label, ignore_index: divide_by_labels(g, label, ignore_index=ignore_index)
)
label_mean.derive(
    loss=lambda g, loss_like, label, ignore_index: expand_like(
        divide_by_labels(g, label, ignore_index=ignore_index), loss_like
    )
)


def _infer_binary(x: TensorType, label: TensorType, gain: TensorType | None = None) -> TensorType:
    if not shapes_agree(x.shape, label.shape):
        raise ValueError(
            f"labels of shape {list(label.shape)} do not fit an input of shape {list(x.shape)}"
        )
    if gain is not None:
        rules.require_broadcast(gain.shape, x.shape, "pos_weight")
    return rules.float_only(x)


@operation(_infer_binary)
def binary_cross_entropy(x: Node, label: Node) -> Node:
    message = "binary_cross_entropy: the probability {} is outside the range [0, 1]"
    x = build.checked(x, ~((x >= 0) & (x <= 1)), ValueError, message)
    yes = build.maximum(build.log(x), _LOWEST_LOG)
    no = build.maximum(elementwise("log1p", -x), _LOWEST_LOG)
    label = label.cast(x.dtype)
    return (label - 1) * no - label * yes


def _by_probability(g: Value, x: Value, label: Value) -> Value:
    x = widen(x)
    return g * (x - cast(label, dtype=x.dtype)) / clip(x * (1 - x), 1e-12, 1)


binary_cross_entropy.derive(x=_by_probability)  # as in Paddle, a label is a constant


@operation(_infer_binary, name="binary_cross_entropy_with_logits")
def sigmoid_cross_entropy(x: Node, label: Node, gain: Node | None) -> Node:
    """The binary loss on logits; `gain` weighs the positive class."""
    label = label.cast(x.dtype)
    yes, no = (label if gain is None else label * gain.cast(x.dtype)), 1 - label
    wrong = build.select(x < 0, yes, no)  # the weight of the class that the logit speaks against
    linear = build.select(wrong.eq(0), 0, wrong * elementwise("abs", x))
    return build.select(label.eq(_IGNORED_TARGET), 0, linear + (yes + no) * softplus_excess(x))


def _unless_ignored(label: Value, gradient: Value) -> Value:
    return where(equal(label, _IGNORED_TARGET), 0, gradient)


def _by_logit(g: Value, x: Value, label: Value, gain: Value) -> Value:
    x = widen(x)
    target = label if label.dtype is x.dtype else cast(label, dtype=x.dtype)
    if gain is None:
        return _unless_ignored(label, g * (sigmoid(x) - target))
    return _unless_ignored(label, g * ((1 - target) * sigmoid(x) - gain * target * sigmoid(-x)))


sigmoid_cross_entropy.derive(x=_by_logit)


@operation(rules.float_only)
def floored_variance(x: Node, floor: Node) -> Node:
    """A variance, checked and then raised to `floor`."""
    x = build.checked(x, x < 0, ValueError, "gaussian_nll_loss: the variance {} is negative")
    return build.maximum(x, floor.cast(x.dtype))


floored_variance.derive(x=lambda g, x, floor: where(x < floor, 0, g))
