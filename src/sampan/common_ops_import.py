"""What programs that define operators import from Paddle. Each name loads on first use."""

from sampan.lazy import lazy_groups as _lazy_groups

_HOMES = {
    "sampan.base": "core",
    "sampan.base.data_feeder": "check_dtype check_type check_variable_and_dtype convert_dtype",
    "sampan.base.framework": "convert_np_dtype_to_dtype_ dygraph_only in_dygraph_mode",
    "sampan.base.layer_helper": "LayerHelper",
    "sampan.nn.param_attr": "ParamAttr",
    "sampan.static": "Variable default_main_program device_guard",
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)
