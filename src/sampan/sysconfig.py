"""Where Paddle keeps what C++ extensions are built against. Sampan has no such files."""

from __future__ import annotations

import os

__all__ = ["get_include", "get_lib"]


def get_include() -> str:
    """The folder for headers. It does not exist, since Sampan is all Python."""
    return os.path.join(os.path.dirname(__file__), "include")


def get_lib() -> str:
    """The folder for libraries. It does not exist, since Sampan is all Python."""
    return os.path.join(os.path.dirname(__file__), "libs")
