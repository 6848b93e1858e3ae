"""`paddle.fluid`, the interface of Paddle 1. Each part loads on first use."""

from sampan.legacy.fluid._names import old_names as _old_names

# Old modules whose contents live elsewhere, here or in the current interface.
_MOVED = {
    "backward": "sampan.base.backward",
    "param_attr": "sampan.nn.param_attr",
    "unique_name": "sampan.utils.unique_name",
    **dict.fromkeys(["compiler", "executor"], f"{__name__}.framework"),
    "data_feeder": f"{__name__}.reader",
    **{
        f"layers.{old}": f"{__name__}.layers"
        for old in ("control_flow", "io", "learning_rate_scheduler", "metric_op", "nn", "ops",
                    "tensor")
    },
    **{f"dygraph.{old}": f"{__name__}.dygraph" for old in ("container", "layers", "checkpoint")},
}  # fmt: skip


def _real_name(module: str) -> str:
    return _MOVED.get(module, f"{__name__}.{module}")


__getattr__, __dir__ = _old_names(
    __name__,
    {
        "sampan": """CPUPlace CUDAPinnedPlace CUDAPlace CustomPlace NPUPlace ParamAttr
            XPUPlace get_flags is_compiled_with_cuda is_compiled_with_npu is_compiled_with_rocm
            is_compiled_with_xpu set_flags""",
        "sampan.static": """BuildStrategy Program Scope Variable append_backward cpu_places
            cuda_places default_main_program default_startup_program device_guard global_scope
            gradients name_scope npu_places scope_guard xpu_places""",
        "sampan.utils": "require_version",
        f"{__name__}.dygraph.base": "disable_dygraph enable_dygraph",
        f"{__name__}.framework": """CompiledProgram ExecutionStrategy Executor in_dygraph_mode
            program_guard""",
        f"{__name__}.input": "data embedding one_hot",
        f"{__name__}.io": "load save",
        f"{__name__}.reader": "DataFeeder",
    },
    {
        "LoD sequences are not supported; pad them": """LoDTensor LoDTensorArray
            create_lod_tensor create_random_int_lodtensor""",
        "a program runs on one place; use Executor": "DistributeTranspiler ParallelExecutor",
    },
    _MOVED,
)
