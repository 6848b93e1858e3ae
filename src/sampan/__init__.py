"""Sampan runs PaddlePaddle programs on kernels that it generates. This is `paddle` itself."""

from sampan.lazy import lazy_names
from sampan.tensor import *

# Everything but tensors loads on first use, so that import time does not grow with the API.
__getattr__, __dir__ = lazy_names(__name__, {})
