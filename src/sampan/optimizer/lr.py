"""Learning-rate schedules. Each is a function of `last_epoch`, so it can be resumed exactly."""

from __future__ import annotations

import bisect
import itertools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.tensor.arguments import as_number

__all__ = [
    "CosineAnnealingDecay", "CosineAnnealingWarmRestarts", "CyclicLR", "ExponentialDecay",
    "InverseTimeDecay", "LRScheduler", "LambdaDecay", "LinearLR", "LinearWarmup", "MultiStepDecay",
    "MultiplicativeDecay", "NaturalExpDecay", "NoamDecay", "OneCycleLR", "PiecewiseDecay",
    "PolynomialDecay", "ReduceOnPlateau", "StepDecay",
]  # fmt: skip


def _linear(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction


def _cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


class LRScheduler:
    """The base of schedules. A subclass sets its attributes, calls this, and defines `get_lr`."""

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self._start_from(learning_rate, last_epoch, verbose)
        self.step()

    def _start_from(self, learning_rate: Any, last_epoch: int, verbose: bool) -> None:
        self._require(
            isinstance(learning_rate, numbers.Real),
            "a number",
            TypeError,
            learning_rate=learning_rate,
        )
        self._require(learning_rate >= 0, "at least 0", learning_rate=learning_rate)
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch = last_epoch
        self.verbose = verbose

    def _require(
        self, holds: bool, wanted: str, error: type[Exception] = ValueError, **argument: Any
    ) -> None:
        if not holds:
            ((name, value),) = argument.items()
            raise error(f"{type(self).__name__}: {name} must be {wanted}, but got {value!r}")

    def _require_count(self, error: type[Exception] = ValueError, **argument: Any) -> None:
        (value,) = argument.values()
        self._require(isinstance(value, numbers.Integral), "an integer", TypeError, **argument)
        self._require(value > 0, "positive", error, **argument)

    def __call__(self) -> float:
        """The current learning rate."""
        return self.last_lr

    def get_lr(self) -> float:
        """The learning rate at `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or to the one given."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        closed_form = None if epoch is None else getattr(self, "_get_closed_form_lr", None)
        self._set((closed_form or self.get_lr)())

    def _set(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Set `keys` to the attributes that `state_dict` saves."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """Where the schedule stands."""
        self.state_keys()
        return {key: as_number(vars(self)[key]) for key in self.keys if key in vars(self)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go to where a `state_dict` says."""
        self.state_keys()
        for key in self.keys:
            if key not in state_dict:
                raise RuntimeError(f"{type(self).__name__}: the state has no '{key}'")
        vars(self).update({key: state_dict[key] for key in self.keys})

    set_dict = set_state_dict


class NoamDecay(LRScheduler):
    """A linear rise for `warmup_steps`, then the inverse square root of the step."""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require(d_model > 0, "positive", d_model=d_model)
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        step = self.last_epoch
        shape = min(step**-0.5, step * self.warmup_steps**-1.5) if step else 0.0
        return self.base_lr * self.d_model**-0.5 * shape


class PiecewiseDecay(LRScheduler):
    """`values[i]` until epoch `boundaries[i]`, and the last value from the last boundary on."""

    def __init__(
        self,
        boundaries: Sequence[int],
        values: Sequence[float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require(len(boundaries) > 0, "non-empty", boundaries=boundaries)
        self._require(len(values) > len(boundaries), "longer than boundaries", values=values)
        self.boundaries, self.values = boundaries, values
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        pieces = zip(self.boundaries, self.values, strict=False)
        return next((value for end, value in pieces if self.last_epoch < end), self.values[-1])


class _GammaDecay(LRScheduler):
    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = gamma
        self._check_gamma()
        super().__init__(learning_rate, last_epoch, verbose)

    def _check_gamma(self) -> None:
        pass


class NaturalExpDecay(_GammaDecay):
    """`learning_rate * exp(-gamma * epoch)`."""

    def _check_gamma(self) -> None:
        self._require(self.gamma > 0, "positive", AssertionError, gamma=self.gamma)

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(_GammaDecay):
    """`learning_rate / (1 + gamma * epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class ExponentialDecay(_GammaDecay):
    """`learning_rate * gamma ** epoch`."""

    def _check_gamma(self) -> None:
        self._require(0 < self.gamma < 1, "in (0, 1)", AssertionError, gamma=self.gamma)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class PolynomialDecay(LRScheduler):
    """Down to `end_lr` in `decay_steps`; with `cycle`, that span grows whenever it is used up."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require(decay_steps > 0, "positive", AssertionError, decay_steps=decay_steps)
        self._require(power > 0, "positive", AssertionError, power=power)
        self.decay_steps, self.end_lr, self.power, self.cycle = decay_steps, end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        spans = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        left = max(1 - self.last_epoch / (spans * self.decay_steps), 0.0)
        return _linear(self.end_lr, self.base_lr, left**self.power)


class LinearWarmup(LRScheduler):
    """From `start_lr` towards `end_lr` for `warmup_steps`, then a fixed rate or a schedule."""

    _INNER = "LinearWarmup_LR"

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        known = isinstance(learning_rate, numbers.Real | LRScheduler)
        self._require(known, "a number or a scheduler", TypeError, learning_rate=learning_rate)
        self._require(warmup_steps > 0, "positive", AssertionError, warmup_steps=warmup_steps)
        self._require(end_lr > start_lr, f"above {start_lr}", AssertionError, end_lr=end_lr)
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return _linear(self.start_lr, self.end_lr, self.last_epoch / self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state[self._INNER] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict[self._INNER])
        super().set_state_dict(state_dict)


class MultiStepDecay(LRScheduler):
    """A factor of `gamma` at each of the `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require(
            isinstance(milestones, list | tuple), "a list", TypeError, milestones=milestones
        )
        rising = all(a < b for a, b in itertools.pairwise(milestones))
        self._require(rising, "increasing", milestones=milestones)
        self._require(gamma < 1, "below 1", gamma=gamma)
        self.milestones, self.gamma = milestones, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class StepDecay(LRScheduler):
    """A factor of `gamma` every `step_size` epochs."""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require_count(AssertionError, step_size=step_size)
        self._require(gamma < 1, "below 1", gamma=gamma)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class _FunctionDecay(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require(callable(lr_lambda), "a function", TypeError, lr_lambda=lr_lambda)
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)


class LambdaDecay(_FunctionDecay):
    """`learning_rate * lr_lambda(epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(_FunctionDecay):
    """A further factor of `lr_lambda(epoch)` at each epoch."""

    def get_lr(self) -> float:
        return math.prod(map(self.lr_lambda, range(1, self.last_epoch + 1)), start=self.base_lr)


class ReduceOnPlateau(LRScheduler):
    """A factor of `factor` whenever a metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        self._require(self.mode in ("min", "max"), "'min' or 'max'", mode=mode)
        known = self.threshold_mode in ("rel", "abs")
        self._require(known, "'rel' or 'abs'", threshold_mode=threshold_mode)
        self._require(factor < 1, "below 1", factor=factor)
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        self.best: float | None = None
        self.cooldown_counter = self.num_bad_epochs = 0
        self._start_from(learning_rate, 0, verbose)

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def _improves(self, value: float) -> bool:
        if self.best is None:
            return True
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        return value < self.best - margin if self.mode == "min" else value > self.best + margin

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of an epoch's metric: a number, or a tensor or array of one element."""
        if isinstance(metrics, Tensor | np.ndarray):
            shape = list(metrics.shape)
            self._require(math.prod(shape) == 1, "of one element", AssertionError, metrics=shape)
        value = as_number(metrics)
        self._require(isinstance(value, numbers.Real), "a number", TypeError, metrics=metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self._set(lower)


class CosineAnnealingDecay(LRScheduler):
    """Along a cosine, which reaches `eta_min` at epoch `T_max` and then rises again."""

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require_count(AssertionError, T_max=T_max)
        self.T_max, self.eta_min = T_max, float(eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`: the first of `T_0` epochs, each `T_mult` times the last."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        for name, count in (("T_0", T_0), ("T_mult", T_mult)):
            whole = isinstance(count, numbers.Integral) and count > 0
            self._require(whole, "a positive integer", ValueError, **{name: count})
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.T_cur / self.T_i)

    def step(self, epoch: float | None = None) -> None:
        """Go on to the next epoch, or to the one given, which may be a fraction."""
        now = self.last_epoch + 1 if epoch is None else epoch
        self._require(now >= 0, "at least 0", epoch=now)
        self.T_i: int = self.T_0
        self.T_cur: float = now % self.T_0 if self.T_mult == 1 else now
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        super().step(math.floor(now))


class LinearLR(LRScheduler):
    """From `start_factor` to `end_factor` times the learning rate, in `total_steps`."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require(0 < start_factor <= 1, "in (0, 1]", start_factor=start_factor)
        self._require(0 <= end_factor <= 1, "in [0, 1]", end_factor=end_factor)
        self._require(total_steps > 0, "positive", total_steps=total_steps)
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        done = min(self.last_epoch / self.total_steps, 1)
        return self.base_lr * _linear(self.start_factor, self.end_factor, done)


class OneCycleLR(LRScheduler):
    """Up to `max_learning_rate` and down to `end_learning_rate`, in two or three phases."""

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require_count(total_steps=total_steps)
        self._require(end_learning_rate >= 0, "at least 0", end_learning_rate=end_learning_rate)
        fits = 0 <= phase_pct < 0.5 if three_phase else 0 <= phase_pct <= 1
        self._require(fits, "in [0, 1], and below 0.5 for three phases", phase_pct=phase_pct)
        known = anneal_strategy in ("cos", "linear")
        self._require(known, "'cos' or 'linear'", anneal_strategy=anneal_strategy)
        self.total_steps = total_steps
        self._between = _cosine if anneal_strategy == "cos" else _linear
        initial, rise = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        self._corners = [
            (0.0, initial),
            (rise, max_learning_rate),
            *([(2 * rise, initial)] if three_phase else []),
            (total_steps - 1, end_learning_rate),
        ]
        super().__init__(initial, last_epoch, verbose)

    def get_lr(self) -> float:
        step = self.last_epoch
        self._require(step <= self.total_steps, f"at most {self.total_steps}", step=step)
        phases = [(a, b) for a, b in itertools.pairwise(self._corners) if a[0] < b[0]]
        if not phases:
            return self.base_lr
        (first, start), (last, end) = next((p for p in phases if step <= p[1][0]), phases[-1])
        return self._between(start, end, (step - first) / (last - first))


class CyclicLR(LRScheduler):
    """Triangles between two rates, whose height follows `mode`, or else `scale_fn`."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        step_size_down = step_size_up if step_size_down is None else step_size_down
        self._require_count(step_size_up=step_size_up)
        self._require_count(step_size_down=step_size_down)
        self._require(max_learning_rate >= 0, "at least 0", max_learning_rate=max_learning_rate)
        known = scale_fn is not None or mode in ("triangular", "triangular2", "exp_range")
        self._require(known, "'triangular', 'triangular2' or 'exp_range'", mode=mode)
        known = scale_mode in ("cycle", "iterations")
        self._require(known, "'cycle' or 'iterations'", scale_mode=scale_mode)
        self.max_lr, self.mode, self.gamma = float(max_learning_rate), mode, exp_gamma
        self.scale_fn, self.scale_mode = scale_fn, scale_mode
        self._up, self._down = step_size_up, step_size_down
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles, place = divmod(self.last_epoch, self._up + self._down)
        height = min(place / self._up, 1 - (place - self._up) / self._down)
        if self.scale_fn is not None:
            height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode == "triangular2":
            height *= 0.5**cycles
        elif self.mode == "exp_range":
            height *= self.gamma**self.last_epoch
        return _linear(self.base_lr, self.max_lr, height)
