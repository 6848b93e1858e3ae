"""`paddle.device` under CUDA's name. With no device given these mean a GPU, or else the CPU."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from sampan import device as _device
from sampan.device import _memory, _properties, _streams
from sampan.device._generator import get_rng_state, manual_seed, set_rng_state
from sampan.device._memory import empty_cache
from sampan.device._streams import Event, Stream, stream_guard
from sampan.device.place import gpu_of
from sampan.engine.runtime.devices import of_kind as _of_kind
from sampan.lazy import lazy_names as _lazy_names

_Result = TypeVar("_Result")


def _on_gpu(function: Callable[[Any], _Result]) -> Callable[..., _Result]:
    @functools.wraps(function)
    def call(device: Any = None) -> _Result:
        return function(gpu_of(device))

    return call


def device_count() -> int:
    """The number of GPUs."""
    return len(_of_kind("gpu"))


synchronize = _on_gpu(_device.synchronize)
current_stream = _on_gpu(_streams.current_stream)
_set_current_stream = _streams.set_stream

memory_allocated = _on_gpu(_memory.memory_allocated)
memory_reserved = _on_gpu(_memory.memory_reserved)
memory_summary = _on_gpu(_memory.memory_summary)
max_memory_allocated = _on_gpu(_memory.max_memory_allocated)
max_memory_reserved = _on_gpu(_memory.max_memory_reserved)
reset_max_memory_allocated = _on_gpu(_memory.reset_max_memory_allocated)
reset_max_memory_reserved = _on_gpu(_memory.reset_max_memory_reserved)

get_device_properties = _on_gpu(_properties.get_device_properties)
get_device_name = _on_gpu(_properties.get_device_name)
get_device_capability = _on_gpu(_properties.get_device_capability)

__getattr__, __dir__ = _lazy_names(__name__, {})
