"""Callbacks that send losses and metrics to other programs, which must be installed."""

from __future__ import annotations

import numbers
from typing import Any

from sampan.hapi.callbacks import Callback, Logs, is_first_process
from sampan.utils.lazy_import import try_import


class _Dashboard(Callback):
    """Reports after each training batch and each evaluation, and closes when its run ends."""

    def __init__(self) -> None:
        super().__init__()
        self._fitting, self.train_step, self.epoch = False, 0, 0

    def _reads_batch(self, mode: str, step: int) -> bool:
        return mode == "train"

    def _report(self, mode: str, step: int, logs: Logs) -> None:
        values = {}
        for name in self.params.get("metrics", ()):
            value = (logs or {}).get(name)
            value = value[0] if isinstance(value, list | tuple) else value
            if isinstance(value, numbers.Number):
                values[f"{mode}/{name}"] = value
        if is_first_process():
            self._write(mode, step, values)

    def _write(self, mode: str, step: int, values: dict[str, Any]) -> None:
        raise NotImplementedError

    def _close(self) -> None:
        raise NotImplementedError

    def on_train_begin(self, logs: Logs = None) -> None:
        self._fitting, self.train_step = True, 0

    def on_epoch_begin(self, epoch: int | None = None, logs: Logs = None) -> None:
        self.epoch = epoch or 0

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self.train_step += 1
        self._report("train", self.train_step, logs)

    def on_eval_end(self, logs: Logs = None) -> None:
        self._report("eval", self.epoch, logs)
        if not self._fitting:
            self._close()

    def on_train_end(self, logs: Logs = None) -> None:
        self._fitting = False
        self._close()


class VisualDL(_Dashboard):
    """Writes scalars under `log_dir`, through the package `visualdl`."""

    def __init__(self, log_dir: str) -> None:
        super().__init__()
        self.log_dir = log_dir
        self.writer: Any = None

    def _write(self, mode: str, step: int, values: dict[str, Any]) -> None:
        if self.writer is None:
            self.writer = try_import("visualdl").LogWriter(self.log_dir)
        for tag, value in values.items():
            self.writer.add_scalar(tag=tag, step=step, value=value)

    def _close(self) -> None:
        if self.writer is not None:
            self.writer.close()
        self.writer = None


class WandbCallback(_Dashboard):
    """Logs to Weights & Biases, through the package `wandb`, whose `init` gets the arguments."""

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        name: str | None = None,
        dir: str | None = None,
        mode: str | None = None,
        job_type: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.wandb = try_import("wandb")
        named = {"project": project, "entity": entity, "name": name, "dir": dir, "mode": mode}
        self.wandb_args = named | {"job_type": job_type} | kwargs
        self._run: Any = None

    @property
    def run(self) -> Any:
        """The run in progress, which is started if there is none."""
        if self._run is None and is_first_process():
            self._run = self.wandb.run or self.wandb.init(**self.wandb_args)
            self._run.define_metric("train/*", step_metric="train/step")
            self._run.define_metric("eval/*", step_metric="epoch")
        return self._run

    def _write(self, mode: str, step: int, values: dict[str, Any]) -> None:
        self.run.log({"train/step" if mode == "train" else "epoch": step, **values})

    def _close(self) -> None:
        if self._run is not None:
            self._run.finish()
        self._run = None
