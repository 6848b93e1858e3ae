"""`paddle.device` in PyTorch's spelling."""

from __future__ import annotations

from typing import Any

from sampan import device as _device
from sampan.device import _memory, current_device, device_count, is_available
from sampan.device._generator import get_rng_state, manual_seed, manual_seed_all, set_rng_state
from sampan.device._properties import is_bf16_supported
from sampan.device._streams import (
    Event,
    Stream,
    StreamContext,
    get_stream_from_external,
    is_current_stream_capturing,
    set_stream,
    stream,
)
from sampan.device.cuda import (
    _on_gpu,
    current_stream,
    empty_cache,
    get_device_capability,
    get_device_name,
    get_device_properties,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    reset_max_memory_allocated,
    reset_max_memory_reserved,
    synchronize,
)
from sampan.lazy import lazy_names as _lazy_names

device = _device.device
reset_peak_memory_stats = _on_gpu(_memory.reset_peak_memory_stats)
mem_get_info = _on_gpu(_memory.mem_get_info)


def set_device(device: Any) -> None:
    """Make new tensors on a GPU, given by its number, name or place."""
    _device.set_device(device)


def is_initialized() -> bool:
    """Whether there is a GPU; none needs starting."""
    return is_available()


_BORROWED = ["nvtx", "ipc_collect", *_device._TYPED_TENSORS.split()]
__getattr__, __dir__ = _lazy_names(__name__, dict.fromkeys(_BORROWED, "sampan.device"))
