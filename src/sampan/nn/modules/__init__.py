"""Layers and containers under PyTorch's names for their modules."""

from sampan.lazy import also_called as _also_called
from sampan.nn.layer.container import *
from sampan.nn.layer.layers import *

_also_called(__name__, f"{__name__}.container", f"{__name__}.module")
