"""Layers, their functional forms and their initializers."""

from sampan.lazy import lazy_names as _lazy_names
from sampan.nn import functional, initializer
from sampan.nn.layer.container import *
from sampan.nn.layer.layers import *
from sampan.nn.parameter import *

__getattr__, __dir__ = _lazy_names(__name__, {})
