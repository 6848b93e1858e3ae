"""`to_static` and its switches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any

from sampan.jit.static_function import StaticFunction
from sampan.nn.layer.layers import Layer


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: Any = None,
    backend: str | None = "CINN",
    **kwargs: Any,
) -> Any:
    """Compile a function, a method or a layer's `forward` as one piece of work.

    Its Python runs at each call, unless `full_graph=True`: then it runs to build a `Program`, which
    later calls use instead. Without a function, this returns a decorator.
    """
    if unknown := kwargs.keys() - {"full_graph", "property"}:
        raise NotImplementedError(f"to_static: the options {sorted(unknown)} are not supported")
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(f"to_static: input_spec must be a list or a tuple, but is {input_spec!r}")
    if backend not in ("CINN", None):
        raise ValueError(f"to_static: the backend must be 'CINN' or None, but is {backend!r}")
    if build_strategy is not None:
        from sampan.static import BuildStrategy

        if not isinstance(build_strategy, BuildStrategy):
            raise TypeError(f"to_static: expected a BuildStrategy, but got {build_strategy!r}")
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, **kwargs)
    if not callable(function):
        raise TypeError(f"to_static: expected a function or a layer, but got {function!r}")
    options = input_spec, bool(kwargs.get("full_graph")), bool(kwargs.get("property"))
    if isinstance(function, Layer):
        function.forward = StaticFunction(function.forward, *options)  # type: ignore[method-assign]
        return function
    return StaticFunction(function, *options)


def not_to_static(func: Callable[..., Any] | None = None) -> Any:
    """Mark a function whose control flow is never rewritten; its operations are still traced."""
    if func is None:
        return not_to_static
    getattr(func, "__func__", func).__dict__["_not_to_static"] = True
    return func


def ignore_module(modules: Iterable[ModuleType]) -> None:
    """Like `not_to_static`, for all functions of some modules."""
    from sampan.jit.conversion import ignored_modules

    ignored_modules.update([module.__name__ for module in modules])


def enable_to_static(enable_to_static_bool: bool) -> None:
    """Turn `to_static` on or off everywhere. While it is off, the original functions run."""
    StaticFunction.enabled = bool(enable_to_static_bool)


def _check_level(level: Any) -> None:
    if not isinstance(level, int | None):
        raise TypeError(f"a level must be an integer, but got {level!r}")


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """Accepted and ignored: Sampan has no passes of source rewriting to show."""
    _check_level(level)


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """Accepted and ignored: `to_static` logs nothing."""
    _check_level(level)
