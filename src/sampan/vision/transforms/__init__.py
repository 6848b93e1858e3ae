"""Changes to images, as functions and as objects to compose."""

from sampan.vision.transforms import augmentation, functional, transforms
from sampan.vision.transforms.augmentation import *
from sampan.vision.transforms.functional import *
from sampan.vision.transforms.transforms import *

__all__ = []
__all__ += augmentation.__all__
__all__ += functional.__all__
__all__ += transforms.__all__
