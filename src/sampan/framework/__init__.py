"""The state that a whole program shares: default dtype, mode, flags and random numbers."""

from sampan.framework.flags import get_flags, set_flags
from sampan.framework.framework import *
from sampan.framework.random import seed
from sampan.lazy import lazy_groups as _lazy_groups

_HOMES = {
    "sampan.autograd": "grad no_grad",
    "sampan.base": "core",
    "sampan.base.framework": """Block EagerParamBase Parameter Program _current_expected_place
        _current_expected_place_ convert_np_dtype_to_dtype_ dygraph_not_support dygraph_only""",
    "sampan.base.layer_helper": "LayerHelper",
    "sampan.device": "CPUPlace CUDAPinnedPlace CUDAPlace CustomPlace XPUPlace",
    "sampan.framework.io": "load save",
    "sampan.nn.param_attr": "ParamAttr",
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)
