"""Saving and loading static programs: their state for training, and whole models for inference."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import sampan
from sampan.engine.eager.tensor import Tensor
from sampan.engine.runtime.buffers import Array
from sampan.formats import files
from sampan.formats.building import build_program
from sampan.formats.exporting import export_program
from sampan.formats.files import PathLike
from sampan.formats.json_writer import write_json
from sampan.formats.model import Model, Value
from sampan.framework._atomic import replacing, replacing_together
from sampan.framework._tensor_file import fits
from sampan.lazy import lazy_names
from sampan.static.builder import dynamic_mode, symbol_in
from sampan.static.executor import Executor
from sampan.static.program import Program
from sampan.static.schedule import needed
from sampan.static.scope import global_scope
from sampan.static.variable import Variable, plain, symbol_of

Variables = Tensor | Sequence[Tensor]

_SAVING = ("program", "clip_extra", "legacy_format", "skip_prune_program")


def check_options(caller: str, given: Mapping[str, Any], known: Sequence[str]) -> None:
    """Refuse keyword arguments that a function does not have."""
    if unknown := sorted(given.keys() - set(known)):
        raise ValueError(f"{caller}: there is no option {unknown[0]!r}, only {', '.join(known)}")


def _variables(what: str, given: Any) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not all(symbol_of(x) is not None for x in listed):
        raise ValueError(f"{what} must be a variable or a list of them, but is {given!r:.200}")
    return listed


def exported(caller: str, feeds: Any, fetches: Any, options: Any, with_values: bool) -> Model:
    """The model that infers `fetches` from `feeds`."""
    check_options(caller, options, _SAVING)
    if options.get("skip_prune_program"):
        raise NotImplementedError(f"{caller}: skip_prune_program is not supported")
    feeds, fetches = _variables("feed_vars", feeds), _variables("fetch_vars", fetches)
    program = Executor._unwrapped(options.get("program")).clone(for_test=True)
    block = program.global_block()  # without what only updates state, such as a metric's counts
    block.ops, read = needed(block.ops, [symbol_in(block, x) for x in fetches])
    # Old scripts mark what they fetch as persistable. Such a result is no weight.
    results = {s for op in block.ops for s in op.outputs if s.persistable} - set(read)
    try:
        for symbol in results:
            symbol.change(persistable=False)
        return export_program(program, feeds, fetches, with_values)
    finally:
        for symbol in results:
            symbol.change(persistable=True)


def _check_executor(executor: Any) -> None:
    if not isinstance(executor, Executor):
        raise ValueError(f"expected an Executor, but got {type(executor).__name__}")


def _set_in_scope(arrays: Mapping[str, Any], executor: Executor | None) -> None:
    for name, array in arrays.items():
        global_scope().handle(name).set(array, executor and executor.place)


def save_inference_model(
    path_prefix: PathLike,
    feed_vars: Variables,
    fetch_vars: Variables,
    executor: Executor,
    **kwargs: Any,
) -> None:
    """Write what infers `fetch_vars` from `feed_vars` to `.json`, and its weights to `.pdiparams`.

    The variables are those of `program=`, by default the main one.
    """
    _check_executor(executor)
    prefix = files.checked_prefix(path_prefix)
    files.write_model(exported("save_inference_model", feed_vars, fetch_vars, kwargs, True), prefix)


def load_inference_model(
    path_prefix: PathLike | None, executor: Executor, **kwargs: Any
) -> list[Any]:
    """A saved model as [program, the names to feed, the variables to fetch].

    Its weights go to the global scope. `model_filename` and `params_filename` name files in a
    folder; without a path they are the files' contents.
    """
    check_options("load_inference_model", kwargs, ("model_filename", "params_filename"))
    _check_executor(executor)
    program_file, weights_file = kwargs.get("model_filename"), kwargs.get("params_filename")
    if path_prefix is not None:
        model = files.read_model(files.locate(path_prefix, program_file, weights_file))
    elif isinstance(program_file, bytes) and isinstance(weights_file or b"", bytes):
        model = files.fill_weights(files.parse_supported(program_file), weights_file or b"")
    else:
        raise ValueError("without a path, model_filename and params_filename must be bytes")
    program, feeds, fetches = build_program(model)
    _set_in_scope(files.arrays_of(model), executor)
    return [program, [x.name for x in feeds], fetches]


def serialize_program(feed_vars: Variables, fetch_vars: Variables, **kwargs: Any) -> bytes:
    """The contents of the program's file that `save_inference_model` would write."""
    return write_json(exported("serialize_program", feed_vars, fetch_vars, kwargs, False))


def serialize_persistables(
    feed_vars: Variables, fetch_vars: Variables, executor: Executor, **kwargs: Any
) -> bytes:
    """The contents of the weights' file that `save_inference_model` would write."""
    model = exported("serialize_persistables", feed_vars, fetch_vars, kwargs, True)
    return files.joined_arrays(files.arrays_of(model))


def deserialize_program(data: bytes) -> Program:
    """A program from its file's contents. Its outputs can be fetched by their names in the file."""
    return build_program(files.parse_supported(data))[0]


