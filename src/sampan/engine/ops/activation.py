"""Activations that have a cheaper or more stable derivative than their composition."""

from __future__ import annotations

import math

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node, elementwise
from sampan.engine.ops import rules
from sampan.engine.ops.elementwise import clip, erf, exp, logical_and, where, widen
from sampan.engine.ops.operation import Value, operation

# Beyond these, a gate is 0 or 1 even in float64. Stopping there keeps infinity from meeting zero.
SIGMOID_FLAT = 1000.0
_GELU_FLAT = 40.0

_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)  # the tanh form is x * sigmoid(linear x + cubic x^3)
_GELU_CUBIC = _GELU_LINEAR * 0.044715


@operation(rules.same_type)
def relu(x: Node) -> Node:
    return build.select(x < 0, 0, x)  # passes NaN through


@operation(rules.same_type)
def relu_grad(x: Node, y: Node) -> Node:
    return build.select(y > 0, x, 0)


relu.derive(x=lambda g, out: relu_grad(g, out))
relu_grad.derive(x=lambda g, y: relu_grad(g, y))


@operation(rules.floating)
def sigmoid(x: Node) -> Node:
    return 1 / (1 + build.exp(-x.cast(rules.floating(x).dtype)))


sigmoid.derive(x=lambda g, out: g * out * (1 - out))


def _at_least(x: Node, low: float) -> Node:
    return build.select(x < low, low, x)


def _between(x: Node, low: float, high: float) -> Node:
    return build.select(x > high, high, _at_least(x, low))


def _strictly_inside(g: Value, x: Value, low: float, high: float) -> Value:
    return where(logical_and(x > low, x < high), g, 0)


@operation(rules.float_only)
def relu6(x: Node) -> Node:
    return _between(x, 0, 6)


relu6.derive(x=lambda g, out: _strictly_inside(g, out, 0, 6))


@operation(rules.float_only)
def leaky_relu(x: Node, slope: Node) -> Node:
    return build.select(x < 0, x * slope.cast(x.dtype), x)


leaky_relu.derive(x=lambda g, x, slope: where(x < 0, g * slope, g))


@operation(rules.float_only)
def hardsigmoid(x: Node, *, slope: float, offset: float) -> Node:
    return _between(x * slope + offset, 0, 1)


hardsigmoid.derive(x=lambda g, out, slope: _strictly_inside(g * slope, out, 0, 1))


@operation(rules.float_only)
def hardswish(x: Node) -> Node:
    return _at_least(x, -3) * _between((x + 3) * (1 / 6), 0, 1)


hardswish.derive(x=lambda g, x: where(x <= -3, 0, where(x >= 3, g, g * (x * (1 / 3) + 0.5))))


@operation(rules.float_only)
def silu(x: Node) -> Node:
    return _at_least(x, -SIGMOID_FLAT) / (1 + build.exp(-x))


def _silu_gradient(g: Value, x: Value) -> Value:
    x = clip(widen(x), -SIGMOID_FLAT, SIGMOID_FLAT)
    gate = sigmoid(x)
    return g * gate * (1 + x * (1 - gate))


silu.derive(x=_silu_gradient)


@operation(rules.float_only)
def gelu(x: Node, *, approximate: bool) -> Node:
    x = _at_least(x, -_GELU_FLAT)
    if approximate:
        return x / (1 + build.exp(x * (x * x * -_GELU_CUBIC - _GELU_LINEAR)))
    return x * (elementwise("erf", x * math.sqrt(0.5)) * 0.5 + 0.5)


def _gelu_gradient(g: Value, x: Value, approximate: bool) -> Value:
    x = clip(widen(x), -_GELU_FLAT, _GELU_FLAT)
    squared = x * x
    if approximate:
        gate = sigmoid(x * (squared * _GELU_CUBIC + _GELU_LINEAR))
        return g * gate * (1 + x * (1 - gate) * (squared * (3 * _GELU_CUBIC) + _GELU_LINEAR))
    density = exp(squared * -0.5) * (1 / math.sqrt(2 * math.pi))
    return g * (erf(x * math.sqrt(0.5)) * 0.5 + 0.5 + x * density)


gelu.derive(x=_gelu_gradient)


def softplus_excess(x: Node) -> Node:
    """By how much log(1 + exp(x)) exceeds relu(x); the same for x and -x."""
    return elementwise("log1p", build.exp(-elementwise("abs", x)))


@operation(rules.float_only)
def softplus(x: Node, *, beta: float = 1.0, threshold: float = math.inf) -> Node:
    """log(1 + exp(beta * x)) / beta, or just `x` where beta * x is above the threshold."""
    scaled = x * beta
    smooth = (_at_least(scaled, 0) + softplus_excess(scaled)) / beta
    return build.select(scaled > threshold, x, smooth)


def _softplus_gradient(g: Value, x: Value, beta: float, threshold: float) -> Value:
    scaled = x if beta == 1 else x * beta
    return where(scaled > threshold, g, g * sigmoid(scaled))


softplus.derive(x=_softplus_gradient)
