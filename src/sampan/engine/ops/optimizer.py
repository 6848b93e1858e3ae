"""Optimizer updates. Each takes a weight, its gradient and its state, and returns the new weight
and state. Every hyperparameter is an operand; `l2`, if given, adds `l2 * weight` to the gradient.

Arithmetic on one element is kept apart from that on all elements, so that it is done once.
"""

from __future__ import annotations

from typing import Any

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node, elementwise
from sampan.engine.ir.types import TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.operation import Rule, operation


def _updates(moments: int, powers: int = 0) -> Rule:
    """The shape rule for `moments` of the weight's shape, followed by `powers` of one element."""

    def infer(
        weight: TensorType, grad: TensorType, *rest: TensorType | None, **_: Any
    ) -> tuple[TensorType, ...]:
        rules.require_kind(weight, "f", "a parameter")
        for x in (grad, *rest[:moments]):
            if x is not None and x.shape != weight.shape:
                raise ValueError(
                    f"a parameter of shape {list(weight.shape)} has a gradient or state of shape "
                    f"{list(x.shape)}"
                )
        for x in rest[moments:]:
            if x is not None and not rules.agree(x.size, 1):
                raise ValueError(f"a hyperparameter must be one number, not {list(x.shape)}")
        state = (x for x in rest[: moments + powers] if x is not None)
        return tuple(map(rules.same_type, (weight, *state)))

    return infer


def _numbers(weight: Node, *numbers: Node) -> list[Node]:
    return [build.reshape(number, ()).cast(weight.dtype) for number in numbers]


def _penalized(weight: Node, grad: Node, l2: Node | None) -> Node:
    grad = grad.cast(weight.dtype)
    return grad if l2 is None else grad + _numbers(weight, l2)[0] * weight


def _averaged(average: Node, sample: Node, keep: Node) -> Node:
    return average.cast(sample.dtype) * keep + sample * (1 - keep)


def _next_power(power: Node, beta: Node) -> Node:
    return power.cast(beta.dtype) * beta


@operation(_updates(0))
def sgd(weight: Node, grad: Node, rate: Node, l2: Node | None) -> tuple[Node, ...]:
    return (weight - _numbers(weight, rate)[0] * _penalized(weight, grad, l2),)


@operation(_updates(1))
def momentum(
    weight: Node,
    grad: Node,
    velocity: Node,
    rate: Node,
    l2: Node | None,
    mu: Node,
    rescale: Node | None,
    *,
    nesterov: bool,
) -> tuple[Node, ...]:
    rate, mu = _numbers(weight, rate, mu)
    if rescale is not None:
        grad = grad.cast(weight.dtype) * _numbers(weight, rescale)[0]
    grad = _penalized(weight, grad, l2)
    velocity = velocity.cast(weight.dtype) * mu + grad
    return weight - rate * (grad + velocity * mu if nesterov else velocity), velocity


@operation(_updates(3, 2))
def adam(
    weight: Node,
    grad: Node,
    first: Node,
    second: Node,
    largest: Node | None,
    power1: Node,
    power2: Node,
    rate: Node,
    l2: Node | None,
    beta1: Node,
    beta2: Node,
    epsilon: Node,
    decay: Node | None,
) -> tuple[Node, ...]:
    """With `largest`, the greatest second moment so far, AMSGrad; with `decay`, AdamW."""
    rate, beta1, beta2, epsilon = _numbers(weight, rate, beta1, beta2, epsilon)
    now1, now2 = _numbers(weight, power1, power2)
    root = build.sqrt(1 - now2)
    stride, floor = rate * root / (1 - now1), epsilon * root

    grad = _penalized(weight, grad, l2)
    moments = [_averaged(first, grad, beta1), _averaged(second, grad * grad, beta2)]
    if largest is not None:
        moments.append(build.maximum(moments[1], largest.cast(weight.dtype)))
    if decay is not None:
        weight = weight * (1 - rate * _numbers(weight, decay)[0])
    weight = weight - stride * (moments[0] / (build.sqrt(moments[-1]) + floor))
    return weight, *moments, _next_power(power1, beta1), _next_power(power2, beta2)


@operation(_updates(2, 1))
def adamax(
    weight: Node,
    grad: Node,
    first: Node,
    peak: Node,
    power1: Node,
    rate: Node,
    l2: Node | None,
    beta1: Node,
    beta2: Node,
    epsilon: Node,
) -> tuple[Node, ...]:
    rate, beta1, beta2, epsilon, now1 = _numbers(weight, rate, beta1, beta2, epsilon, power1)
    grad = _penalized(weight, grad, l2)
    first = _averaged(first, grad, beta1)
    peak = build.maximum(elementwise("abs", grad), peak.cast(weight.dtype) * beta2 + epsilon)
    return weight - rate / (1 - now1) * (first / peak), first, peak, _next_power(power1, beta1)


@operation(_updates(1))
def adagrad(
    weight: Node, grad: Node, squares: Node, rate: Node, l2: Node | None, epsilon: Node
) -> tuple[Node, ...]:
    rate, epsilon = _numbers(weight, rate, epsilon)
    grad = _penalized(weight, grad, l2)
    squares = squares.cast(weight.dtype) + grad * grad
    return weight - rate * grad / (build.sqrt(squares) + epsilon), squares


@operation(_updates(2))
def adadelta(
    weight: Node,
    grad: Node,
    squares: Node,
    moves: Node,
    rate: Node,
    l2: Node | None,
    rho: Node,
    epsilon: Node,
) -> tuple[Node, ...]:
    rate, rho, epsilon = _numbers(weight, rate, rho, epsilon)
    grad = _penalized(weight, grad, l2)
    squares = _averaged(squares, grad * grad, rho)
    move = build.sqrt((moves.cast(weight.dtype) + epsilon) / (squares + epsilon)) * grad
    return weight - rate * move, squares, _averaged(moves, move * move, rho)


@operation(_updates(3))
def rmsprop(
    weight: Node,
    grad: Node,
    velocity: Node,
    squares: Node,
    mean: Node,
    rate: Node,
    l2: Node | None,
    rho: Node,
    epsilon: Node,
    mu: Node,
    *,
    centered: bool,
) -> tuple[Node, ...]:
    """Only the `centered` form returns a new `mean` that differs from the old."""
    rate, rho, epsilon, mu = _numbers(weight, rate, rho, epsilon, mu)
    grad = _penalized(weight, grad, l2)
    spread = squares = _averaged(squares, grad * grad, rho)
    if centered:
        mean = _averaged(mean, grad, rho)
        spread = squares - mean * mean
    velocity = velocity.cast(weight.dtype) * mu + rate * grad / build.sqrt(spread + epsilon)
    return weight - velocity, velocity, squares, mean
