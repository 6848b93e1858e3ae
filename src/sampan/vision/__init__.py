"""Image datasets, transforms, models and the operations of detectors."""

from typing import Any

from sampan.lazy import lazy_names as _lazy_names
from sampan.vision import datasets, transforms
from sampan.vision.datasets import *
from sampan.vision.image import get_image_backend, image_load, set_image_backend
from sampan.vision.transforms import *

__all__ = ["get_image_backend", "image_load", "set_image_backend"]

_submodule, __dir__ = _lazy_names(__name__, {})


def __getattr__(name: str) -> Any:
    """A submodule, or a model; those load on first use."""
    try:
        return _submodule(name)
    except AttributeError:
        if name[0] != "_" and name in (models := _submodule("models")).__all__:
            return getattr(models, name)
        raise
