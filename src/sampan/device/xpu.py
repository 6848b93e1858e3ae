"""`paddle.device` under the XPU's name. With no device given these mean the current XPU."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from sampan import device as _device
from sampan.device import _memory, _streams
from sampan.device._memory import empty_cache as empty_cache
from sampan.device._streams import Event as Event
from sampan.device._streams import Stream as Stream
from sampan.engine.runtime.devices import of_kind as _of_kind

_Result = TypeVar("_Result")


def _on_xpu(function: Callable[[Any], _Result]) -> Callable[..., _Result]:
    @functools.wraps(function)
    def call(device: Any = None) -> _Result:
        return function(f"xpu:{device}" if type(device) is int else device or "xpu")

    return call


@_on_xpu
def memory_total(device: Any) -> int:
    """All of an XPU's bytes."""
    return _memory.mem_get_info(device)[1]


@_on_xpu
def memory_used(device: Any) -> int:
    """Those that are not free."""
    free, total = _memory.mem_get_info(device)
    return total - free


def device_count() -> int:
    """The number of XPUs."""
    return len(_of_kind("xpu"))


synchronize = _on_xpu(_device.synchronize)
current_stream = _on_xpu(_streams.current_stream)
memory_allocated = _on_xpu(_memory.memory_allocated)
memory_reserved = _on_xpu(_memory.memory_reserved)
max_memory_allocated = _on_xpu(_memory.max_memory_allocated)
max_memory_reserved = _on_xpu(_memory.max_memory_reserved)
reset_max_memory_allocated = _on_xpu(_memory.reset_max_memory_allocated)
reset_max_memory_reserved = _on_xpu(_memory.reset_max_memory_reserved)
