"""The base of callbacks, and those that every run has."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from typing import Any

from sampan.distributed import environment
from sampan.hapi.progressbar import ProgressBar
from sampan.lazy import missing
from sampan.optimizer import lr

Logs = dict[str, Any] | None


def is_first_process() -> bool:
    """Whether this process is the one of a distributed job that prints and saves."""
    return environment.rank() == 0


class Callback:
    """The base of callbacks. `logs` has the last batch's losses, and the metrics so far."""

    def __init__(self) -> None:
        self.model: Any = None
        self.params: dict[str, Any] = {}

    def set_params(self, params: dict[str, Any]) -> None:
        """Learn the run's `batch_size`, `epochs`, `steps`, `verbose` and names of `metrics`."""
        self.params = params

    def set_model(self, model: Any) -> None:
        """Learn the `Model` that runs."""
        self.model = model

    def _reads_batch(self, mode: str, step: int) -> bool:
        """Whether one of Sampan's own callbacks needs this batch's values."""
        return False

    def on_train_begin(self, logs: Logs = None) -> None:
        """Called as `fit` starts."""

    def on_train_end(self, logs: Logs = None) -> None:
        """Called as `fit` ends."""

    def on_eval_begin(self, logs: Logs = None) -> None:
        """Called as an evaluation starts, with its `steps` and the names of its `metrics`."""

    def on_eval_end(self, logs: Logs = None) -> None:
        """Called as an evaluation ends."""

    def on_predict_begin(self, logs: Logs = None) -> None:
        """Called as `predict` starts, with its `steps`."""

    def on_predict_end(self, logs: Logs = None) -> None:
        """Called as `predict` ends."""

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        """Called before each epoch of training."""

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        """Called after each epoch of training, before its evaluation."""

    def on_train_batch_begin(self, step: int, logs: Logs = None) -> None:
        """Called before each batch of training."""

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        """Called after each batch of training."""

    def on_eval_batch_begin(self, step: int, logs: Logs = None) -> None:
        """Called before each batch of an evaluation."""

    def on_eval_batch_end(self, step: int, logs: Logs = None) -> None:
        """Called after each batch of an evaluation."""

    def on_predict_batch_begin(self, step: int, logs: Logs = None) -> None:
        """Called before each batch of `predict`."""

    def on_predict_batch_end(self, step: int, logs: Logs = None) -> None:
        """Called after each batch of `predict`."""


class ProgBarLogger(Callback):
    """Prints every `log_freq` steps. `verbose` is 0 for nothing, 1 a bar, 2 lines, 3 with costs."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        if log_freq < 1:
            raise ValueError(f"ProgBarLogger: log_freq must be at least 1, but got {log_freq}")
        self.log_freq, self.verbose = log_freq, verbose

    def _say(self, text: str) -> None:
        if self._is_print():
            print(text)

    def _is_print(self) -> bool:
        return bool(self.verbose) and is_first_process()

    def _reads_batch(self, mode: str, step: int) -> bool:
        return bool(self.verbose) and (step + 1) % self.log_freq == 0

    def _begin(self, steps: int | None) -> None:
        self._bar = ProgressBar(steps or None, verbose=self.verbose if self._is_print() else 0)
        self._steps, self._done, self._shown, self._samples = steps, 0, 0, 0
        self._since, self._samples_shown, self._reading = time.perf_counter(), 0, 0.0
        self._batch_ended = self._since

    def _show(self, logs: Logs) -> None:
        values = {key: logs[key] for key in self.params.get("metrics", ()) if logs and key in logs}
        now, steps = time.perf_counter(), self._done - self._shown
        if self.verbose == 3:
            values["avg_reader_cost"] = f"{self._reading / steps:.5f} sec"
            values["avg_batch_cost"] = f"{(now - self._since) / steps:.5f} sec"
            rate = (self._samples - self._samples_shown) / (now - self._since)
            values["ips"] = f"{rate:.5f} samples/sec"
        self._bar.update(self._done, values)
        self._shown, self._samples_shown = self._done, self._samples
        self._since, self._reading = now, 0.0

    def _batch_begin(self, step: int, logs: Logs = None) -> None:
        self._reading += time.perf_counter() - self._batch_ended

    def _batch_end(self, step: int, logs: Logs = None) -> None:
        self._done += 1
        self._samples += (logs or {}).get("batch_size", 1)
        if self.verbose and self._done % self.log_freq == 0 and self._done != self._steps:
            self._show(logs)
        self._batch_ended = time.perf_counter()

    def _end(self, logs: Logs) -> None:
        if self._done > self._shown:
            self._show(logs)
        self._bar.close()

    on_train_batch_begin = on_eval_batch_begin = on_predict_batch_begin = _batch_begin
    on_train_batch_end = on_eval_batch_end = on_predict_batch_end = _batch_end

    def on_train_begin(self, logs: Logs = None) -> None:
        self._say("Each loss is that of one step; each metric is over the epoch so far.")

    def on_epoch_begin(self, epoch: int | None = None, logs: Logs = None) -> None:
        if self.params.get("epochs") and epoch is not None:
            self._say(f"Epoch {epoch + 1}/{self.params['epochs']}")
        self._begin(self.params.get("steps"))

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._end(logs)

    def on_eval_begin(self, logs: Logs = None) -> None:
        self._say("Eval begin...")
        self._begin((logs or {}).get("steps"))

    def on_eval_end(self, logs: Logs = None) -> None:
        self._end(logs)
        self._say(f"Eval samples: {self._samples}")

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._say("Predict begin...")
        self._begin((logs or {}).get("steps"))

    def on_predict_end(self, logs: Logs = None) -> None:
        self._end(logs)
        self._say(f"Predict samples: {self._samples}")


class ModelCheckpoint(Callback):
    """Saves under `save_dir` every `save_freq` epochs, by number, and at the end as `final`."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        super().__init__()
        self.save_freq, self.save_dir = save_freq, save_dir

    def _save(self, name: object) -> None:
        if self.model and self.save_dir and is_first_process():
            path = os.path.join(self.save_dir, str(name))
            print(f"save checkpoint at {os.path.abspath(path)}")
            self.model.save(path)

    def on_epoch_begin(self, epoch: int | None = None, logs: Logs = None) -> None:
        self.epoch = epoch

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(epoch)

    def on_train_end(self, logs: Logs = None) -> None:
        self._save("final")


