"""Predictors. Each interprets its model once for each size of input, and then replays that."""

from __future__ import annotations

import contextlib
import copy
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from sampan import version
from sampan.device.place import device_of
from sampan.engine import settings
from sampan.engine.eager import tensor
from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.capture import Capture
from sampan.engine.eager.inplace import moved
from sampan.engine.eager.ordering import unchecked
from sampan.engine.eager.recorder import settle, this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tape import GradMode
from sampan.engine.ops.elementwise import assign
from sampan.engine.runtime import devices, threads
from sampan.engine.runtime.buffers import release_pool
from sampan.engine.runtime.devices import Device
from sampan.formats.building import build_program, weight_tensors
from sampan.formats.folding import fold
from sampan.inference.config import Config
from sampan.inference.handles import Tensor
from sampan.static.builder import dynamic_mode
from sampan.static.interpreter import Routine
from sampan.static.scope import Scope

SIZES_KEPT = 32  # of inputs, for each predictor

Tensors = list[tensor.Tensor]


@contextlib.contextmanager
def _serving(device: Device) -> Iterator[None]:
    outside, devices.current = devices.current, device
    try:
        with dynamic_mode(), GradMode(False), Precision(), unchecked():
            yield
    finally:
        devices.current = outside


class _Replay:
    """A model's work for one size of input. Between runs it holds no data."""

    def __init__(self, routine: Routine, inputs: Tensors, device: Device) -> None:
        self.inlets = [Storage(x._type) for x in inputs]
        for inlet in self.inlets:
            inlet.place(device)
        capture = Capture(device, serves=True)
        try:
            results = routine(*(tensor.on_storage(x, x.type) for x in self.inlets))
            self.outlets = [assign(x)._storage for x in results]
            del results  # or they would be computed as well as their copies
            self.recording = capture.end()
        except BaseException:
            capture.cancel()
            raise

    def __call__(self, inputs: Tensors) -> Tensors:
        whole = [x if x._view is None else assign(x) for x in inputs]
        for x, inlet in zip(whole, self.inlets, strict=True):
            if x._storage.device.is_remote:
                settle(x._storage)
            else:
                tensor.host_array(x)
            inlet.borrow(x._storage)
        try:
            self.recording.replay()
            results = [Storage(outlet.type) for outlet in self.outlets]
            for outlet, result in zip(self.outlets, results, strict=True):
                result.borrow(outlet)
        finally:
            for storage in self.inlets + self.outlets:
                storage.hold(None, None, None)
        return [tensor.on_storage(result, result.type) for result in results]


def _limit_threads(count: int) -> None:
    if not threads.limit_threads(count):
        warnings.warn(
            f"the process has started its {threads.thread_count()} threads already, and cannot "
            f"go down to {count}; make the predictor first, or set OMP_NUM_THREADS",
            stacklevel=4,
        )


class Predictor:
    """Runs one model. Use it from one thread at a time, and a `clone` for each other thread."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise TypeError(f"a predictor needs a Config, but got {type(config).__name__}")
        model, self._device = config._read(), device_of(config._place)
        if config._threads is not None:
            _limit_threads(config._threads)
        self._declared = (
            {x.name: x.type for x in model.body.arguments},
            {name: x.type for name, x in zip(model.output_names, model.body.results, strict=True)},
        )
        self._output_names = model.output_names
        with _serving(self._device):
            if config.ir_optim():
                fold(model)
            program, feeds, fetches = build_program(model, weight_tensors(model))
            self._routine = Routine(program.global_block(), feeds, fetches)
            self._routine.arrange_weights(Scope())
            this_thread.trace.flush()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._inputs, self._outputs = (
            {name: Tensor(name, type_) for name, type_ in side.items()} for side in self._declared
        )
        self._replays: dict[tuple[Any, ...], _Replay] = {}  # the most recent last

    def get_input_names(self) -> list[str]:
        """The names of the inputs, in order."""
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        """The names of the outputs, in order."""
        return list(self._output_names)

    def get_input_handle(self, name: str) -> Tensor:
        """The handle through which an input is set."""
        return _handle("input", self._inputs, name)

    def get_output_handle(self, name: str) -> Tensor:
        """The handle through which an output of the latest run is read."""
        return _handle("output", self._outputs, name)

    def run(self, inputs: Sequence[tensor.Tensor] | None = None) -> Tensors | None:
        """Run on what the input handles hold; or on a list of tensors, and return the outputs."""
        handles = list(self._inputs.values())
        if inputs is not None:
            if len(inputs) != len(handles):
                raise ValueError(f"run: the model has {len(handles)} inputs, not {len(inputs)}")
            for handle, x in zip(handles, inputs, strict=True):
                handle.share_external_data(x)
        given = [handle._value for handle in handles if handle._value is not None]
        if unset := [handle._name for handle in handles if handle._value is None]:
            raise ValueError(f"run: the input '{unset[0]}' has no data; use its copy_from_cpu")
        with _serving(self._device):
            results = self._results([moved(x, self._device) for x in given])
        for name, result in zip(self._output_names, results, strict=True):
            self._outputs[name]._hold(result)
        return None if inputs is None else results

    def _results(self, inputs: Tensors) -> Tensors:
        trace = this_thread.trace
        if not self._routine.replayable or settings.exec_mode == "reference" or trace.capture:
            results = list(map(assign, self._routine(*inputs)))
            trace.serve()
            return results
        key = tuple([x._type.shape for x in inputs])
        replay = self._replays.pop(key, None)
        if replay is None:
            release_pool()  # or else it would fill up with the inputs and outputs of past sizes
            replay = _Replay(self._routine, inputs, self._device)
        self._replays[key] = replay
        if len(self._replays) > SIZES_KEPT:
            del self._replays[next(iter(self._replays))]
        return replay(inputs)

    def clone(self, stream: Any = None) -> Predictor:
        """Another predictor on the same weights, with handles of its own."""
        if stream is not None:
            raise NotImplementedError("clone: stream is not supported")
        twin = copy.copy(self)
        twin._start_afresh()
        return twin

    def try_shrink_memory(self) -> int:
        """Give back the freed buffers that are kept for reuse. The thread's arena stays."""
        release_pool()
        return 0

    def clear_intermediate_tensor(self) -> None:
        """Nothing: a predictor keeps none between runs."""

    def register_output_hook(self, hook: Any) -> None:
        """Refused: fused operators have no separate inputs and outputs to show."""
        raise NotImplementedError("a predictor's input and output hooks are not supported")

    register_input_hook = register_output_hook


def _handle(side: str, handles: dict[str, Tensor], name: str) -> Tensor:
    if name not in handles:
        raise ValueError(f"the model has no {side} {name!r}, but {list(handles)}")
    return handles[name]


def create_predictor(config: Config) -> Predictor:
    """Load the model of a configuration."""
    return Predictor(config)


class PredictorPool:
    """Predictors that share one model's weights, for as many threads."""

    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise ValueError(f"a pool needs at least one predictor, but its size is {size}")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        """One of them."""
        if not 0 <= index < len(self._predictors):
            raise ValueError(f"the pool has {len(self._predictors)} predictors, so none is {index}")
        return self._predictors[index]


def get_version() -> str:
    """The release of Paddle that Sampan follows."""
    return f"version: {version.full_version}\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    """Zeros: there is no TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version
