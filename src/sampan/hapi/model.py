"""A network with its optimizer, loss and metrics, and the loops that train and test it."""

from __future__ import annotations

import inspect
import itertools
import os
import warnings
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np

import sampan as paddle
from sampan.framework._atomic import replacing_together
from sampan.hapi._ranks import Shares, of_first_rank
from sampan.hapi._steps import DynamicSteps, Results, StaticSteps, Steps, listed
from sampan.hapi._tally import Tally, on_host
from sampan.hapi.callbacks import CallbackList, config_callbacks, is_first_process
from sampan.io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset
from sampan.metric import Metric
from sampan.utils.layers_utils import flatten


def _loader(
    data: Any,
    batch_size: int,
    workers: int,
    trains: bool = False,
    shuffle: bool = False,
    drop_last: bool = False,
) -> Any:
    """Batches of a dataset; anything else is taken to give batches already."""
    if not isinstance(data, Dataset):
        return data
    if isinstance(data, IterableDataset):
        return DataLoader(data, batch_size=batch_size, drop_last=drop_last, num_workers=workers)
    # Processes share out the training, and each tests on all the data, so that all agree.
    ranks, rank = (None, None) if trains else (1, 0)
    sampler = DistributedBatchSampler(data, batch_size, ranks, rank, shuffle, drop_last)
    return DataLoader(data, batch_sampler=sampler, num_workers=workers)


def _length(loader: Any, most: int | None = None) -> int | None:
    try:
        return len(loader) if most is None else min(len(loader), most)
    except TypeError:
        return None


def _with_last(batches: Any) -> Iterator[tuple[Any, bool]]:
    """Each batch, and whether it is the last."""
    end = object()
    for batch, following in itertools.pairwise(itertools.chain(batches, [end])):
        yield batch, following is end


def _positional(network: Any) -> list[inspect.Parameter]:
    parameters = inspect.signature(network.forward).parameters.values()
    return [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]


