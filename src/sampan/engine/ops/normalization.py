"""Softmax, and the two halves that batch, layer, group and instance norm all consist of."""

from __future__ import annotations

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import Shape, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.elementwise import exp, rsqrt, widen
from sampan.engine.ops.movement import expand_like
from sampan.engine.ops.operation import Value, operation
from sampan.engine.ops.reduction import average, divide_by_count, reduced_shape, sum_, sum_like


def _infer_softmax(x: TensorType, *, axis: int) -> TensorType:
    rules.axis_index(axis, x.ndim)
    return rules.float_only(x)


def shifted(x: Node, axes: Shape) -> Node:
    """`x` less its maximum, so that its exponential cannot overflow."""
    return x - build.reduce("max", x, axes)


@operation(_infer_softmax)
def softmax(x: Node, *, axis: int) -> Node:
    axes = rules.axis_indices((axis,), x.ndim)
    weights = build.exp(shifted(x, axes))
    return weights * (1 / build.reduce("add", weights, axes))


@operation(_infer_softmax)
def log_softmax(x: Node, *, axis: int) -> Node:
    axes = rules.axis_indices((axis,), x.ndim)
    x = shifted(x, axes)
    return x - build.log(build.reduce("add", build.exp(x), axes))


def _softmax_gradient(g: Value, out: Value, axis: int) -> Value:
    g, out = widen(g), widen(out)
    return out * (g - sum_(g * out, axes=(axis,), keepdim=True))


softmax.derive(x=_softmax_gradient)
log_softmax.derive(
    x=lambda g, out, axis: g - exp(widen(out)) * sum_(widen(g), axes=(axis,), keepdim=True)
)


def _infer_moments(x: TensorType, *, axes: Shape) -> tuple[TensorType, TensorType]:
    rules.require_kind(x, "f", "the input")
    moment = tensor_type(reduced_shape(x.shape, axes, True), dtypes.widened(x.dtype))
    return moment, moment


@operation(_infer_moments)
def moments(x: Node, *, axes: Shape) -> tuple[Node, Node]:
    """The mean and the biased variance along `axes`, each of which keeps one element."""
    axes = rules.axis_indices(axes, x.ndim)
    if x.dtype is dtypes.float64:
        mean = average(x, axes)
        return mean, average((x - mean) * (x - mean), axes)
    # One pass over the data: float64 has the digits that the subtraction cancels.
    wide = x.cast(dtypes.float64)
    mean = average(wide, axes)
    return mean, build.maximum(average(wide * wide, axes) - mean * mean, 0)


def _moments_gradient(g: tuple[Value, Value], x: Value, out_0: Value, axes: Shape) -> Value:
    by_mean, by_variance = (None if y is None else divide_by_count(y, x, axes=axes) for y in g)
    if by_variance is None:
        return expand_like(by_mean, x)
    spread = (widen(x) - out_0) * (by_variance + by_variance)
    return spread if by_mean is None else spread + by_mean


moments.derive(x=_moments_gradient)


def _infer_normalize(x: TensorType, *others: TensorType | None, epsilon: float) -> TensorType:
    for name, other in zip(
        ("the mean", "the variance", "the weight", "the bias"), others, strict=True
    ):
        if other is not None:
            rules.require_broadcast(other.shape, x.shape, name)
    return rules.float_only(x)


@operation(_infer_normalize)
def normalize(
    x: Node, mean: Node, variance: Node, scale: Node | None, bias: Node | None, *, epsilon: float
) -> Node:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, where all broadcast against `x`."""
    centred = x - mean.cast(x.dtype)
    gain = 1 / build.sqrt(variance.cast(x.dtype) + epsilon)
    if scale is None:
        result = centred * gain
    elif scale.shape == gain.shape:
        result = centred * (gain * scale.cast(x.dtype))
    else:
        result = centred * gain * scale.cast(x.dtype)
    return result if bias is None else result + bias.cast(x.dtype)


def _scaled_sum(terms: Value, scale: Value, like: Value) -> Value:
    """sum(terms * scale), with the scale outside the sum if it can be: batch norm shares it."""
    if scale is None:
        return sum_like(terms, like)
    if tuple(scale.shape) == tuple(like.shape):
        return sum_like(terms, like) * scale
    return sum_like(terms * scale, like)


def _by_input(g: Value, variance: Value, scale: Value, epsilon: float) -> Value:
    gain = rsqrt(variance + epsilon)
    if scale is None or tuple(scale.shape) == tuple(variance.shape):
        return widen(g) * (gain if scale is None else gain * scale)
    return widen(g) * scale * gain


def _by_variance(
    g: Value, x: Value, mean: Value, variance: Value, scale: Value, epsilon: float
) -> Value:
    shifted = variance + epsilon
    total = _scaled_sum(widen(g) * (widen(x) - mean), scale, variance)
    return total * rsqrt(shifted) / shifted * -0.5


def _by_scale(
    g: Value, x: Value, mean: Value, variance: Value, scale_like: Value, epsilon: float
) -> Value:
    terms, gain = widen(g) * (widen(x) - mean), rsqrt(variance + epsilon)
    if tuple(scale_like.shape) == tuple(variance.shape):
        return sum_like(terms, variance) * gain
    return terms * gain


normalize.derive(
    x=_by_input,
    mean=lambda g, variance, scale, mean_like, epsilon: (
        -_scaled_sum(widen(g), scale, mean_like) * rsqrt(variance + epsilon)
    ),
    variance=_by_variance,
    scale=_by_scale,
    bias=lambda g: widen(g),
)
