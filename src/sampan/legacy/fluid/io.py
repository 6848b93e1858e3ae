"""Saving and loading the values of a static program, and reading data."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

import sampan
from sampan import static
from sampan.framework._atomic import replacing
from sampan.framework._tensor_file import read_tensor, write_tensor
from sampan.legacy.fluid._names import old_names

Directory = str | os.PathLike[str]
Predicate = Callable[[Any], bool] | None


def is_parameter(var: Any) -> bool:
    """Whether a variable is a parameter."""
    return bool(var.is_parameter)


def is_persistable(var: Any) -> bool:
    """Whether a variable keeps its value between runs."""
    return bool(var.persistable)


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
    files = _by_file(dirname, main_program, vars, predicate, filename)
    arrays = {path: [np.array(x.get_value()) for x in chosen] for path, chosen in files.items()}
    for path, values in arrays.items():
        with replacing(path) as file:
            for array in values:
                write_tensor(file, array)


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


def save(program: static.Program, model_path: str) -> None:
    """Write a program's parameters to `.pdparams`, and its other state to `.pdopt`."""
    for mode, suffix in (("param", "pdparams"), ("opt", "pdopt")):
        state = {name: np.array(x) for name, x in program.state_dict(mode).items()}
        sampan.save(state, f"{model_path}.{suffix}")


def load(
    program: static.Program, model_path: str, executor: Any = None, var_list: Any = None
) -> None:
    """Read what `save` wrote, or a directory of `save_persistables`: all, or only `var_list`."""
    stem = os.fspath(model_path).removesuffix(".pdparams").removesuffix(".pdopt")
    if os.path.isdir(stem) and not os.path.exists(f"{stem}.pdparams"):
        load_vars(executor or static.Executor(), stem, program, var_list, is_persistable)
        return
    state = sampan.load(f"{stem}.pdparams", return_numpy=True)
    if os.path.exists(f"{stem}.pdopt"):
        state |= sampan.load(f"{stem}.pdopt", return_numpy=True)
    wanted = list(var_list or filter(is_persistable, program.list_vars()))
    for x in wanted:
        if x.name not in state or state[x.name].shape != tuple(x.shape):
            raise ValueError(f"load: '{stem}' has no '{x.name}' of shape {list(x.shape)}")
    for x in wanted:
        x.set_value(state[x.name])


__getattr__, __dir__ = old_names(
    __name__,
    {
        "sampan.legacy.fluid.reader": "DataLoader PyReader",
        "sampan.legacy.reader": """batch buffered cache chain compose firstn map_readers shuffle
            xmap_readers""",
    },
    {
        "inference models are not supported; use save_params and load_params": """
            load_inference_model save_inference_model"""
    },
)
