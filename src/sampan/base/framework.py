"""Programs and the execution mode, where Paddle defines them."""

from __future__ import annotations

from sampan.engine.ir.dtypes import as_dtype
from sampan.framework.framework import in_dynamic_mode
from sampan.lazy import lazy_names as _lazy_names

in_dygraph_mode = in_dynamic_mode
convert_np_dtype_to_dtype_ = as_dtype

_HOMES = {
    "sampan.base": "core unique_name",
    "sampan.framework": "get_flags in_dynamic_or_pir_mode in_pir_mode set_flags use_pir_api",
    "sampan.nn.parameter": "Parameter",
    "sampan.static": """Program Variable cpu_places cuda_places default_main_program
        default_startup_program device_guard name_scope program_guard""",
    "sampan.static.operators": "Operator",
    "sampan.static.program": "Block",
}
__getattr__, __dir__ = _lazy_names(
    __name__, {name: home for home, names in _HOMES.items() for name in names.split()}
)
