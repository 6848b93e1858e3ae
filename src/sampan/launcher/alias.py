"""Other names for modules: above all, `paddle.x.y` for `sampan.x.y`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable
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


class Alias:
    """A finder and loader. Going first, it keeps Python from loading a module a second time."""

    def __init__(self, package: str, real_name: Callable[[str], str]) -> None:
        """`real_name` is given what follows `package.` in the name of a module."""
        self._prefix, self._translate = f"{package}.", real_name

    def _real_name(self, name: str) -> str:
        return self._translate(name.removeprefix(self._prefix))

    def install(self) -> None:
        """Serve the package's modules in this process."""
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(self._prefix):
            return None
        real = importlib.util.find_spec(self._real_name(name))
        if real is None:
            return None
        is_package = real.submodule_search_locations is not None
        return ModuleSpec(name, self, origin=real.origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # An import returns what is in sys.modules afterwards, so the real module stays as it is.
        _serve(module.__name__, importlib.import_module(self._real_name(module.__name__)))

    def get_code(self, name: str) -> CodeType | None:
        """For `python -m paddle.x`."""
        real: Any = importlib.util.find_spec(self._real_name(name))
        return real.loader.get_code(real.name)


_PADDLE = Alias("paddle", "sampan.{}".format)


def install() -> None:
    """Serve `paddle` from Sampan in this process."""
    _PADDLE.install()
    _serve("paddle", sampan)
