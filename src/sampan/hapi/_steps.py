"""One batch's work for a `Model`, in dynamic mode or as a static program. Nothing is read back."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import sampan as paddle
from sampan.distributed import environment
from sampan.engine.eager.tensor import Tensor

_CASTING = ("custom_white_list", "custom_black_list", "dtype", "use_promote")
_SCALING = (
    "init_loss_scaling", "incr_ratio", "decr_ratio", "incr_every_n_steps",
    "decr_every_n_nan_or_inf", "use_dynamic_loss_scaling",
)  # fmt: skip
_NO_EFFECT = ("use_fp16_guard", "use_pure_fp16")


def listed(x: Any) -> list[Any]:
    """A list, from nothing, one thing or several."""
    return [] if x is None else list(x) if isinstance(x, list | tuple) else [x]


def _has_company() -> bool:
    return environment.world_size() > 1


class Results(NamedTuple):
    """What is wanted of a batch."""

    outputs: list[Any]  # only when predicting
    losses: list[Any]
    measures: list[list[Any]]  # for each metric, the arguments of its `update`


class Steps:
    """A network with what `prepare` gave it."""

    def __init__(self, model: Any, amp_configs: Any = None) -> None:
        self.model = model
        configs = {"level": amp_configs} if isinstance(amp_configs, str) else amp_configs
        if configs is not None and not isinstance(configs, dict):
            raise TypeError(f"prepare: amp_configs must be a level or a dict, not {configs!r}")
        self.level = "O0" if configs is None else configs.get("level", "O1")
        configs = configs or {}
        if self.level not in ("O0", "O1", "O2"):
            raise ValueError(f"prepare: the level must be 'O0', 'O1' or 'O2', not {self.level!r}")
        if unknown := configs.keys() - {"level", *_CASTING, *_SCALING, *_NO_EFFECT}:
            raise ValueError(f"prepare: amp_configs has the unknown keys {sorted(unknown)}")
        self.casting = {key: configs[key] for key in _CASTING if key in configs}
        self.scaling = {key: configs[key] for key in _SCALING if key in configs}
        self.scaler: Any = None

    def _computed(self, mode: str, outputs: Any, labels: Sequence[Tensor]) -> Results:
        model, outputs = self.model, listed(outputs)
        if mode == "predict":
            return Results(outputs, [], [])
        losses = listed(model._loss(*outputs, *labels)) if model._loss else []
        with paddle.no_grad():
            measures = [listed(metric.compute(*outputs, *labels)) for metric in model._metrics]
        return Results([], losses, measures)

    @staticmethod
    def _total(losses: list[Tensor]) -> Tensor:
        return sum(losses[1:], losses[0])

    def start(self) -> None:
        """Make sure that the parameters have values."""

    def state_of(self, owner: Any) -> dict[str, Any]:
        """The `state_dict` of the network, optimizer or scaler, ready to be saved."""
        return owner.state_dict()

    def restore_optimizer(self, state: dict[str, Any]) -> None:
        """Copy a saved state into the optimizer."""
        self.model._optimizer.set_state_dict(state)

    def export(self, path: str, specs: list[Any]) -> None:
        """Save the network for inference."""
        paddle.jit.save(self.model.network, path, input_spec=specs)

    def run(self, mode: str, inputs: list[Any], labels: list[Any], update: bool = True) -> Results:
        """Do one batch of 'train', 'eval' or 'predict'."""
        raise NotImplementedError


class DynamicSteps(Steps):
    """Runs the network's Python for each batch."""

    def __init__(self, model: Any, amp_configs: Any = None) -> None:
        super().__init__(model, amp_configs)
        dtype = self.casting.get("dtype", "float16")
        if self.level != "O0":
            self.scaler = paddle.amp.GradScaler(enable=dtype == "float16", **self.scaling)
        if self.level == "O2":
            paddle.amp.decorate(model.network, model._optimizer, "O2", dtype)
        if _has_company() and model._replica is None:
            is_wrapped = isinstance(model.network, paddle.DataParallel)
            model._replica = model.network if is_wrapped else paddle.DataParallel(model.network)
        self.forward = model.network if model._replica is None else model._replica

    def _casts(self) -> Any:
        if self.level == "O0":
            return contextlib.nullcontext()
        return paddle.amp.auto_cast(level=self.level, **self.casting)

    def run(self, mode: str, inputs: list[Any], labels: list[Any], update: bool = True) -> Results:
        inputs, labels = (
            [x if isinstance(x, Tensor | str) else paddle.to_tensor(x) for x in given]
            for given in (inputs, labels)
        )
        with paddle.set_grad_enabled(mode == "train"), self._casts():
            outputs = (self.forward if mode == "train" else self.model.network)(*inputs)
            # The metrics are recorded now, so that they are part of the step's plan.
            results = self._computed(mode, outputs, labels)
        if mode != "train":
            return results
        total, optimizer = self._total(results.losses), self.model._optimizer
        (self.scaler.scale(total) if self.scaler else total).backward()
        if update:
            if self.scaler:
                self.scaler.step(optimizer)
                self.scaler.update()
            else:
                optimizer.step()
            optimizer.clear_grad()
        return results


