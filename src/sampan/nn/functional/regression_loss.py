"""Losses for predictions of quantities."""

from __future__ import annotations

import math

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import loss as ops
from sampan.engine.ops.elementwise import clip, exp, log, square, where
from sampan.engine.ops.movement import unsqueeze
from sampan.nn.functional.loss import in_dtype_of, reduced, require_same_shape
from sampan.tensor.variants import aliased

__all__ = [
    "gaussian_nll_loss",
    "l1_loss",
    "mse_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
    "square_error_cost",
]


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """(input - label) squared, for each element."""
    return square(input - label)


def mse_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """The squared error."""
    return reduced("mse_loss", square(input - label), reduction)


def l1_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """The absolute error."""
    return reduced("l1_loss", abs(input - label), reduction)


@as_operator("huber_loss")
@aliased
def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """The Huber loss: quadratic up to `delta`, then linear. Without `is_huber`, over `delta`."""
    require_same_shape("smooth_l1_loss", input, label)
    error = input - label
    if delta == 0 and not is_huber:
        return reduced("smooth_l1_loss", abs(error), reduction)
    near = clip(error, -delta, delta)
    loss = near * (error - near * 0.5)
    return reduced("smooth_l1_loss", loss if is_huber else loss / delta, reduction)


def poisson_nll_loss(
    input: Tensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-08,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The negative log-likelihood of counts; `full` adds Stirling's term for log(label!)."""
    if epsilon <= 0:
        raise ValueError(f"poisson_nll_loss: epsilon must be positive, not {epsilon}")
    require_same_shape("poisson_nll_loss", input, label)
    label = in_dtype_of(label, input)
    loss = exp(input) - label * input if log_input else input - label * log(input + epsilon)
    if full:
        n = clip(label, 1, math.inf)
        loss = loss + where(label > 1, n * log(n) - n + 0.5 * log(n * math.tau), 0)
    return reduced("poisson_nll_loss", loss, reduction)


def gaussian_nll_loss(
    input: Tensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-06,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The negative log-likelihood of `label` under normal distributions with the mean `input`."""
    if variance.ndim == input.ndim - 1:
        variance = unsqueeze(variance, axes=(-1,))
    variance = ops.floored_variance(variance, epsilon)
    loss = (log(variance) + square(input - label) / variance) * 0.5
    loss = loss + 0.5 * math.log(math.tau) if full else loss
    return reduced("gaussian_nll_loss", loss, reduction)
