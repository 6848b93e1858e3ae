"""Saving and loading the values of a static program, and reading data."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from sampan import static
from sampan.formats import files
from sampan.formats.json_writer import write_json
from sampan.framework._atomic import replacing_together
from sampan.framework._tensor_file import read_tensor, write_tensor
from sampan.legacy.fluid._names import old_names
from sampan.static.io import exported

Directory = str | os.PathLike[str]
Predicate = Callable[[Any], bool] | None


def is_parameter(var: Any) -> bool:
    """Whether a variable is a parameter."""
    return bool(var.is_parameter)


def is_persistable(var: Any) -> bool:
    """Whether a variable keeps its value between runs."""
    return bool(var.persistable)


def get_program_parameter(program: static.Program) -> list[Any]:
    """A program's parameters."""
    return program.all_parameters()


def get_program_persistable_vars(program: static.Program) -> list[Any]:
    """All of its variables that keep their values between runs."""
    return list(filter(is_persistable, program.list_vars()))


def _by_file(
    dirname: Directory, program: Any, vars: Any, predicate: Predicate, filename: str | None
) -> dict[Path, list[Any]]:
    """The chosen variables of each file. Within one, they are in the order of their names."""
    if vars is None:
        vars = filter(predicate, static.Executor._unwrapped(program).list_vars())
    named = dict(sorted({x.name: x for x in vars}.items()))
    if filename is not None:
        return {Path(dirname, filename): list(named.values())}
    for name in named:
        if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
            raise ValueError(f"the variable '{name}' names no file in '{dirname}'; give a filename")
    return {Path(dirname, name): [x] for name, x in named.items()}


def save_vars(
    executor: Any,
    dirname: Directory,
    main_program: Any = None,
    vars: Sequence[Any] | None = None,
    predicate: Predicate = None,
    filename: str | None = None,
) -> None:
    """Write `vars`, or else those that satisfy `predicate`: a file for each, or all in one."""
    groups = _by_file(dirname, main_program, vars, predicate, filename)
    with replacing_together() as opened:
        for path, chosen in groups.items():
            with opened(path) as file:
                for x in chosen:
                    write_tensor(file, np.array(x.get_value()))


def load_vars(
    executor: Any,
    dirname: Directory,
    main_program: Any = None,
    vars: Sequence[Any] | None = None,
    predicate: Predicate = None,
    filename: str | None = None,
) -> None:
    """Read what `save_vars` wrote into the global scope. If any of it fails, nothing changes."""
    arrays = {}
    for path, chosen in _by_file(dirname, main_program, vars, predicate, filename).items():
        with open(path, "rb") as file:
            for x in chosen:
                try:
                    array = read_tensor(file, tuple(x.shape))
                except ValueError as error:
                    raise ValueError(f"cannot load '{x.name}' from '{path}': {error}") from None
                bits = array.dtype == np.uint16
                arrays[x.name] = (array.view("bfloat16") if bits else array).astype(x.dtype.numpy)
            if file.read(1):
                raise ValueError(f"'{path}' holds more than the {len(chosen)} variables to load")
    for name, array in arrays.items():
        static.global_scope().handle(name).set(array, executor.place)


def _only(move: Callable[..., None], predicate: Predicate, name: str) -> Callable[..., None]:
    def chosen(
        executor: Any, dirname: Directory, main_program: Any = None, filename: str | None = None
    ) -> None:
        """`save_vars` or `load_vars`, for all of a program's variables of one kind."""
        move(executor, dirname, main_program, None, predicate, filename)

    chosen.__name__ = chosen.__qualname__ = name
    return chosen


save_params = _only(save_vars, is_parameter, "save_params")
load_params = _only(load_vars, is_parameter, "load_params")
save_persistables = _only(save_vars, is_persistable, "save_persistables")
load_persistables = _only(load_vars, is_persistable, "load_persistables")


def save_inference_model(
    dirname: Directory,
    feeded_var_names: str | Sequence[str],
    target_vars: Any,
    executor: Any,
    main_program: Any = None,
    model_filename: str | None = None,
    params_filename: str | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
    clip_extra: bool = False,
) -> list[str]:
    """Write a model to a folder: a program in Paddle 3's format, and weights as `save_vars`."""
    program = static.Executor._unwrapped(main_program)
    names = [feeded_var_names] if isinstance(feeded_var_names, str) else feeded_var_names
    feeds = [program.global_block().var(name) for name in names]
    fetches = list(target_vars) if isinstance(target_vars, list | tuple) else [target_vars]
    model = exported("save_inference_model", feeds, fetches, {"program": program}, not program_only)
    text, arrays = write_json(model), files.arrays_of(model)
    groups = {} if program_only else _by_file(dirname, None, model.weights, None, params_filename)
    with replacing_together() as opened:
        for path, chosen in groups.items():
            with opened(path) as file:
                file.write(files.joined_arrays({x.name: arrays[x.name] for x in chosen}))
        with opened(Path(dirname, model_filename or "__model__")) as file:
            file.write(text)
    return model.output_names


def load_inference_model(
    dirname: Directory,
    executor: Any,
    model_filename: str | None = None,
    params_filename: str | None = None,
    pserver_endpoints: Any = None,
) -> list[Any]:
    """The model in a folder as [program, the names to feed, the variables to fetch]."""
    if pserver_endpoints:
        raise NotImplementedError("load_inference_model: pserver_endpoints is not supported")
    names = {"model_filename": model_filename, "params_filename": params_filename}
    return static.load_inference_model(dirname, executor, **names)


__getattr__, __dir__ = old_names(
    __name__,
    {
        "sampan.io": "BatchSampler Dataset IterableDataset",
        "sampan.legacy.fluid.reader": "DataLoader PyReader",
        "sampan.legacy.reader": """batch buffered cache chain compose firstn map_readers shuffle
            xmap_readers""",
        "sampan.static.io": "load load_program_state save set_program_state",
    },
)