class StaticSteps(Steps):
    """Builds a program for each mode when it is first needed."""

    def __init__(self, model: Any, amp_configs: Any = None) -> None:
        super().__init__(model, amp_configs)
        self.executor = paddle.static.Executor()
        self.programs: dict[str, tuple[Any, list[str], Results]] = {}

    def start(self) -> None:
        scope = paddle.static.global_scope()
        if any(scope.find_var(p.name) is None for p in self.model.network.parameters()):
            self.executor.run(self.model._startup_program)

    def _minimize(self, loss: Tensor) -> None:
        optimizer, amp = self.model._optimizer, paddle.static.amp
        if self.level != "O0":
            options = dict(self.casting)
            lists = amp.AutoMixedPrecisionLists(*(options.pop(key, None) for key in _CASTING[:2]))
            optimizer = amp.decorate(optimizer, lists, self.level, **options, **self.scaling)
        if _has_company():
            from sampan.distributed import fleet
            from sampan.distributed.fleet.optimizer import DistributedOptimizer

            if not isinstance(self.model._optimizer, DistributedOptimizer):
                optimizer = fleet.distributed_optimizer(optimizer)
        optimizer.minimize(loss)

    def state_of(self, owner: Any) -> dict[str, Any]:
        state = owner.state_dict().items()
        return {key: np.array(x.get_value()) if isinstance(x, Tensor) else x for key, x in state}

    def restore_optimizer(self, state: dict[str, Any]) -> None:
        self._program("train")  # which is what gives the optimizer its variables
        optimizer = self.model._optimizer
        own = {key: x for key, x in optimizer.state_dict().items() if isinstance(x, Tensor)}
        stored = {key: x for key, x in state.items() if not isinstance(x, dict)}
        values = [stored[key] for key in own] if own.keys() == stored.keys() else [*stored.values()]
        if [list(x.shape) for x in values] != [list(x.shape) for x in own.values()]:
            raise ValueError("load: the optimizer's saved state does not fit; try reset_optimizer")
        for variable, value in zip(own.values(), values, strict=True):
            variable.set_value(value)
        if "LR_Scheduler" in state:
            optimizer._learning_rate.set_state_dict(state["LR_Scheduler"])

    def export(self, path: str, specs: list[Any]) -> None:
        program, names, results = self._program("predict")
        fed = [program.global_block().var(name) for name in names]
        paddle.static.save_inference_model(
            path, fed, results.outputs, self.executor, program=program
        )

    def _program(self, mode: str) -> tuple[Any, list[str], Results]:
        if mode not in self.programs:
            self.model._set_mode(mode)
            self.programs[mode] = self._built(mode)
        return self.programs[mode]

    def _built(self, mode: str) -> tuple[Any, list[str], Results]:
        model, static = self.model, paddle.static
        specs = [*model._inputs, *([] if mode == "predict" else model._labels)]
        names = [spec.name or f"_feed_{n}" for n, spec in enumerate(specs)]
        program, startup = model._main_program.clone(), static.Program()
        with static.program_guard(program, startup):
            fed = [static.data(n, s.shape, s.dtype) for n, s in zip(names, specs, strict=True)]
            count = len(model._inputs)
            results = self._computed(mode, model.network(*fed[:count]), fed[count:])
            if mode == "train":
                self._minimize(self._total(results.losses))
        self.start()
        if mode == "train" and _has_company():  # before `startup` makes master weights of them
            from sampan.distributed.programs import spread_in_scope

            spread_in_scope("Model", program)
        self.executor.run(startup)
        return program, names, results

    def run(self, mode: str, inputs: list[Any], labels: list[Any], update: bool = True) -> Results:
        if not update:
            raise NotImplementedError("Model: gradients cannot be accumulated in static mode")
        program, names, wanted = self._program(mode)
        if len(names) != len(inputs) + len(labels):
            raise ValueError(f"Model: a batch of {len(inputs + labels)} fields cannot feed {names}")
        feed = dict(zip(names, inputs + labels, strict=True))
        values = self.executor.run(program, feed, paddle.utils.flatten(wanted))
        return paddle.utils.pack_sequence_as(wanted, values)
