"""Module attributes that are imported on first use."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any


def _is_public(name: str) -> bool:
    return name.isidentifier() and name[0] != "_"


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
            public = f"paddle{package.removeprefix('sampan').removeprefix('.legacy')}.{name}"
            raise AttributeError(f"Sampan has no {public}", name=name, obj=module)
        setattr(module, name, found)
        return found

    def names() -> list[str]:
        submodules = (m.name for m in pkgutil.iter_modules(path) if _is_public(m.name))
        return sorted({*vars(module), *homes, *submodules})

    return find, names
