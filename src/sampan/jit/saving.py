"""`jit.save`: tracing a layer or a function into one program for all sizes of its inputs."""

from __future__ import annotations

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import TensorType
from sampan.formats import files
from sampan.formats.exporting import export_program
from sampan.formats.files import PathLike
from sampan.formats.model import Model
from sampan.jit.all_sizes import ProgramForAllSizes
from sampan.jit.cache import traced_for_export
from sampan.jit.extent import Extent
from sampan.jit.static_function import StaticFunction
from sampan.jit.translated_layer import TranslatedLayer
from sampan.nn.layer.layers import Layer
from sampan.static import builder, nests
from sampan.static.input_spec import InputSpec
from sampan.static.io import check_options
from sampan.tensor.postponing import Sequential
from sampan.utils.layers_utils import flatten

_OPTIONS = """output_spec with_hook combine_params clip_extra skip_forward input_names_after_prune
    skip_prune_program separate_parameters""".split()  # noqa: SIM905
_REFUSED = ("combine_params", "skip_prune_program", "separate_parameters")


@contextlib.contextmanager
def _inferring(owner: Any) -> Iterator[None]:
    layers = owner.sublayers(include_self=True) if isinstance(owner, Layer) else []
    modes = [layer.training for layer in layers]
    try:
        if layers:
            owner.eval()
        with builder.dynamic_mode(), Precision(), GradMode(True):
            yield
    finally:
        for layer, training in zip(layers, modes, strict=True):
            layer.training = training


def _described(x: Any) -> Any:
    return InputSpec(x.shape, x.dtype) if isinstance(x, Tensor | TensorType) else x


def _arguments(function: Any, input_spec: Sequence[Any] | None) -> tuple[Any, dict[str, Any]]:
    """What to trace with: the specification given, or `to_static`'s, or its latest call."""
    if input_spec is None and isinstance(function, StaticFunction):
        if function._input_spec is None and function._latest_call is not None:
            return nests.mapped(_described, function._latest_call)
        input_spec = function._input_spec
    if input_spec is None and isinstance(getattr(function, "__self__", None), TranslatedLayer):
        input_spec = function.__self__._input_spec()
    if input_spec is None:
        try:
            inspect.signature(function).bind()
        except TypeError:
            raise ValueError(
                "jit.save needs to know the inputs: give input_spec to it or to to_static, or call "
                "the function that to_static made"
            ) from None
    return nests.mapped(_described, list(input_spec or ())), {}


def _traced(function: Callable[..., Any], args: Any, kwargs: Any) -> ProgramForAllSizes:
    def trace(**options: Any) -> ProgramForAllSizes:
        kind = functools.partial(ProgramForAllSizes, **options)
        return traced_for_export(function, args, kwargs, kind)

    settled: set[str] = set()  # the lines of conditions whose arms have failed to make a branch
    while True:
        try:
            return trace(branches=True, settled=settled)
        except Exception as error:
            line = getattr(error.__cause__ or error, "condition_line", None)
            if line is None or line in settled:
                break
            settled.add(line)
    # Perhaps Python needs the answer to a comparison of extents, as when it compares shapes.
    try:
        return trace()
    except Exception:
        specs = [x for x in nests.leaves_of((args, kwargs)) if isinstance(x, InputSpec)]
        batches = [x.shape[0] for x in specs if x.shape and x.shape[0] > 0]
        for extent in dict.fromkeys([224, 16, 2, *batches]):
            with contextlib.suppress(Exception):
                return trace(likely=extent)
        raise


def _chosen(outputs: list[Any], output_spec: Any) -> list[Any]:
    """`output_spec` has the positions of the outputs to keep."""
    if output_spec is None:
        return outputs
    if not isinstance(output_spec, list | tuple) or not output_spec:
        raise TypeError(f"jit.save: output_spec must be a list, but is {output_spec!r}")
    if not all(type(x) is int and 0 <= x < len(outputs) for x in output_spec):
        raise ValueError(f"jit.save: output_spec must have positions below {len(outputs)}")
    return [outputs[position] for position in output_spec]


def _exported(function: Any, called: Any, input_spec: Any, options: dict[str, Any]) -> Model:
    program = _traced(called, *_arguments(function, input_spec))
    if assigned := program.surroundings.assignments:
        warnings.warn(
            f"jit.save: the model will not keep '{assigned[0].name}' from one run to the next",
            stacklevel=4,
        )
    if program.shapes.assumed:
        warnings.warn(
            f"jit.save: the model will refuse inputs unless {', '.join(program.shapes.assumed)}",
            stacklevel=4,
        )
    leaves = [x for part in flatten(program._results[0]) for x in nests.leaves_of(part)]
    if any(isinstance(x, Sequential) for x in leaves):
        raise NotImplementedError(
            "jit.save: a tensor array cannot be an output; stack or concat it"
        )
    outputs = [x for x in leaves if isinstance(x, Tensor) or type(x) is Extent]
    if not outputs:
        raise ValueError("jit.save: the function returns no tensor")
    kept = options.get("input_names_after_prune")
    feeds = [x for x in program.feeds if kept is None or x.name in kept]
    return export_program(program.main_program, feeds, _chosen(outputs, options.get("output_spec")))


def _methods(layer: Layer) -> dict[str, Any]:
    """`forward`, and the layer's other methods that `to_static` made."""
    names = [
        n for n in dir(layer) if isinstance(inspect.getattr_static(layer, n, None), StaticFunction)
    ]
    return {name: getattr(layer, name) for name in dict.fromkeys(["forward", *names])}


def save(
    layer: Layer | Callable[..., Any],
    path: PathLike,
    input_spec: Sequence[Any] | None = None,
    **configs: Any,
) -> None:
    """Write a layer, as in `eval()`, or a function to `path`.json and `path`.pdiparams.

    `input_spec` has an `InputSpec` or an example for each argument. A layer's other `to_static`
    methods go to `path`.method.json. With `with_hook`, the layer's own hooks are traced too.
    """
    check_options("jit.save", configs, _OPTIONS)
    if refused := [name for name in _REFUSED if configs.get(name)]:
        raise NotImplementedError(f"jit.save: {refused[0]} is not supported")
    if not callable(layer):
        raise TypeError(f"jit.save: expected a layer or a function, not {type(layer).__name__}")
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(f"jit.save: input_spec must be a list or a tuple, but is {input_spec!r}")
    prefix = files.checked_prefix(path)
    if type(layer).__name__ == "DataParallel":
        layer = layer._layers  # type: ignore[union-attr]
    methods = _methods(layer) if isinstance(layer, Layer) else {"forward": layer}
    if configs.get("skip_forward"):
        del methods["forward"]
    models = {}
    with _inferring(getattr(inspect.unwrap(layer), "__self__", layer)):
        for name, function in methods.items():
            called = getattr(function, "dygraph_function", function)
            if name == "forward":
                hooked = configs.get("with_hook") and isinstance(layer, Layer)
                called = _with_hooks(layer, called) if hooked else called
                models[prefix] = _exported(function, called, input_spec, configs)
            else:
                models[f"{prefix}.{name}"] = _exported(function, called, None, {})
    for target, model in models.items():
        files.write_model(model, target)


def _with_hooks(layer: Any, forward: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return layer(*args, **kwargs)

    call.__signature__ = inspect.signature(forward)  # type: ignore[attr-defined]
    return call
