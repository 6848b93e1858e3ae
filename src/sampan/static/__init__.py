"""Static programs: describe the work once, with variables, and run it with an executor."""

from sampan.lazy import lazy_groups as _lazy_groups

_HOMES = {
    "sampan.nn.parameter": "create_parameter",
    "sampan.static.backward": "append_backward gradients",
    "sampan.static.builder": "data default_main_program default_startup_program program_guard",
    "sampan.static.compiler": "BuildStrategy CompiledProgram",
    "sampan.static.executor": "Executor",
    "sampan.static.input_spec": "InputSpec",
    "sampan.static.io": """deserialize_persistables deserialize_program load load_from_file
        load_inference_model load_program_state normalize_program save save_inference_model
        save_to_file serialize_persistables serialize_program set_program_state""",
    "sampan.static.nn.callbacks": "Print py_func",
    "sampan.static.metric": "accuracy auc ctr_metric_bundle",
    "sampan.static.moving_average": "ExponentialMovingAverage",
    "sampan.static.operators": "Operator",
    "sampan.static.parameters": "create_global_var",
    "sampan.static.places": "cpu_places cuda_places device_guard name_scope npu_places xpu_places",
    "sampan.static.program": "Program",
    "sampan.static.scope": "Scope global_scope scope_guard",
    "sampan.static.variable": "Variable",
    "sampan.static.weight_norm": "WeightNormParamAttr",
    "sampan.tensor.indexing": "setitem",
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)
