"""Serving `import torch` from Sampan, for libraries that were written against PyTorch."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

Names = str | Iterable[str] | None


def _is_within(name: str, packages: Iterable[str]) -> bool:
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def _names(names: Names) -> set[str]:
    return {names} if isinstance(names, str) else set(names or ())


def _is_being_imported(packages: set[str]) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and not _is_within(frame.f_globals.get("__name__", ""), packages):
        frame = frame.f_back
    return frame is not None


class _Proxy(ModuleType):
    """One of Sampan's modules, with PyTorch's forms from `compat` in front of Paddle's."""

    def __getattr__(self, name: str) -> Any:
        suffix = self.__name__.removeprefix("torch")
        if suffix in ("", ".nn", ".nn.functional"):
            compat = importlib.import_module(f"sampan.compat{suffix}")
            if name in compat.__all__:
                return getattr(compat, name)
        found = getattr(importlib.import_module(f"sampan{suffix}"), name)
        is_submodule = not callable(found) and sys.modules.get(f"sampan{suffix}.{name}") is found
        return _Proxy(f"{self.__name__}.{name}") if is_submodule and found else found


class _Finder:
    def __init__(self) -> None:
        self.scope: set[str] | None = None  # the packages that are served; None is all
        self.blocked: set[str] = set()
        self.hidden: dict[str, ModuleType] = {}  # the real PyTorch's modules

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not _is_within(name, ["torch"]) or _is_being_imported(self.blocked):
            return None
        if self.scope is not None and not _is_being_imported(self.scope):
            return None
        if importlib.util.find_spec(f"sampan{name.removeprefix('torch')}") is None:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Proxy(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


_finder = _Finder()


def _unloaded() -> dict[str, ModuleType]:
    return {
        name: sys.modules.pop(name) for name in list(sys.modules) if _is_within(name, ["torch"])
    }


def enable_compat(
    *,
    scope: Names = None,
    blocked_modules: Names = None,
    backend: str = "torch",
    silent: bool = False,
) -> None:
    """Make `import torch` give Sampan: everywhere, or first in the packages of `scope`."""
    if backend != "torch":
        raise ValueError(f"enable_compat: the only backend is 'torch', not {backend!r}")
    if _finder not in sys.meta_path:
        _finder.hidden, _finder.scope = _unloaded(), set()
        sys.meta_path.insert(0, _finder)
    if _finder.scope is not None:
        _finder.scope = None if scope is None else _finder.scope | _names(scope)
    extend_torch_proxy_blocked_modules(blocked_modules)


def disable_compat() -> None:
    """Give `import torch` its own meaning again."""
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)
        _unloaded()
        sys.modules.update(_finder.hidden)


def extend_torch_proxy_blocked_modules(modules: Names) -> None:
    """Name packages whose `import torch` does not load the proxy."""
    _finder.blocked |= _names(modules)


@contextlib.contextmanager
def use_compat_guard(
    *, enable: bool = True, scope: Names = None, silent: bool = False
) -> Iterator[None]:
    """A block, or a decorated function, in which `import torch` gives Sampan, or does not."""
    was_enabled, outside = _finder in sys.meta_path, _finder.scope
    enable_compat(scope=scope) if enable else disable_compat()
    try:
        yield
    finally:
        enable_compat(scope=outside) if was_enabled else disable_compat()
        _finder.scope = outside


enable_torch_proxy, disable_torch_proxy = enable_compat, disable_compat
use_torch_proxy_guard = use_compat_guard
