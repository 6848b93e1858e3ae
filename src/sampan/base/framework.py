"""Programs and the execution mode, where Paddle defines them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, cast

from sampan.device import as_place
from sampan.engine.ir.dtypes import as_dtype
from sampan.framework.framework import in_dynamic_mode
from sampan.lazy import lazy_groups as _lazy_groups
from sampan.tensor.variants import Function

in_dygraph_mode = in_dynamic_mode
convert_np_dtype_to_dtype_ = as_dtype


def _current_expected_place() -> Any:
    return as_place(None)


_current_expected_place_ = _current_expected_place


def _only_in(dynamic: bool) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if in_dynamic_mode() != dynamic:
                mode = "dynamic" if dynamic else "static"
                raise AssertionError(f"{function.__name__} works only in {mode} mode")
            return function(*args, **kwargs)

        return cast(Function, call)

    return decorate


dygraph_only = _only_in(dynamic=True)
static_only = dygraph_not_support = _only_in(dynamic=False)

_HOMES = {
    "sampan.base": "core unique_name",
    "sampan.device": """is_compiled_with_cinn is_compiled_with_cuda is_compiled_with_distribute
        is_compiled_with_rocm is_compiled_with_xpu""",
    "sampan.framework": "get_flags in_dynamic_or_pir_mode in_pir_mode set_flags use_pir_api",
    "sampan.nn.parameter": "EagerParamBase Parameter",
    "sampan.static": """Program Variable cpu_places cuda_places default_main_program
        default_startup_program device_guard name_scope program_guard""",
    "sampan.static.operators": "Operator",
    "sampan.static.program": "Block",
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)
