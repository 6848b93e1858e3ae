"""Clearer errors for bad arguments, worked out after the failure so that good calls pay nothing."""

from __future__ import annotations

import functools
import re
import traceback
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import rules

Function = TypeVar("Function", bound=Callable[..., Any])

_NOT_TENSORS = (np.ndarray, np.generic, list, tuple, dict, str, int, float, type(None))


class _NotATensor(ValueError, TypeError):
    """Paddle raises the first in dynamic mode and the second in static mode."""


def _raised_in(error: Exception) -> str:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__"))


def _taken_for_tensor(error: AttributeError) -> str | None:
    """The type of the value that was used as a tensor, if that is what went wrong."""
    if isinstance(error.obj, np.dtype):
        return "ndarray"
    name = error.name or ""
    wanted_tensor = hasattr(Tensor, name) or name in Tensor.__annotations__
    is_plain = isinstance(error.obj, _NOT_TENSORS)
    return type(error.obj).__name__ if wanted_tensor and is_plain else None


def clarify(error: Exception, caller: str) -> None:
    """Make an error that is passing through `caller` name it, or raise a better one."""
    module = _raised_in(error)
    if isinstance(error, AttributeError):
        if module.startswith("sampan.") and (kind := _taken_for_tensor(error)):
            raise _NotATensor(f"{caller}: expected a tensor, but got {kind}") from error
    elif module == rules.__name__ and not re.match(r"\w+: ", str(error)):
        error.args = (f"{caller}: {error}",)


def clarified(function: Function) -> Function:
    """Let a function's errors pass through `clarify`. Those with `aliased` do already."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (AttributeError, ValueError) as error:
            clarify(error, function.__name__)
            raise

    return cast(Function, call)
