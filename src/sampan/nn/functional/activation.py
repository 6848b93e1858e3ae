"""Activation functions."""

from __future__ import annotations

import functools
from typing import Any

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.generator import default_generator
from sampan.engine.eager.inplace import modify
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import activation as ops
from sampan.engine.ops import creation, elementwise, movement, normalization, reduction, rules
from sampan.engine.ops.elementwise import logical_or, where
from sampan.framework.framework import by_phase
from sampan.tensor.arguments import as_int
from sampan.tensor.manipulation import known_extent
from sampan.tensor.misuse import clarified
from sampan.tensor.ops import as_float, sigmoid, tanh, tanh_
from sampan.tensor.postponing import postponable
from sampan.tensor.variants import aliased, in_place, with_out

__all__ = [
    "celu",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_sigmoid",
    "log_softmax",
    "logsigmoid",
    "maxout",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softmax_",
    "softplus",
    "softshrink",
    "softsign",
    "swiglu",
    "swish",
    "tanh",
    "tanh_",
    "tanhshrink",
    "thresholded_relu",
    "thresholded_relu_",
]

_GELU_FORMS = {False: False, True: True, "none": False, "tanh": True}


def relu(x: Tensor, name: str | None = None) -> Tensor:
    """max(x, 0)."""
    return ops.relu(x)


def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """`x` clipped to [0, 6]."""
    return ops.relu6(x)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`x`, times `negative_slope` where it is negative."""
    return ops.leaky_relu(x, negative_slope)


@as_operator("prelu")
def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """A leaky relu with one learned slope, or one for each channel."""
    if data_format not in ("NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC"):
        raise ValueError(f"prelu: {data_format!r} is not a data_format")
    if weight.ndim > 1:
        raise AssertionError(f"prelu: the weight must be a vector, not of shape {weight.shape[:]}")
    shape: tuple[int, ...] = ()
    if weight.ndim and (slopes := weight.shape[0]) != 1:
        axis = 1 if data_format[1] == "C" else x.ndim - 1
        if x.ndim < 2 or not rules.agree(x.shape[axis], slopes):
            raise AssertionError(
                f"prelu: {slopes} slopes do not fit the channels of shape {list(x.shape)}"
            )
        shape = (slopes, *(1,) * (x.ndim - 1 - axis))
    return where(x > 0, x, x * movement.reshape(weight, shape=shape))


def rrelu(
    x: Tensor,
    lower: float = 1.0 / 8.0,
    upper: float = 1.0 / 3.0,
    training: bool = True,
    name: str | None = None,
) -> Tensor:
    """A leaky relu with random slopes in training, and their mean otherwise."""
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"rrelu: 0 <= lower <= upper <= 1 must hold, but got {lower} and {upper}")
    if not training:
        return ops.leaky_relu(x, (lower + upper) / 2)
    return by_phase(
        lambda: ops.leaky_relu(x, creation.uniform(x, default_generator.next_key(), lower, upper)),
        lambda: rrelu(x, lower, upper, training=False),
    )


def _exponential_tail(x: Tensor, height: float, rate: float = 1.0) -> Tensor:
    positive = x > 0
    tail = where(positive, 0, x)  # so that the unused branch cannot overflow
    return where(positive, x, elementwise.expm1(tail if rate == 1 else tail * rate) * height)


def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, else alpha * (exp(x) - 1)."""
    return _exponential_tail(x, alpha)


