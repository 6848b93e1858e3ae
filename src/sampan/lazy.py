"""Module attributes that are imported on first use, and the error for those that Sampan lacks."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn


def _is_public(name: str) -> bool:
    return name.isidentifier() and (name[0] != "_" or name.endswith("_C_ops"))


def missing(module: str, name: str) -> NoReturn:
    """Raise the error for a name that one of Sampan's modules lacks."""
    public = f"paddle{module.removeprefix('sampan').removeprefix('.legacy')}.{name}"
    raise AttributeError(f"Sampan has no {public}", name=name, obj=sys.modules.get(module))


class _PublicModule(SourceFileLoader):
    """Finds and loads Sampan's public modules, and gives each `missing` as its `__getattr__`."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("sampan.") or name.startswith("sampan.engine"):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and type(spec.loader) is SourceFileLoader:
            spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module).setdefault("__getattr__", functools.partial(missing, module.__name__))


# `sampan` imports this module before any public one.
sys.meta_path.insert(sys.meta_path.index(PathFinder), _PublicModule)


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
            found = getattr(importlib.import_module(homes[name]), name)
        elif path and _is_public(name) and importlib.util.find_spec(f"{package}.{name}"):
            found = importlib.import_module(f"{package}.{name}")
        else:
            missing(package, name)
        setattr(module, name, found)
        return found

    def names() -> list[str]:
        submodules = (m.name for m in pkgutil.iter_modules(path) if _is_public(m.name))
        return sorted({*vars(module), *homes, *submodules})

    return find, names


def also_called(module: str, *names: str) -> None:
    """Let a module be imported under other full names, for what Paddle keeps in several."""
    for name in names:
        package, _, last = name.rpartition(".")
        sys.modules[name] = sys.modules[module]
        setattr(sys.modules[package], last, sys.modules[module])
