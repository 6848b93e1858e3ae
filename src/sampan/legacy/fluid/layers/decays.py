"""Learning rates that change with each step: variables of a program, or in dygraph objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sampan
from sampan import Tensor, static
from sampan.legacy.fluid._mode import assume_static, require_static
from sampan.legacy.fluid.dygraph import learning_rate_scheduler as decays

__all__ = [
    "autoincreased_step_counter", "cosine_decay", "exponential_decay", "inverse_time_decay",
    "linear_lr_warmup", "natural_exp_decay", "noam_decay", "piecewise_decay", "polynomial_decay",
]  # fmt: skip


def _for_this_mode(decay: decays.LearningRateDecay) -> Any:
    assume_static()
    return decay if sampan.in_dynamic_mode() else decay.variable()


def autoincreased_step_counter(
    counter_name: str | None = None, begin: int = 1, step: int = 1
) -> Tensor:
    """A variable that is `begin` in the main program's first run, and grows by `step` in each."""
    require_static("autoincreased_step_counter")
    name, block = counter_name or "@STEP_COUNTER@", static.default_main_program().global_block()
    if not block.has_var(name):
        counter = static.create_global_var([1], begin - step, "int64", True, name=name)
        sampan.increment(counter, step)
    return block.var(name)


def _decay_step_counter(begin: int = 0) -> Tensor:
    """The decays' count of steps, on which scripts build schedules of their own."""
    require_static("_decay_step_counter")
    return (decays.runs_so_far() + begin).astype("float32")


def exponential_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Any:
    """`learning_rate * decay_rate ** (step / decay_steps)`."""
    return _for_this_mode(
        decays.ExponentialDecay(learning_rate, decay_steps, decay_rate, staircase)
    )


def natural_exp_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Any:
    """`learning_rate * exp(-decay_rate * step / decay_steps)`."""
    return _for_this_mode(decays.NaturalExpDecay(learning_rate, decay_steps, decay_rate, staircase))


def inverse_time_decay(
    learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> Any:
    """`learning_rate / (1 + decay_rate * step / decay_steps)`."""
    return _for_this_mode(
        decays.InverseTimeDecay(learning_rate, decay_steps, decay_rate, staircase)
    )


def polynomial_decay(
    learning_rate: float,
    decay_steps: int,
    end_learning_rate: float = 0.0001,
    power: float = 1.0,
    cycle: bool = False,
) -> Any:
    """A fall to `end_learning_rate` over `decay_steps`."""
    options = end_learning_rate, power, cycle
    return _for_this_mode(decays.PolynomialDecay(learning_rate, decay_steps, *options))


def piecewise_decay(boundaries: Sequence[int], values: Sequence[float]) -> Any:
    """The next of `values` from each of `boundaries` on."""
    return _for_this_mode(decays.PiecewiseDecay(boundaries, values, 0))


def cosine_decay(learning_rate: float, step_each_epoch: int, epochs: int) -> Any:
    """Half a cosine wave over `epochs`, constant within each."""
    return _for_this_mode(decays.CosineDecay(learning_rate, step_each_epoch, epochs))


def noam_decay(d_model: int, warmup_steps: int, learning_rate: float = 1.0) -> Any:
    """A linear rise for `warmup_steps`, then the inverse square root of the step."""
    return _for_this_mode(decays.NoamDecay(d_model, warmup_steps, learning_rate=learning_rate))


def linear_lr_warmup(learning_rate: Any, warmup_steps: int, start_lr: float, end_lr: float) -> Any:
    """A linear rise for `warmup_steps`, then `learning_rate`, which may be another decay."""
    warmup = decays.LinearLrWarmup(learning_rate, warmup_steps, start_lr, end_lr, begin=0)
    return _for_this_mode(warmup)
