"""Layers that make their own parameters, control flow, and calls into Python."""

from sampan.lazy import lazy_names as _lazy_names
from sampan.static.nn.callbacks import py_func
from sampan.static.nn.common import *
from sampan.static.nn.control_flow import *
from sampan.static.nn.pylayer import *
from sampan.static.nn.rare import *

__getattr__, __dir__ = _lazy_names(__name__, {"create_parameter": "sampan.nn.parameter"})