def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, else alpha * (exp(x / alpha) - 1)."""
    if alpha == 0:
        raise ZeroDivisionError("celu: alpha cannot be 0")
    return _exponential_tail(x, alpha, 1 / alpha)


def selu(
    x: Tensor,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: str | None = None,
) -> Tensor:
    """scale * elu(x, alpha)."""
    if scale <= 1 or alpha < 0:
        raise ValueError(f"selu: scale > 1 and alpha >= 0 must hold, but got {scale} and {alpha}")
    return _exponential_tail(x, alpha) * scale


@with_out
def gelu(x: Tensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """`x` times the normal distribution function, exact or in its tanh form."""
    if approximate not in _GELU_FORMS:
        raise ValueError(f"gelu: approximate must be a bool, 'tanh' or 'none', not {approximate!r}")
    return ops.gelu(x, approximate=_GELU_FORMS[approximate])


@aliased
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    return modify(x, ops.silu) if inplace else ops.silu(x)


def swish(x: Tensor, name: str | None = None) -> Tensor:
    """Another name for `silu`."""
    return ops.silu(x)


@as_operator("mish")
def mish(x: Tensor, name: str | None = None) -> Tensor:
    """x * tanh(softplus(x))."""
    finite = elementwise.clip(x, -ops.SIGMOID_FLAT, ops.SIGMOID_FLAT)
    return where(x > ops.SIGMOID_FLAT, x, finite * elementwise.tanh(ops.softplus(finite)))


@with_out
def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """log(1 + exp(beta * x)) / beta, taken to be `x` where beta * x is above the threshold."""
    return ops.softplus(x, beta=float(beta), threshold=float(threshold))


@aliased
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """log(sigmoid(x))."""
    return ops.softplus(x, beta=-1.0)


logsigmoid = log_sigmoid


def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """x / (1 + |x|)."""
    return x / (abs(x) + 1)


def hardsigmoid(
    x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Tensor:
    """slope * x + offset, clipped to [0, 1]."""
    return ops.hardsigmoid(x, slope=float(slope), offset=float(offset))


def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """x * relu6(x + 3) / 6."""
    return ops.hardswish(x)


def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """`x` clipped to [min, max], with no gradient at the bounds."""
    return where(x <= min, min, where(x >= max, max, x))


@aliased
def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """`x`, or 0 where its magnitude is below the threshold."""
    return where(abs(x) < threshold, 0, x)


@aliased
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """`x` moved towards 0 by the threshold, and no further than 0."""
    if threshold < 0:
        raise ValueError(f"softshrink: the threshold cannot be negative, but got {threshold}")
    x = as_float(x)
    return x - elementwise.clip(x, -threshold, threshold)


@as_operator("tanh_shrink")
def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """x - tanh(x)."""
    return x - elementwise.tanh(x)


def thresholded_relu(
    x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Tensor:
    """`x` where it is above the threshold, else `value`."""
    return where(x <= threshold, value, x)


def _as(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None else elementwise.cast(x, dtype=dtypes.as_dtype(dtype))


@with_out
def softmax(x: Tensor, axis: int = -1, dtype: Any = None, name: str | None = None) -> Tensor:
    """exp(x) over its sum along `axis`, after an optional cast to `dtype`."""
    return normalization.softmax(_as(x, dtype), axis=as_int(axis))


def log_softmax(x: Tensor, axis: int = -1, dtype: Any = None, name: str | None = None) -> Tensor:
    """log(softmax(x))."""
    return normalization.log_softmax(_as(x, dtype), axis=as_int(axis))


@clarified
def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """A relaxed sample from the logits `x`. A hard one is one-hot, with the same gradient."""
    if temperature <= 0:
        raise ValueError(f"gumbel_softmax: the temperature must be positive, not {temperature}")
    logits = elementwise.widen(x)
    unit = creation.uniform(logits, default_generator.next_key(), 1e-20, 1.0)
    noisy = logits - elementwise.log(-elementwise.log(unit))
    soft = elementwise.cast(softmax(noisy / temperature, axis), dtype=x.dtype)
    if not hard or not x.ndim:
        return soft
    winner = reduction.argmax(noisy, axis=axis, keepdim=True, dtype=dtypes.int64)
    chosen = elementwise.cast(creation.coordinates(x, axis=axis) == winner, dtype=x.dtype)
    return chosen + (soft - soft.detach())


def _split_axis(what: str, x: Tensor, axis: int, parts: int) -> tuple[int, int]:
    """The axis counted from the front, and its extent over `parts`."""
    axis = rules.axis_index(axis, x.ndim)
    extent = known_extent(x, axis) if x.ndim else 1
    if parts < 1 or extent % parts:
        raise ValueError(f"{what}: axis {axis} of shape {list(x.shape)} does not split by {parts}")
    return axis, extent // parts


def _halves(what: str, x: Tensor, axis: int) -> list[Tensor]:
    axis, half = _split_axis(what, x, axis, 2)
    lead = ((None, None, None),) * axis
    return [movement.slice_(x, index=(*lead, (start, start + half, 1))) for start in (0, half)]


@aliased
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The first half of `x` along `axis`, times the sigmoid of the second."""
    value, gate = _halves("glu", x, axis)
    return value * ops.sigmoid(gate)


@postponable
def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """silu(x) * y; without `y`, the two are the halves of the last axis of `x`."""
    gate, value = _halves("swiglu", x, -1) if y is None else (x, y)
    return ops.silu(gate) * value


@postponable
def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """The maximum of each run of `groups` channels of a 4-D tensor."""
    if x.ndim != 4 or axis not in (1, 3, -1):
        raise ValueError(
            f"maxout: needs 4 dimensions and axis 1 or 3, but got {list(x.shape)} and axis {axis}"
        )
    axis, _ = _split_axis("maxout", x, axis, groups)
    lead = ((None, None, None),) * axis
    members = (movement.slice_(x, index=(*lead, (i, None, groups))) for i in range(groups))
    # Unlike `max`, the first of several equal channels takes the whole gradient.
    return functools.reduce(lambda a, b: where(logical_or(a >= b, a != a), a, b), members)


elu_ = in_place(elu)
hardtanh_ = in_place(hardtanh)
leaky_relu_ = in_place(leaky_relu)
relu_ = in_place(relu)
softmax_ = in_place(softmax)
thresholded_relu_ = in_place(thresholded_relu)
