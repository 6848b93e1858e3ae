"""Which mode an old script means. Paddle 1 was static, except inside `dygraph.guard`."""

from __future__ import annotations

import threading

import sampan


class _State(threading.local):
    asked_for_dygraph = False
    training = True  # what the last `train()` or `eval()` of any layer said


state = _State()


def assume_static() -> None:
    """Switch static mode on, unless the script has asked for dygraph."""
    if sampan.in_dynamic_mode() and not state.asked_for_dygraph:
        sampan.enable_static()


def require_static(function: str) -> None:
    """Switch static mode on, for a function that has no meaning in dygraph."""
    assume_static()
    if sampan.in_dynamic_mode():
        raise AssertionError(f"{function} builds a static program; call it outside dygraph.guard")
