"""Image datasets, transforms, models and the operations of detectors."""

from sampan.lazy import lazy_names as _lazy_names
from sampan.vision import datasets, transforms
from sampan.vision.datasets import *
from sampan.vision.image import get_image_backend, set_image_backend
from sampan.vision.transforms import *

__all__ = ["get_image_backend", "set_image_backend"]

__getattr__, __dir__ = _lazy_names(__name__, {})