def deserialize_persistables(program: Program, data: bytes, executor: Executor) -> Program:
    """Put the weights of a program that `deserialize_program` gave into the global scope."""
    if not isinstance(program, Program):
        raise TypeError(f"expected a Program, but got {type(program).__name__}")
    values = [Value(plain(x._type), x.name) for x in _kept(program)]
    _set_in_scope(files.read_arrays(io.BytesIO(data), values, "the weights in memory"), executor)
    return program


def normalize_program(
    program: Program, feed_vars: Variables, fetch_vars: Variables, **kwargs: Any
) -> Program:
    """A clone for inference, with only the operators that `fetch_vars` need."""
    if not isinstance(program, Program):
        raise TypeError(f"normalize_program: expected a Program, but got {type(program).__name__}")
    check_options("normalize_program", kwargs, ["skip_prune_program"])
    ends = _variables("feed_vars", feed_vars), _variables("fetch_vars", fetch_vars)
    twin = program.clone(for_test=True)
    return twin if kwargs.get("skip_prune_program") else twin._prune_with_input(*ends)


def save_to_file(path: PathLike, content: bytes) -> None:
    """Write bytes to a file, which is replaced only when all are written."""
    if not isinstance(content, bytes):
        raise ValueError(f"save_to_file: the content must be bytes, not {type(content).__name__}")
    with replacing(path) as file:
        file.write(content)


def load_from_file(path: PathLike) -> bytes:
    """The bytes of a file."""
    return Path(path).read_bytes()


def _kept(program: Program) -> list[Variable]:
    return [x for x in Executor._unwrapped(program).list_vars() if x.persistable and not x.is_data]


def save(program: Program, model_path: PathLike, protocol: int = 4, **configs: Any) -> None:
    """Write a program's parameters to `.pdparams`, and its other state to `.pdopt`."""
    check_options("save", configs, ["pickle_protocol"])
    prefix, program = files.checked_prefix(model_path), Executor._unwrapped(program)
    states = {
        suffix: {name: np.array(x) for name, x in program.state_dict(mode).items()}
        for mode, suffix in (("param", "pdparams"), ("opt", "pdopt"))
    }
    with replacing_together() as opened:
        for suffix, state in states.items():
            with opened(f"{prefix}.{suffix}") as file:
                sampan.save(state, file, configs.get("pickle_protocol", protocol))


def load_program_state(
    model_path: PathLike, var_list: Sequence[Tensor] | None = None
) -> dict[str, Array]:
    """The arrays that `save` wrote, by name. Also reads a folder with a file for each, or one
    file of all those in `var_list`."""
    path = Path(model_path)
    stem = (
        path.with_suffix("")
        if path.suffix in (".pdparams", ".pdopt", ".pdmodel", ".json")
        else path
    )
    if os.path.exists(f"{stem}.pdparams"):
        saved = [name for end in ("pdparams", "pdopt") if os.path.exists(name := f"{stem}.{end}")]
        with dynamic_mode():
            states = [sampan.load(name, return_numpy=True) for name in saved]
        return {name: array for state in states for name, array in state.items()}
    if not path.exists():
        raise FileNotFoundError(f"there is no '{stem}.pdparams', and no '{path}'")
    values = [Value(plain(x._type), x.name) for x in var_list or ()]
    if path.is_dir():
        return files.read_folder(path, values) if var_list else files.read_any_tensors(path)
    if not var_list:
        raise ValueError(f"'{path}' does not name its tensors, so var_list must")
    with open(path, "rb") as file:
        return files.read_arrays(file, values, path)


def _set_state(variables: Sequence[Any], state: Mapping[str, Any], executor: Any = None) -> None:
    """Set all of some variables, or none."""
    arrays = {}
    for x in variables:
        if x.name not in state or not fits(np.shape(state[x.name]), tuple(x.shape)):
            raise ValueError(f"the state has no '{x.name}' of shape {list(x.shape)}")
        array = np.asarray(state[x.name])
        arrays[x.name] = array if array.dtype == np.uint16 else array.astype(x.dtype.numpy)
    _set_in_scope(arrays, executor)


def load(
    program: Program,
    model_path: PathLike,
    executor: Executor | None = None,
    var_list: Sequence[Tensor] | None = None,
) -> None:
    """Put what `load_program_state` reads into the global scope: all, or only `var_list`."""
    wanted = list(var_list or _kept(program))
    _set_state(wanted, load_program_state(model_path, wanted), executor)


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Put arrays into the global scope by name. Those that the program lacks give a warning."""
    kept = {x.name: x for x in _kept(program)}
    _set_state([x for name, x in kept.items() if name in state_dict], state_dict)
    if unused := sorted(state_dict.keys() - kept.keys() - {"StructuredToParameterName@@"}):
        warnings.warn(f"set_program_state: the program keeps none of {unused}", stacklevel=2)


__getattr__, __dir__ = lazy_names(
    __name__,
    dict.fromkeys(
        ["is_parameter", "is_persistable", "load_vars", "save_vars"], "sampan.legacy.fluid.io"
    ),
)
