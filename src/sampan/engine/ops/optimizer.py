"""Optimizer updates. Each takes a weight, its gradient and its state, and returns the new weight
and state. Every hyperparameter is an operand; `l2`, if given, adds `l2 * weight` to the gradient.

Arithmetic on one element is kept apart from that on all elements, so that it is done once.
"""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.ir import build, dtypes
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


def _norm(x: Node) -> Node:
    return build.sqrt(build.reshape(build.reduce("add", x * x, tuple(range(len(x.shape)))), ()))


@operation(_updates(2, 2))
def lamb(
    weight: Node,
    grad: Node,
    first: Node,
    second: Node,
    power1: Node,
    power2: Node,
    rate: Node,
    l2: Node | None,
    beta1: Node,
    beta2: Node,
    epsilon: Node,
    decay: Node,
    *,
    adapts: bool,
) -> tuple[Node, ...]:
    """If it `adapts`, the step is as long as the weight, times the rate."""
    rate, beta1, beta2, epsilon, decay = _numbers(weight, rate, beta1, beta2, epsilon, decay)
    now1, now2 = _numbers(weight, power1, power2)
    grad = _penalized(weight, grad, l2)
    first, second = _averaged(first, grad, beta1), _averaged(second, grad * grad, beta2)
    move = first / (1 - now1) / (build.sqrt(second / (1 - now2)) + epsilon) + decay * weight
    if adapts:
        size, length = _norm(weight), _norm(move)
        rate = build.select((size > 0) & (length > 0), rate * size / length, rate)
    powers = _next_power(power1, beta1), _next_power(power2, beta2)
    return weight - rate * move, first, second, *powers


def _exact(*numbers: Node) -> list[Node]:
    """For formulas of the step's number, which cancel too many digits for float32."""
    return [build.reshape(number, ()).cast(dtypes.float64) for number in numbers]


def _raised(base: Node, exponent: Node) -> Node:
    return build.exp(exponent * build.log(base))


NADAM_BASE = 0.96  # of the schedule by which NAdam's momentum rises


@operation(_updates(2, 2))
def nadam(
    weight: Node,
    grad: Node,
    first: Node,
    second: Node,
    product: Node,
    steps: Node,
    rate: Node,
    l2: Node | None,
    beta1: Node,
    beta2: Node,
    epsilon: Node,
    momentum_decay: Node,
) -> tuple[Node, ...]:
    """`product` is that of the momenta of all `steps` so far."""
    t, before, rate, b1, b2, decay = _exact(steps + 1, product, rate, beta1, beta2, momentum_decay)
    now, then = (b1 * (1 - 0.5 * build.exp(n * decay * math.log(NADAM_BASE))) for n in (t, t + 1))
    of_grad, of_first, correction, beta1, beta2, epsilon = _numbers(
        weight,
        rate * (1 - now) / (1 - before * now),
        rate * then / (1 - before * now * then),
        1 / (1 - _raised(b2, t)),
        beta1,
        beta2,
        epsilon,
    )
    grad = _penalized(weight, grad, l2)
    first, second = _averaged(first, grad, beta1), _averaged(second, grad * grad, beta2)
    move = (of_grad * grad + of_first * first) / (build.sqrt(second * correction) + epsilon)
    return weight - move, first, second, _next_power(product, now), steps + 1


@operation(_updates(2, 1))
def radam(
    weight: Node,
    grad: Node,
    first: Node,
    second: Node,
    steps: Node,
    rate: Node,
    l2: Node | None,
    beta1: Node,
    beta2: Node,
    epsilon: Node,
) -> tuple[Node, ...]:
    """Plain momentum, until the second moment averages over more than five steps."""
    t, rate, b1, b2 = _exact(steps + 1, rate, beta1, beta2)
    power2, limit = _raised(b2, t), 2 / (1 - b2) - 1
    span = limit - 2 * t * power2 / (1 - power2)
    trust = (span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span)
    stride, rectifier, beta1, beta2, epsilon = _numbers(
        weight, rate / (1 - _raised(b1, t)), build.sqrt(trust * (1 - power2)), b1, b2, epsilon
    )
    grad = _penalized(weight, grad, l2)
    first, second = _averaged(first, grad, beta1), _averaged(second, grad * grad, beta2)
    move = build.select(span > 5, first * rectifier / (build.sqrt(second) + epsilon), first)
    return weight - stride * move, first, second, steps + 1


def _asgd_types(
    weight: TensorType,
    grad: TensorType,
    total: TensorType,
    steps: TensorType,
    recent: TensorType,
    *numbers: TensorType | None,
) -> tuple[TensorType, ...]:
    return *_updates(1, 1)(weight, grad, total, steps, *numbers), rules.same_type(recent)


@operation(_asgd_types)
def asgd(
    weight: Node, grad: Node, total: Node, steps: Node, recent: Node, rate: Node, l2: Node | None
) -> tuple[Node, ...]:
    """`recent` is a ring of the last gradients along its first axis, and `total` is their sum."""
    grad, recent = _penalized(weight, grad, l2), recent.cast(weight.dtype)
    size, row = build.count(recent.shape[:1], dtypes.int64), (1, *weight.shape)
    place = build.reshape(elementwise("rem", steps, size), (1,) * len(row))
    oldest = build.reshape(build.gather(recent, place, 0), weight.shape)
    total = total.cast(weight.dtype) - oldest + grad
    rate, held = _numbers(weight, rate, build.minimum(steps + 1, size))
    recent = build.scatter(recent, place, build.reshape(grad, row), 0, "set")
    return weight - rate / held * total, total, steps + 1, recent


@operation(_updates(2))
def rprop(
    weight: Node,
    grad: Node,
    previous: Node,
    sizes: Node,
    l2: Node | None,
    shrink: Node,
    grow: Node,
    least: Node,
    most: Node,
) -> tuple[Node, ...]:
    """Where the gradient has changed sign, the step size shrinks and the weight stays."""
    shrink, grow, least, most = _numbers(weight, shrink, grow, least, most)
    grad, sizes = _penalized(weight, grad, l2), sizes.cast(weight.dtype)
    agreement = grad * previous.cast(weight.dtype)
    turned = agreement < 0
    sizes = build.select(turned, sizes * shrink, build.select(agreement > 0, sizes * grow, sizes))
    sizes = build.minimum(build.maximum(sizes, least), most)
    grad = build.select(turned, grad * 0, grad)
    move = build.select(grad > 0, sizes, build.select(grad < 0, -sizes, grad))
    return weight - move, grad, sizes
