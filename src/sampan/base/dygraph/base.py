"""Switching between dynamic and static mode for a block or a function."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import sampan
from sampan.engine.eager.recorder import this_thread
from sampan.utils import unique_name


def enabled() -> bool:
    """Whether dynamic mode is on."""
    return sampan.in_dynamic_mode()


def enable_dygraph(place: Any = None) -> None:
    """Be in dynamic mode, on `place` if one is given."""
    sampan.disable_static(place)


def disable_dygraph() -> None:
    """Be in static mode."""
    sampan.enable_static()


@contextlib.contextmanager
def _in_mode(dynamic: bool) -> Iterator[None]:
    trace = this_thread.trace
    outside = trace.builder
    if dynamic != (outside is None):
        enable_dygraph() if dynamic else disable_dygraph()
    try:
        yield
    finally:
        trace.builder = outside
        trace.refresh()


@contextlib.contextmanager
def guard(place: Any = None) -> Iterator[None]:
    """A block in dynamic mode, with fresh generated names, on `place` if one is given."""
    outside = sampan.get_device()
    with _in_mode(dynamic=True), unique_name.guard():
        sampan.set_device(outside if place is None else place)
        try:
            yield
        finally:
            sampan.set_device(outside)


def switch_to_static_graph(func: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function run in static mode, whatever mode its caller is in."""
    return _in_mode(dynamic=False)(func)
