"""Turning the autograd tape off and on, for a block, a function or a generator."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any

from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tape import GradMode

_MARKER = "__decorated_by__"  # the attribute under which a function has its switch


def _in_mode(switch: Any, enabled: bool, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with GradMode(enabled):
            return function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        # The caller's own mode holds while the generator is suspended.
        generator = function(*args, **kwargs)
        resume, message = generator.send, None
        while True:
            try:
                with GradMode(enabled):
                    item = resume(message)
            except StopIteration as stop:
                return stop.value
            try:
                resume, message = generator.send, (yield item)
            except BaseException as error:
                resume, message = generator.throw, error

    chosen = functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)
    setattr(chosen, _MARKER, switch)
    return chosen


class _Switch:
    """One object may be entered again while it is open, and by several threads."""

    DECORATED_BY_MARKER_ATTR = _MARKER

    _enabled: bool
    _outside: dict[int, list[bool]]  # for each thread, the modes to go back to

    def __new__(cls, func: Any = None) -> Any:
        switch = super().__new__(cls)
        switch._outside = {}
        return switch if func is None else switch(func)

    def __call__(self, func: Callable[..., Any]) -> Any:
        return _in_mode(self, self._enabled, func)

    def clone(self) -> Any:
        """Another switch to the same mode."""
        return type(self)()

    def __enter__(self) -> None:
        trace = this_thread.trace
        self._outside.setdefault(threading.get_ident(), []).append(trace.grad_enabled)
        trace.grad_enabled = self._enabled

    def __exit__(self, *_: object) -> None:
        this_thread.trace.grad_enabled = self._outside[threading.get_ident()].pop()


class no_grad(_Switch):
    """A block, or a decorated function, whose results need no gradients."""

    _enabled = False


class enable_grad(_Switch):
    """A block, or a decorated function, that tracks gradients even inside `no_grad`."""

    _enabled = True


class set_grad_enabled:
    """Turn gradients on or off at once; as a block or a decorator, only for that."""

    DECORATED_BY_MARKER_ATTR = _MARKER

    def __init__(self, mode: bool) -> None:
        self._mode = GradMode(bool(mode))
        self._mode.__enter__()

    def __call__(self, func: Callable[..., Any]) -> Any:
        self.__exit__()
        return _in_mode(self, self._mode.enabled, func)

    def clone(self) -> set_grad_enabled:
        """Another switch to the same mode, which turns it on at once."""
        return type(self)(self._mode.enabled)

    def __enter__(self) -> None:
        this_thread.trace.grad_enabled = self._mode.enabled

    def __exit__(self, *_: object) -> None:
        self._mode.__exit__()


def is_grad_enabled() -> bool:
    """Whether this thread's operations are tracked for gradients."""
    return this_thread.trace.grad_enabled
