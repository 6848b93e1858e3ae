"""Image datasets and transforms."""

from sampan.vision import datasets, transforms
from sampan.vision.datasets import *
from sampan.vision.image import get_image_backend, set_image_backend
from sampan.vision.transforms import *

__all__ = ["get_image_backend", "set_image_backend"]
