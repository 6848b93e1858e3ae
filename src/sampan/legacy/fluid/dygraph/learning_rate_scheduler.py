"""Learning rates that the optimizer advances itself, once in each step.

Each formula is written once, for `xp` as NumPy with a number, or as Sampan with a variable.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import sampan
from sampan import Tensor, static
from sampan.optimizer.lr import LRScheduler
from sampan.static.builder import appending_to
from sampan.static.operators import OPTIMIZE

__all__ = [
    "CosineDecay", "ExponentialDecay", "InverseTimeDecay", "LinearLrWarmup", "NaturalExpDecay",
    "NoamDecay", "PiecewiseDecay", "PolynomialDecay",
]  # fmt: skip

_COUNTER = "@LR_DECAY_COUNTER@"


def runs_so_far() -> Tensor:
    """The main program's count of its earlier runs, which its test clones leave alone."""
    block = static.default_main_program().global_block()
    if not block.has_var(_COUNTER):
        counter = static.create_global_var([1], -1, "int64", persistable=True, name=_COUNTER)
        with appending_to(block, OPTIMIZE):
            sampan.increment(counter)
    return block.var(_COUNTER)


class LearningRateDecay(LRScheduler):
    """The base of decays. Steps count from `begin`, by `step`."""

    def __init__(self, begin: int = 0, step: int = 1, dtype: Any = "float32") -> None:
        self._begin, self._stride = begin, step
        self._start_from(0.0, last_epoch=0, verbose=False)

    def __call__(self) -> float:
        return self.get_lr()

    def _at(self, step: Any, xp: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: derive from optimizer.lr.LRScheduler")

    def _after(self, count: Any, xp: Any) -> Any:
        return self._at(self._begin + count * self._stride, xp)

    def get_lr(self) -> float:
        """The rate of the next step."""
        return float(self._after(np.float64(self.last_epoch), np))

    def variable(self) -> Tensor:
        """The rate as a variable of the main program."""
        return self._after(runs_so_far().astype("float64"), sampan).astype("float32")


class _ByPeriod(LearningRateDecay):
    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        decay_rate: float,
        staircase: bool = False,
        begin: int = 0,
        step: int = 1,
        dtype: Any = "float32",
    ) -> None:
        self._require_count(decay_steps=int(decay_steps))
        self.learning_rate, self.decay_steps = learning_rate, decay_steps
        self.decay_rate, self.staircase = decay_rate, staircase
        super().__init__(begin, step)

    def _periods(self, step: Any) -> Any:
        return step // self.decay_steps if self.staircase else step / self.decay_steps


class ExponentialDecay(_ByPeriod):
    """Falls by the factor `decay_rate` in each period of `decay_steps`."""

    def _at(self, step: Any, xp: Any) -> Any:
        return self.learning_rate * self.decay_rate ** self._periods(step)


class NaturalExpDecay(_ByPeriod):
    """Falls by the factor `exp(-decay_rate)` in each period of `decay_steps`."""

    def _at(self, step: Any, xp: Any) -> Any:
        return self.learning_rate * xp.exp(-self.decay_rate * self._periods(step))


class InverseTimeDecay(_ByPeriod):
    """The rate over `1 + decay_rate * periods`."""

    def _at(self, step: Any, xp: Any) -> Any:
        return self.learning_rate / (1 + self.decay_rate * self._periods(step))


class PolynomialDecay(LearningRateDecay):
    """Falls to `end_learning_rate` over `decay_steps`, or with `cycle` over their next multiple."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        begin: int = 0,
        step: int = 1,
        dtype: Any = "float32",
    ) -> None:
        self._require_count(decay_steps=int(decay_steps))
        self.learning_rate, self.end_learning_rate = learning_rate, end_learning_rate
        self.decay_steps, self.power, self.cycle = decay_steps, power, cycle
        super().__init__(begin, step)

    def _at(self, step: Any, xp: Any) -> Any:
        done = step / self.decay_steps
        if self.cycle:
            done = done / xp.clip(xp.ceil(done), 1, None)
        left = xp.clip(1 - done, 0, None) ** self.power
        return self.end_learning_rate + (self.learning_rate - self.end_learning_rate) * left


class PiecewiseDecay(LearningRateDecay):
    """The next of `values` from each of `boundaries` on."""

    def __init__(
        self,
        boundaries: Sequence[int],
        values: Sequence[float],
        begin: int,
        step: int = 1,
        dtype: Any = "float32",
    ) -> None:
        self._require(len(values) == len(boundaries) + 1, "one more than boundaries", values=values)
        self.boundaries, self.values = boundaries, values
        super().__init__(begin, step)

    def _at(self, step: Any, xp: Any) -> Any:
        rate = xp.full_like(step, self.values[0])
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = xp.where(step < boundary, rate, xp.full_like(step, value))
        return rate


class CosineDecay(LearningRateDecay):
    """Half a cosine wave over `epochs`, constant within each."""

    def __init__(
        self,
        learning_rate: float,
        step_each_epoch: int,
        epochs: int,
        begin: int = 0,
        step: int = 1,
        dtype: Any = "float32",
    ) -> None:
        self.learning_rate, self.step_each_epoch = learning_rate, step_each_epoch
        self.epochs = epochs
        super().__init__(begin, step)

    def _at(self, step: Any, xp: Any) -> Any:
        angle = step // self.step_each_epoch * (math.pi / self.epochs)
        return self.learning_rate * (1 + xp.cos(angle)) / 2


class NoamDecay(LearningRateDecay):
    """A linear rise for `warmup_steps`, then the inverse square root of the step."""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        begin: int = 1,
        step: int = 1,
        dtype: Any = "float32",
        learning_rate: float = 1.0,
    ) -> None:
        self.d_model, self.warmup_steps, self.learning_rate = d_model, warmup_steps, learning_rate
        super().__init__(begin, step)

    def _at(self, step: Any, xp: Any) -> Any:
        shape = xp.minimum(step**-0.5, step * self.warmup_steps**-1.5)
        return self.learning_rate * self.d_model**-0.5 * shape


class LinearLrWarmup(LearningRateDecay):
    """A linear rise for `warmup_steps`, then `learning_rate`, which may be another decay."""

    def __init__(
        self,
        learning_rate: Any,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        begin: int = 1,
        step: int = 1,
        dtype: Any = "float32",
    ) -> None:
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(begin, step)

    def _after(self, count: Any, xp: Any) -> Any:
        step, later = self._begin + count * self._stride, self.learning_rate
        if isinstance(later, LearningRateDecay):
            later = later._after(count, xp)
        later = later.astype("float64") if isinstance(later, Tensor) else xp.full_like(step, later)
        rising = self.start_lr + (self.end_lr - self.start_lr) * step / max(self.warmup_steps, 1)
        return xp.where(step < self.warmup_steps, rising, later)
