"""Mixed precision: `auto_cast` chooses dtypes, `decorate` casts models, `GradScaler` scales."""

from sampan.amp.amp_lists import black_list, white_list
from sampan.amp.auto_cast import (
    amp_decorate,
    amp_guard,
    auto_cast,
    autocast,
    decorate,
    get_autocast_cpu_dtype,
    get_autocast_dtype,
    get_autocast_gpu_dtype,
    is_autocast_enabled,
    is_bfloat16_supported,
    is_float16_supported,
)
from sampan.amp.grad_scaler import AmpScaler, GradScaler, OptimizerState
from sampan.lazy import lazy_names as _lazy_names

__all__ = [
    "AmpScaler", "GradScaler", "OptimizerState", "amp_decorate", "amp_guard", "auto_cast",
    "autocast", "black_list", "decorate", "get_autocast_cpu_dtype", "get_autocast_dtype",
    "get_autocast_gpu_dtype", "is_autocast_enabled", "is_bfloat16_supported",
    "is_float16_supported", "white_list",
]  # fmt: skip

__getattr__, __dir__ = _lazy_names(__name__, {})
