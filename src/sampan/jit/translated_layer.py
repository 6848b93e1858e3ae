"""`jit.load`: an exported model as a layer."""

from __future__ import annotations

import functools
import glob
from pathlib import Path
from typing import Any

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor, upload
from sampan.formats import files
from sampan.formats.building import build_program, splice
from sampan.formats.files import PathLike
from sampan.formats.model import Model, Value
from sampan.nn.layer.layers import Layer
from sampan.nn.parameter import Parameter
from sampan.static.builder import dynamic_mode
from sampan.static.input_spec import InputSpec
from sampan.static.interpreter import Routine
from sampan.static.io import check_options
from sampan.static.program import Program
from sampan.tensor.creation import to_tensor
from sampan.utils import unique_name


class _Method:
    """One exported function of a layer. Its program is built when it is first needed."""

    def __init__(self, model: Model, names: dict[Value, str]) -> None:
        self.model, self.names = model, names  # of the layer's parameters
        self.weights: dict[Value, Tensor] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> _Method:
        return _Method(self.model, self.names)

    def prepare(self, layer: Layer) -> None:
        weights = {value: getattr(layer, name) for value, name in self.names.items()}
        if not hasattr(self, "routine") or any(
            x is not self.weights[v] for v, x in weights.items()
        ):
            self.program, feeds, fetches = build_program(self.model, weights)
            self.routine, self.weights = (
                Routine(self.program.global_block(), feeds, fetches),
                weights,
            )

    def __call__(self, layer: Layer, *inputs: Any) -> Any:
        declared = self.model.body.arguments
        if len(inputs) != len(declared):
            names = [x.name for x in declared]
            raise ValueError(f"the model takes the inputs {names}, but got {len(inputs)}")
        tensors = [x if isinstance(x, Tensor) else to_tensor(x) for x in inputs]
        for x, value in zip(tensors, declared, strict=True):
            if x.ndim != value.type.ndim or x.dtype is not value.type.dtype:
                raise ValueError(f"the input '{value.name}' must be {value.type}, not {x._type}")
        self.prepare(layer)
        if this_thread.trace.builder is None:
            results = self.routine(*tensors)
        else:
            variables = splice(self.model, tensors, self.weights)
            results = [variables[x] for x in self.model.body.results]
        return results[0] if len(results) == 1 else results


class TranslatedLayer(Layer):
    """A layer that `jit.load` made. It can be trained, used in other layers and saved again.

    Dropout and batch norm stay as they were exported, whatever `train` and `eval` say.
    """

    def __init__(self, programs: dict[str, Model], persistable_vars: Any = None) -> None:
        super().__init__()
        if not isinstance(programs, dict) or not all(type(x) is Model for x in programs.values()):
            raise TypeError("a TranslatedLayer is made by paddle.jit.load")
        weights = {x.name: w for model in programs.values() for x, w in model.weights.items()}
        keys = {name: f"param_{position}" for position, name in enumerate(sorted(weights))}
        with dynamic_mode():
            for name, key in keys.items():
                values, trainable = upload(weights[name].array), weights[name].trainable  # type: ignore[arg-type]
                self.add_parameter(
                    key, Parameter(values, trainable, name=unique_name.generate(name))
                )
        self._methods = {}
        for name, model in programs.items():
            self._methods[name] = _Method(model, {x: keys[x.name] for x in model.weights})
            for weight in model.weights.values():
                weight.array = None
        self.training = False

    def _method(self, name: str) -> _Method:
        if name not in self._methods:
            raise ValueError(f"the model has no method {name!r}, but {list(self._methods)}")
        return self._methods[name]

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_methods", ()):
            return functools.partial(self._methods[name], self)
        return super().__getattr__(name)

    def forward(self, *inputs: Any) -> Any:
        """The model's one output, or a list of them."""
        return self._method("forward")(self, *inputs)

    def program(self, method_name: str = "forward") -> Program:
        """The program of one of its methods."""
        self._method(method_name).prepare(self)
        return self._methods[method_name].program

    def _input_spec(self, method_name: str = "forward") -> list[InputSpec]:
        inputs = self._method(method_name).model.body.arguments
        return [InputSpec(x.type.shape, x.type.dtype, x.name) for x in inputs]

    def _output_spec(self, method_name: str = "forward") -> list[InputSpec]:
        model = self._method(method_name).model
        pairs = zip(model.output_names, model.body.results, strict=True)
        return [InputSpec(x.type.shape, x.type.dtype, name) for name, x in pairs]


def _other_methods(prefix: Path, suffix: str) -> dict[str, files.Files]:
    found = {}
    for path in sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}.*{suffix}")):
        name, weights = (
            path.name[len(prefix.name) + 1 : -len(suffix)],
            path.with_suffix(".pdiparams"),
        )
        if name.isidentifier() and name != "forward" and files.is_program(path):
            found[name] = files.Files(path, weights)
    return found


def load(path: PathLike, **configs: Any) -> TranslatedLayer:
    """The layer for a model of either of Paddle's formats, by its prefix or its folder.

    `model_filename` and `params_filename` name its files in a folder.
    """
    check_options("jit.load", configs, ("model_filename", "params_filename"))
    found = _other_methods(Path(path), ".pdmodel") | _other_methods(Path(path), ".json")
    try:
        found["forward"] = files.locate(
            path, *map(configs.get, ("model_filename", "params_filename"))
        )
    except ValueError:
        if not found:
            raise
    return TranslatedLayer({name: files.read_model(where) for name, where in found.items()})
