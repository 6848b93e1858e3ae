"""Dynamic-mode functions and layers as whole programs."""

from sampan.jit.api import (
    enable_to_static,
    ignore_module,
    not_to_static,
    set_code_level,
    set_verbosity,
    to_static,
)
from sampan.lazy import lazy_names as _lazy_names

__all__ = [
    "TranslatedLayer",
    "enable_to_static",
    "ignore_module",
    "load",
    "not_to_static",
    "save",
    "set_code_level",
    "set_verbosity",
    "to_static",
]

__getattr__, __dir__ = _lazy_names(
    __name__,
    {
        "TranslatedLayer": "sampan.jit.translated_layer",
        "load": "sampan.jit.translated_layer",
        "save": "sampan.jit.saving",
    },
)
