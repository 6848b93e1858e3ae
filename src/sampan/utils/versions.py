"""Checks of the version, and warnings about what is going away."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable
from typing import Any

from sampan.version import full_version


def _numbers(version: Any) -> list[int]:
    if not isinstance(version, str):
        raise TypeError(f"require_version: a version must be a string, but got {version!r}")
    if not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise ValueError(f"require_version: {version!r} is not a version such as '2.5.0'")
    return [*map(int, version.split(".")), 0, 0, 0][:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the Paddle version that Sampan provides lies between the two."""
    own = _numbers(full_version)
    if own < _numbers(min_version) or (max_version is not None and own > _numbers(max_version)):
        wanted = f"{min_version} to {max_version}" if max_version else f"{min_version} or later"
        raise RuntimeError(f"this program needs Paddle {wanted}, but this is {full_version}")


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Mark a function as going away: calls are silent at level 0, warn at 1 and raise at 2."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        parts = [
            f"{function.__module__}.{function.__name__} is deprecated",
            since and f" since {since}",
            reason and f" ({reason})",
            update_to and f"; use {update_to}",
        ]

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError("".join(parts))
            warnings.warn("".join(parts), DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        return call if level else function

    return decorate