class Model:
    """Trains, evaluates and saves a network. A batch is its inputs, followed by its labels.

    `inputs` and `labels` are `InputSpec`s. Dynamic mode can do without them.
    """

    def __init__(self, network: Any, inputs: Any = None, labels: Any = None) -> None:
        self.network, self.mode, self.stop_training = network, "train", False
        if isinstance(inputs, dict):
            inputs = [inputs[p.name] for p in _positional(network) if p.name in inputs]
        self._inputs, self._labels = listed(inputs), listed(labels)
        for spec in self._inputs + self._labels:
            if not isinstance(spec, paddle.static.InputSpec):
                raise TypeError(f"Model: inputs and labels must be InputSpecs, not {spec!r}")
        self._seen: list[Any] = []  # the first batch's inputs, as specs
        self._count = 0  # of the inputs in the last pass
        self._optimizer: Any = None
        self._loss: Any = None
        self._metrics: list[Metric] = []
        self._replica: Any = None  # in dynamic mode, the network as several ranks train it
        self._kind: type[Steps] = DynamicSteps if paddle.in_dynamic_mode() else StaticSteps
        if self._kind is StaticSteps:
            if not self._inputs:
                raise TypeError("Model: static mode needs inputs, as InputSpecs")
            self._main_program = paddle.static.default_main_program()
            self._startup_program = paddle.static.default_startup_program()
        self._steps: Steps = self._kind(self)

    def prepare(
        self, optimizer: Any = None, loss: Any = None, metrics: Any = None, amp_configs: Any = None
    ) -> None:
        """Set what training and evaluation use. The loss and metrics get outputs, then labels.

        `amp_configs` is a level, or a dict of one and of `auto_cast`'s and `GradScaler`'s options.
        """
        if loss is not None and not callable(loss):
            raise TypeError(f"prepare: loss must be a layer or a function, not {loss!r}")
        for metric in listed(metrics):
            if not isinstance(metric, Metric):
                raise AssertionError(f"prepare: {type(metric).__name__} is not a Metric")
        self._optimizer, self._loss, self._metrics = optimizer, loss, listed(metrics)
        self._steps = self._kind(self, amp_configs)

    def parameters(self, *args: Any, **kwargs: Any) -> Any:
        """The network's parameters."""
        return self.network.parameters(*args, **kwargs)

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, Any]:
        """`paddle.summary` of the network, by default for the model's inputs."""
        specs = input_size or self._inputs or self._seen
        if not specs:
            raise AssertionError("summary: give input_size, or inputs to the Model")
        return paddle.summary(self.network, specs, dtype)

    # One batch

    def _run(self, mode: str, inputs: Any, labels: Any = None, update: bool = True) -> Results:
        if mode == "train" and (self._optimizer is None or self._loss is None):
            raise AssertionError("Model: training needs prepare(optimizer, loss) first")
        self.mode, inputs = "test" if mode == "predict" else mode, listed(inputs)
        if not self._seen and all(getattr(x, "ndim", 0) for x in inputs):
            self._seen = [paddle.static.InputSpec([None, *x.shape[1:]], x.dtype) for x in inputs]
        # Setting the mode walks the whole network, so a loop does it only if something undid it.
        if self.network.training != (mode == "train"):
            self._set_mode(mode)
        return self._steps.run(mode, inputs, listed(labels), update)

    def _set_mode(self, mode: str) -> None:
        (self.network.train if mode == "train" else self.network.eval)()

    def _reported(self, results: Results) -> Any:
        losses, pairs = on_host(results.losses), zip(self._metrics, results.measures, strict=True)
        values = [metric.update(*on_host(arguments)) for metric, arguments in pairs]
        return (losses, values) if losses and values else losses or values

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """Train on a batch; without `update` its gradients only add up.

        Returns the losses, or with metrics a pair of those and each metric's value for the batch.
        """
        self._set_mode("train")
        return self._reported(self._run("train", inputs, labels, update))

    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """A batch's losses, its metrics, or a pair of both."""
        self._set_mode("eval")
        return self._reported(self._run("eval", inputs, labels))

    def predict_batch(self, inputs: Any) -> list[Any]:
        """The network's outputs, as arrays."""
        self._set_mode("predict")
        return on_host(self._run("predict", inputs).outputs)

    # Loops

    def _input_count(self, mode: str, fields: int) -> int:
        """How many of a batch's fields go to the network."""
        if self._inputs:
            return len(self._inputs)
        labels = len(self._labels) or int(bool(self._loss or self._metrics))
        named = _positional(self.network)
        needed = max(sum(p.default is p.empty for p in named), 1)
        if mode == "predict":
            return self._count or len(named) or fields
        return max(needed, min(len(named) or fields, fields - labels))

    def _batch(self, mode: str, inputs: list[Any], labels: list[Any], update: bool) -> Results:
        method = getattr(self, f"{mode}_batch")
        if mode == "predict":
            return Results(method(inputs), [], [])
        if getattr(method, "__func__", None) is vars(Model)[f"{mode}_batch"]:
            return self._run(mode, inputs, labels, update)
        # A subclass's own step has updated the metrics, as `train_batch` does.
        returned = method(inputs, labels, update) if mode == "train" else method(inputs, labels)
        losses = returned[0] if self._metrics else returned
        return Results([], listed(losses) if self._loss else [], [])

    def _pass(
        self,
        mode: str,
        loader: Any,
        callbacks: CallbackList,
        most: int | None = None,
        accumulate: int = 1,
    ) -> tuple[dict[str, Any], list[Any]]:
        """Go through some batches, and return the last logs and each batch's outputs."""
        batches, shares = itertools.islice(loader, most), Shares(loader if mode == "eval" else None)
        logs: dict[str, Any] = {}
        outputs, metrics = [], [] if mode == "predict" else self._metrics
        tally, watched = Tally(metrics), callbacks.watches_batches(mode)
        self._set_mode(mode)
        self._reset_metrics()
        marked = _with_last(batches) if accumulate > 1 else zip(batches, itertools.repeat(True))
        for step, (batch, last) in enumerate(marked):
            fields = flatten(batch)
            if not step:
                count = self._count = self._input_count(mode, len(fields))
            callbacks.call(f"on_{mode}_batch_begin", step, logs)
            update = last or (step + 1) % accumulate == 0
            results = self._batch(mode, fields[:count], fields[count:], update)
            first = fields[0]
            sized = isinstance(first, Sized) and getattr(first, "ndim", None) != 0
            size = len(first) if sized else 1
            outputs.append(results.outputs)
            for part in shares.joined(results, size):
                tally.add(part)
            if watched or callbacks.reads_batch(mode, step):
                logs.update(tally.values())
            logs.update(step=step, batch_size=size)
            callbacks.call(f"on_{mode}_batch_end", step, logs)
            if mode == "train" and self.stop_training:
                break
        logs.update(tally.values())
        self._reset_metrics()
        return logs, outputs

    def _reset_metrics(self) -> None:
        for metric in self._metrics:
            metric.reset()

    def _metrics_name(self) -> list[str]:
        names = [name for metric in self._metrics for name in listed(metric.name())]
        return ["loss", *names] if self._loss else names

    def _evaluated(
        self, loader: Any, callbacks: CallbackList, most: int | None = None, fits: bool = False
    ) -> Any:
        steps = _length(loader, most)
        callbacks.call("on_eval_begin", {"steps": steps, "metrics": self._metrics_name()})
        logs, _ = self._pass("eval", loader, callbacks, most)
        logs = of_first_rank(logs) if fits else logs
        callbacks.call("on_eval_end", logs)
        return logs

    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: Any = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Any = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Train on a dataset or a loader, for `epochs` or else for `num_iters` batches in all.

        `batch_size` may be a pair, for training and evaluation. Values are read back only when
        they are printed, or for each batch if a callback of the user's sees batches.
        """
        if train_data is None:
            raise AssertionError("fit: train_data must be given")
        if num_iters is not None and num_iters < 1:
            raise AssertionError(f"fit: num_iters must be at least 1, but got {num_iters}")
        sizes = listed(batch_size)
        loader = _loader(train_data, sizes[0], num_workers, True, shuffle, drop_last)
        tests = _loader(eval_data, sizes[-1], num_workers)
        steps, left = _length(loader, num_iters), num_iters
        if num_iters and steps:
            epochs = -(-num_iters // steps)
        schedule = (epochs, steps, log_freq, verbose, save_freq, save_dir)
        calls = config_callbacks(callbacks, self, None, *schedule, self._metrics_name())
        self.stop_training, logs = False, None
        calls.call("on_train_begin", None)
        for epoch in range(epochs):
            calls.call("on_epoch_begin", epoch, None)
            logs, done = self._pass("train", loader, calls, left, accumulate_grad_batches)
            calls.call("on_epoch_end", epoch, logs)
            if tests is not None and epoch % eval_freq == 0:
                logs = self._evaluated(tests, calls, fits=True)
            left = None if left is None else left - len(done)
            if self.stop_training or left == 0:
                break
        calls.call("on_train_end", logs)

    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Any = None,
        num_iters: int | None = None,
    ) -> dict[str, Any]:
        """Each metric over a dataset or a loader, and as in Paddle the last batch's losses."""
        names = self._metrics_name()
        calls = config_callbacks(callbacks, self, log_freq=log_freq, verbose=verbose, metrics=names)
        logs = self._evaluated(_loader(eval_data, batch_size, num_workers), calls, num_iters)
        return {name: logs[name] for name in names if name in logs}

    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Any = None,
    ) -> list[Any]:
        """For each output, an array for each batch, or with `stack_outputs` one for all."""
        loader = _loader(test_data, batch_size, num_workers)
        calls = config_callbacks(callbacks, self, verbose=verbose, mode="test")
        calls.call("on_predict_begin", {"steps": _length(loader)})
        logs, outputs = self._pass("predict", loader, calls)
        calls.call("on_predict_end", logs)
        by_output = list(zip(*outputs, strict=True))
        return [np.vstack(parts) for parts in by_output] if stack_outputs else by_output

    # Files

    def save(self, path: str | os.PathLike[str], training: bool = True) -> None:
        """Write `path.pdparams` and `path.pdopt`, or without `training` a model for inference."""
        path = os.fspath(path)
        if not os.path.basename(path):
            raise AssertionError(f"save: '{path}' must end in the start of a file's name")
        if not is_first_process():
            return
        self._steps.start()
        if not training:
            self._export(path)
            return
        with replacing_together() as opened:
            for suffix, owner in self._stateful().items():
                if (state := self._steps.state_of(owner)) or owner is self.network:
                    with opened(path + suffix) as file:
                        paddle.save(state, file)

    def _export(self, path: str) -> None:
        if not self._inputs and not self._seen:
            raise RuntimeError(
                "save: for inference, give the Model its inputs or run a batch first"
            )
        self._set_mode("predict")
        self._steps.export(path, self._inputs or self._seen)

    def _stateful(self) -> dict[str, Any]:
        owners = {
            ".pdparams": self.network,
            ".pdopt": self._optimizer,
            ".pdscaler": self._steps.scaler,
        }
        return {suffix: owner for suffix, owner in owners.items() if owner is not None}

    def load(
        self,
        path: str | os.PathLike[str],
        skip_mismatch: bool = False,
        reset_optimizer: bool = False,
    ) -> None:
        """Read what `save` wrote. `skip_mismatch` passes over absent or misshapen parameters."""
        stem, suffix = os.path.splitext(path)
        path = stem if suffix in (".pdparams", ".pdopt", ".pdmodel") else os.fspath(path)
        if not os.path.isfile(path + ".pdparams"):
            raise AssertionError(f"load: there is no '{path}.pdparams'")
        self._steps.start()
        stored, chosen = paddle.load(path + ".pdparams", return_numpy=True), {}
        for key, own in self.network.state_dict().items():
            if key in stored and np.shape(stored[key]) == tuple(own.shape):
                chosen[key] = stored[key]
                continue
            found = f"the shape {list(np.shape(stored[key]))}" if key in stored else "nothing"
            problem = f"'{path}.pdparams' has {found} for {key}, of shape {list(own.shape)}"
            if not skip_mismatch:
                raise ValueError(f"load: {problem}")
            warnings.warn(f"load: skipped, since {problem}", stacklevel=2)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skip loading")  # which was said above
            self.network.set_state_dict(chosen)
        if reset_optimizer:
            return
        if self._optimizer is not None and os.path.isfile(path + ".pdopt"):
            self._steps.restore_optimizer(paddle.load(path + ".pdopt", return_numpy=True))
        if self._steps.scaler is not None and os.path.isfile(path + ".pdscaler"):
            self._steps.scaler.load_state_dict(paddle.load(path + ".pdscaler"))
