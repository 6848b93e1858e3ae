"""Making a model's parameters without their memory, to load or initialize them later."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.framework.framework import in_dynamic_mode


class _Open(threading.local):
    guards = 0


_open = _Open()


class LazyGuard:
    """A block whose new parameters have no data until they are loaded or told to `initialize`."""

    def __enter__(self) -> None:
        _open.guards += 1

    def __exit__(self, *_: object) -> None:
        _open.guards -= 1


def initialize_or_defer(parameter: Any, initializer: Callable[[Tensor], Any]) -> None:
    """Give a new parameter its first values, or under a `LazyGuard` only the means to."""
    if _open.guards and in_dynamic_mode():
        parameter._clear_data()
        parameter.set_init_func(initializer)
    else:
        initializer(parameter)
