"""Importing a package that may be missing."""

from __future__ import annotations

import importlib
from types import ModuleType


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """The module, or an ImportError that says `err_msg` or what to install."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        top = module_name.partition(".")[0]
        package = {"cv2": "opencv-python"}.get(top, top)
        advice = f"cannot import {module_name}; try `pip install {package}`"
        raise ImportError(err_msg or advice) from error
