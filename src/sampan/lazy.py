"""Module attributes that are imported on first use, and the error for those that Sampan lacks."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Mapping
from importlib.machinery import FileFinder, SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn


def _is_public(name: str) -> bool:
    return name.isidentifier() and (name[0] != "_" or name.endswith("_C_ops"))


def missing(module: str, name: str) -> NoReturn:
    """Raise the error for a name that one of Sampan's modules lacks."""
    public = f"paddle{module.removeprefix('sampan').removeprefix('.legacy')}.{name}"
    raise AttributeError(f"Sampan has no {public}", name=name, obj=sys.modules.get(module))


class _PublicModule(SourceFileLoader):
    """Loads Sampan's public modules, and gives each `missing` as its `__getattr__`."""

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ != "sampan.engine":
            for folder in vars(module).get("__path__", ()):
                _load_from(folder)
        super().exec_module(module)
        vars(module).setdefault("__getattr__", functools.partial(missing, module.__name__))


def _load_from(folder: str) -> None:
    """Choose the loader for one of Sampan's own folders; other imports go as they did."""
    if os.path.isfile(os.path.join(folder, "__init__.py")):  # as it is not in an archive
        sys.path_importer_cache[folder] = FileFinder(folder, (_PublicModule, [".py"]))


# `sampan` imports this module before any public one.
_load_from(os.path.dirname(__file__))


_loading = threading.RLock()


def _imported(name: str) -> ModuleType:
    """One thread at a time: two that need each other's modules would each see half of one."""
    # The holder may be waiting for a module that this thread is importing, so not for ever.
    has_turn = _loading.acquire(timeout=5)
    try:
        return importlib.import_module(name)
    finally:
        if has_turn:
            _loading.release()


def lazy_names(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, for its submodules and the names in `homes`.

    `homes` maps a name to the module that defines it.
    """
    module = sys.modules[package]
    path = vars(module).get("__path__", [])  # a plain module has no submodules

    def find(name: str) -> Any:
        if name in homes:
            found = getattr(_imported(homes[name]), name)
        elif path and _is_public(name) and importlib.util.find_spec(f"{package}.{name}"):
            found = _imported(f"{package}.{name}")
        else:
            missing(package, name)
        setattr(module, name, found)
        return found

    def names() -> list[str]:
        submodules = (m.name for m in pkgutil.iter_modules(path) if _is_public(m.name))
        return sorted({*vars(module), *homes, *submodules})

    return find, names


def by_name(groups: Mapping[str, str]) -> dict[str, str]:
    """The key of each name, from keys whose values are names with spaces between them."""
    return {name: key for key, names in groups.items() for name in names.split()}


def lazy_groups(
    package: str, groups: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`lazy_names`, of names that are listed by the module that defines them."""
    return lazy_names(package, by_name(groups))


def also_called(module: str, *names: str) -> None:
    """Let a module be imported under other full names, for what Paddle keeps in several."""
    for name in names:
        package, _, last = name.rpartition(".")
        sys.modules[name] = sys.modules[module]
        setattr(sys.modules[package], last, sys.modules[module])
