"""Makes `paddle.x.y` another name for the module `sampan.x.y`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

import sampan


def _real_name(name: str) -> str:
    return "sampan" + name.removeprefix("paddle")


def _serve(name: str, real: ModuleType) -> None:
    sys.modules[name] = real
    # Importing a submodule would replace a function of the same name, such as `amp.auto_cast`.
    for key, value in list(vars(real).items()):
        hidden = sys.modules.get(f"{real.__name__}.{key}")
        if hidden is not None and hidden is not value:
            _serve(f"{name}.{key}", hidden)


class _Alias:
    """A finder and loader. Going first, it keeps Python from loading a module a second time."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        real = importlib.util.find_spec(_real_name(name)) if name.startswith("paddle.") else None
        if real is None:
            return None
        is_package = real.submodule_search_locations is not None
        return ModuleSpec(name, self, origin=real.origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever is in sys.modules afterwards, so the real module stays as it is.
        _serve(module.__name__, importlib.import_module(_real_name(module.__name__)))

    def get_code(self, name: str) -> CodeType | None:
        """For `python -m paddle.x`."""
        real: Any = importlib.util.find_spec(_real_name(name))
        return real.loader.get_code(real.name)


def install() -> None:
    """Serve `paddle` from Sampan in this process."""
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())
    _serve("paddle", sampan)
