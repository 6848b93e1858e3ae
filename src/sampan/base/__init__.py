"""Paddle's older home for programs, executors, places and `core`. Each loads on first use."""

from sampan.lazy import lazy_groups as _lazy_groups

_HOMES = {
    "sampan.base.dense_tensor": "DenseTensor",
    "sampan.base.dygraph.base": "disable_dygraph enable_dygraph",
    "sampan.base.framework": "in_dygraph_mode",
    "sampan.device": """CPUPlace CUDAPinnedPlace CUDAPlace CustomPlace XPUPlace
        is_compiled_with_cinn is_compiled_with_cuda is_compiled_with_rocm is_compiled_with_xpu""",
    "sampan.framework": "ParamAttr get_flags in_dynamic_or_pir_mode in_pir_mode set_flags",
    "sampan.static": """BuildStrategy CompiledProgram Executor Program Scope Variable
        append_backward cpu_places cuda_places default_main_program default_startup_program
        device_guard global_scope gradients name_scope program_guard scope_guard""",
    "sampan.static.places": "cuda_pinned_places xpu_places",
    "sampan.utils": "require_version unique_name",
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)
