"""Callbacks that act when an evaluation's result stops improving."""

from __future__ import annotations

import math
import os
import warnings

import numpy as np

from sampan.hapi.callbacks import Callback, Logs, is_first_process


class _Monitor(Callback):
    """`mode` is 'min' or 'max', or 'auto' for 'max' if `monitor` has 'acc' in it."""

    def __init__(
        self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float
    ) -> None:
        super().__init__()
        if mode not in ("auto", "min", "max"):
            warnings.warn(f"{type(self).__name__}: mode {mode!r} is taken as 'auto'", stacklevel=3)
        rises = mode == "max" or (mode != "min" and "acc" in monitor)
        self.monitor, self.patience, self.verbose = monitor, patience, verbose
        self.min_delta, self._sign = abs(min_delta), 1 if rises else -1
        self.on_train_begin()

    def _value(self, logs: Logs) -> float | None:
        if not logs or self.monitor not in logs:
            problem = f"{self.monitor!r} is not among the results {list(logs or ())}"
            warnings.warn(f"{type(self).__name__}: {problem}", stacklevel=2)
            return None
        return float(np.ravel(logs[self.monitor])[0])

    def _improves(self, value: float, best: float) -> bool:
        return self._sign * (value - best) > self.min_delta

    def _say(self, text: str) -> None:
        if self.verbose and is_first_process():
            print(text)


class EarlyStopping(_Monitor):
    """Ends `fit` once `patience` evaluations in a row have not beaten the best, or `baseline`."""

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        self.baseline, self.save_best_model = baseline, save_best_model
        self.save_dir: str | None = None
        super().__init__(monitor, mode, patience, verbose, min_delta)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.wait_epoch = self.stopped_epoch = 0
        self.best_value = -self._sign * math.inf if self.baseline is None else self.baseline
        self._saved: str | None = None

    def on_eval_end(self, logs: Logs = None) -> None:
        if (value := self._value(logs)) is None:
            return
        self.wait_epoch += 1
        self.stopped_epoch += 1
        if self._improves(value, self.best_value):
            self.best_value, self.wait_epoch = value, 0
            if self.save_best_model and self.save_dir is not None:
                self._saved = os.path.abspath(os.path.join(self.save_dir, "best_model"))
                self.model.save(self._saved)
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            self._say(f"Epoch {self.stopped_epoch}: Early stopping.")
            if self._saved:
                self._say(f"Best checkpoint has been saved at {self._saved}")


class ReduceLROnPlateau(_Monitor):
    """Multiplies a plain learning rate by `factor` after `patience` evaluations with no gain."""

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be below 1, but got {factor}")
        self.factor, self.cooldown, self.min_lr = factor, cooldown, min_lr
        super().__init__(monitor, mode, patience, verbose, min_delta)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.wait = self.cooldown_counter = self.epoch = 0
        self.best = -self._sign * math.inf

    def in_cooldown(self) -> bool:
        """Whether the rate was lowered too recently for evaluations to count."""
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Logs = None) -> None:
        if (value := self._value(logs)) is None:
            return
        optimizer = self.model._optimizer
        if not isinstance(getattr(optimizer, "_learning_rate", None), float):
            warnings.warn("ReduceLROnPlateau: the learning rate must be a float", stacklevel=2)
            return
        self.epoch += 1
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self._improves(value, self.best):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and optimizer.get_lr() > self.min_lr:
                rate = float(max(optimizer.get_lr() * self.factor, self.min_lr))
                optimizer.set_lr(rate)
                self._say(f"Epoch {self.epoch}: the learning rate is lowered to {rate}.")
                self.cooldown_counter, self.wait = self.cooldown, 0
