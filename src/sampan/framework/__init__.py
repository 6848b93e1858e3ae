"""The state that a whole program shares: default dtype, mode, flags and random numbers."""

from sampan.framework.flags import get_flags, set_flags
from sampan.framework.framework import *
from sampan.framework.random import seed
from sampan.lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(
    __name__,
    {
        "CPUPlace": "sampan.device",
        "CUDAPinnedPlace": "sampan.device",
        "CUDAPlace": "sampan.device",
        "ParamAttr": "sampan.nn.param_attr",
        "grad": "sampan.autograd",
        "load": "sampan.framework.io",
        "no_grad": "sampan.autograd",
        "save": "sampan.framework.io",
    },
)
