"""Old names that load on first use, and old names that are refused."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from sampan.lazy import by_name, lazy_groups

# The modules of `layers`, all of which mean that package here.
LAYER_MODULES = (
    "control_flow",
    "io",
    "learning_rate_scheduler",
    "metric_op",
    "nn",
    "ops",
    "tensor",
)


def _refusal(name: str, reason: str) -> type:
    """A class, so that it can be imported and tested against, which cannot be called."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name}: {reason}")

    return type(name, (), {"__new__": refuse, "__doc__": f"Refused: {reason}."})


def old_names(
    module: str,
    homes: Mapping[str, str],
    refused: Mapping[str, str] | None = None,
    moved: Mapping[str, str] | None = None,
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`.

    `homes` lists names by the module that has them, and `refused` by the reason. `moved` maps a
    name to the module that it means.
    """
    find, names = lazy_groups(module, homes)
    reasons, modules = by_name(refused or {}), moved or {}

    def find_old(name: str) -> Any:
        if name == "__all__":  # so that `import *` brings the lazy names too
            return [public for public in names() if public[0] != "_"]
        if name in modules:
            return importlib.import_module(modules[name])
        return _refusal(name, reasons[name]) if name in reasons else find(name)

    return find_old, names
