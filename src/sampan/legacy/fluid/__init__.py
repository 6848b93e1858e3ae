"""`paddle.fluid`, the interface of Paddle 1. Each part loads on first use."""

from sampan.legacy.fluid._names import LAYER_MODULES as _LAYER_MODULES
from sampan.legacy.fluid._names import old_names as _old_names

# Old modules whose contents live elsewhere, here or in the current interface.
_MOVED = {
    "backward": "sampan.base.backward",
    "param_attr": "sampan.nn.param_attr",
    "unique_name": "sampan.utils.unique_name",
    **dict.fromkeys(["compiler", "executor"], f"{__name__}.framework"),
    "data_feeder": f"{__name__}.reader",
    "contrib.mixed_precision": "sampan.static.amp",
    "install_check": "sampan.utils.install_check",
    "layer_helper": "sampan.base.layer_helper",
    "layers.utils": "sampan.utils.layers_utils",
    **{f"layers.{old}": f"{__name__}.layers" for old in _LAYER_MODULES},
    **{f"dygraph.{old}": f"{__name__}.dygraph" for old in ("container", "layers", "checkpoint")},
}


def _real_name(module: str) -> str:
    return _MOVED.get(module, f"{__name__}.{module}")


__getattr__, __dir__ = _old_names(
    __name__,
    {
        "sampan": """CPUPlace CUDAPinnedPlace CUDAPlace CustomPlace NPUPlace ParamAttr
            XPUPlace get_flags is_compiled_with_cuda is_compiled_with_npu is_compiled_with_rocm
            is_compiled_with_xpu set_flags""",
        "sampan.static": """BuildStrategy Program Scope Variable WeightNormParamAttr append_backward
            cpu_places cuda_places default_main_program default_startup_program device_guard
            global_scope gradients load_program_state name_scope npu_places scope_guard
            set_program_state xpu_places""",
        "sampan.static.places": "cuda_pinned_places",
        "sampan.utils": "require_version",
        f"{__name__}.core": "LoDTensor Tensor",
        f"{__name__}.dataset": "DatasetFactory",
        f"{__name__}.dygraph": """BatchNorm Conv2D Conv2DTranspose Dropout Embedding GroupNorm
            InstanceNorm Layer LayerNorm Linear Pool2D PRelu disable_dygraph enable_dygraph
            load_dygraph save_dygraph""",
        f"{__name__}.framework": """CompiledProgram ExecutionStrategy Executor ParallelExecutor
            in_dygraph_mode memory_optimize program_guard release_memory""",
        f"{__name__}.input": "data embedding one_hot",
        f"{__name__}.io": "load save",
        f"{__name__}.reader": "DataFeeder",
    },
    {
        "LoD sequences are not supported; pad them": """LoDTensorArray create_lod_tensor
            create_random_int_lodtensor""",
        "there are no parameter servers; use paddle.distributed.fleet": "DistributeTranspiler",
    },
    _MOVED,
)