class LRScheduler(Callback):
    """Steps the optimizer's schedule, if it has one, after each batch or else each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        if by_step and by_epoch:
            raise ValueError("LRScheduler: by_step and by_epoch cannot both be set")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step(self) -> None:
        schedule = getattr(self.model._optimizer, "_learning_rate", None)
        if isinstance(schedule, lr.LRScheduler):
            schedule.step()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.by_epoch:
            self._step()

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        if self.by_step:
            self._step()


class CallbackList:
    """Several callbacks, called in turn."""

    def __init__(self, callbacks: Any = None) -> None:
        self.callbacks: list[Callback] = list(callbacks or ())

    def __iter__(self) -> Iterator[Callback]:
        return iter(self.callbacks)

    def call(self, hook: str, *args: Any) -> None:
        """Call one hook of each."""
        for callback in self.callbacks:
            getattr(callback, hook)(*args)

    def watches_batches(self, mode: str) -> bool:
        """Whether a user's own code sees each batch's logs, so that they must all be filled in."""
        hooks = (getattr(c, f"on_{mode}_batch_{end}") for c in self for end in ("begin", "end"))
        return not all(str(getattr(h, "__module__", "")).startswith(__package__) for h in hooks)

    def reads_batch(self, mode: str, step: int) -> bool:
        """Whether one of Sampan's own callbacks needs this batch's values."""
        return any(c._reads_batch(mode, step) for c in self if isinstance(c, Callback))


def config_callbacks(
    callbacks: Any = None,
    model: Any = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    log_freq: int = 2,
    verbose: int = 2,
    save_freq: int = 1,
    save_dir: str | None = None,
    metrics: list[str] | None = None,
    mode: str = "train",
) -> CallbackList:
    """The given callbacks, with the standard ones that they lack, all told about the run."""
    from sampan.hapi.monitoring import EarlyStopping

    given = (
        [*callbacks] if isinstance(callbacks, list | tuple) else [callbacks] if callbacks else []
    )

    def lacks(kind: type) -> bool:
        return not any(isinstance(callback, kind) for callback in given)

    if verbose and lacks(ProgBarLogger):
        given.insert(0, ProgBarLogger(log_freq, verbose))
    if lacks(ModelCheckpoint):
        given.append(ModelCheckpoint(save_freq, save_dir))
    if lacks(LRScheduler):
        given.append(LRScheduler())
    for callback in given:
        if isinstance(callback, EarlyStopping):
            callback.save_dir = save_dir
    listed, names = CallbackList(given), [] if mode == "test" else metrics or []
    params = {"batch_size": batch_size, "epochs": epochs, "steps": steps, "verbose": verbose}
    listed.call("set_model", model)
    listed.call("set_params", params | {"metrics": names})
    return listed


def __getattr__(name: str) -> Any:
    """Paddle keeps all callbacks in this module."""
    if name not in ("EarlyStopping", "ReduceLROnPlateau", "VisualDL", "WandbCallback"):
        missing(__name__, name)
    from sampan import callbacks

    return getattr(callbacks, name)
