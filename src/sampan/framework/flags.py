"""Paddle's `FLAGS_*` switches. Those known here tune parts of Paddle that Sampan does not have."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

_DEFAULTS: dict[str, Any] = {
    # Allocators and garbage collection
    "allocator_strategy": "auto_growth",
    "auto_growth_chunk_size_in_mb": 0,
    "eager_delete_tensor_gb": 0.0,
    "fast_eager_deletion_mode": True,
    "fraction_of_cpu_memory_to_use": 1.0,
    "fraction_of_cuda_pinned_memory_to_use": 0.5,
    "fraction_of_gpu_memory_to_use": 0.92,
    "initial_cpu_memory_in_mb": 500,
    "initial_gpu_memory_in_mb": 0,
    "memory_fraction_of_eager_deletion": 1.0,
    "reallocate_gpu_memory_in_mb": 0,
    "use_cuda_malloc_async_allocator": False,
    "use_cuda_managed_memory": False,
    "use_pinned_memory": True,
    "use_shm_cache": False,
    "use_stream_safe_cuda_allocator": True,
    "use_system_allocator": False,
    # Vendors' libraries and the choice of kernels; Sampan's are always deterministic
    "conv2d_disable_cudnn": False,
    "conv_workspace_size_limit": 512,
    "cpu_deterministic": False,
    "cudnn_batchnorm_spatial_persistent": False,
    "cudnn_deterministic": False,
    "cudnn_exhaustive_search": False,
    "cudnn_exhaustive_search_times": -1,
    "embedding_deterministic": 0,
    "enable_cublas_tensor_op_math": False,
    "gemm_use_half_precision_compute_type": False,
    "max_inplace_grad_add": 0,
    "sort_sum_gradient": False,
    "sync_nccl_allreduce": True,
    "use_autotune": False,
    "use_cinn": False,
    "use_mkldnn": False,
    "use_onednn": False,
    # The choice among Paddle's executors, and the length of its native stack traces
    "call_stack_level": 1,
    "enable_pir_api": True,
    "enable_pir_in_executor": True,
    "new_executor_sequential_run": False,
    "new_executor_serial_run": False,
    "new_executor_use_cuda_graph": False,
    "new_executor_use_inplace": False,
    "new_executor_use_local_scope": True,
}
# Any other value of these asks for something that Sampan does not do.
_FIXED: dict[str, Any] = {
    "benchmark": False,
    "check_nan_inf": False,
    "check_nan_inf_level": 0,
    "gpu_memory_limit_mb": 0,
    "set_to_1d": False,
    "use_stride_kernel": True,
}
_TRUTHS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)

_chosen: dict[str, Any] = {}


def _default(caller: str, name: str) -> Any:
    key = name.removeprefix("FLAGS_") if isinstance(name, str) else name
    found = _DEFAULTS.get(key, _FIXED.get(key))
    if found is None or key == name:
        raise ValueError(f"{caller}: Sampan has no flag {name!r}")
    return found


def _checked(caller: str, name: str, value: Any) -> Any:
    default = _default(caller, name)
    kind = type(default)
    if not isinstance(value, {float: (int, float), bool: int}.get(kind, kind)):
        raise ValueError(f"{caller}: {name} takes a {kind.__name__}, but got {value!r}")
    if name.removeprefix("FLAGS_") in _FIXED and value != default:
        raise NotImplementedError(f"{caller}: Sampan supports only {name}={default}, not {value}")
    return kind(value)


def _value(name: str) -> Any:
    default = _default("get_flags", name)
    text = os.environ.get(name, "").strip()
    if name in _chosen or not text:
        return _chosen.get(name, default)
    try:
        value = _TRUTHS[text.lower()] if type(default) is bool else type(default)(text)
    except (KeyError, ValueError):
        value = text
    return _checked("the environment", name, value)


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of one flag or of several: as set, or else as the environment gives them."""
    if not isinstance(flags, str | list | tuple):
        raise TypeError(f"get_flags: expected a name or a list of names, but got {flags!r}")
    return {name: _value(name) for name in ([flags] if isinstance(flags, str) else flags)}


def set_flags(flags: Mapping[str, Any]) -> None:
    """Set flags by name; none is set if one is refused."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags: expected a dict, but got {flags!r}")
    _chosen.update({name: _checked("set_flags", name, value) for name, value in flags.items()})


def _disown_environment() -> None:
    """A run must not seem to have a check that it lacks."""
    for key, default in _FIXED.items():
        name = f"FLAGS_{key}"
        try:
            _value(name)
        except (NotImplementedError, ValueError):
            _chosen[name] = default
            warnings.warn(
                f"{name}={os.environ[name]} in the environment has no effect: Sampan supports "
                f"only {name}={default}",
                stacklevel=1,
            )


_disown_environment()
