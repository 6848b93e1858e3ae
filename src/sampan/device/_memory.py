"""How much memory a device holds. Asking lets its work finish, so timing changes no answer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sampan.device.place import device_of
from sampan.engine.backends.registry import backend_of
from sampan.engine.eager.recorder import all_traces
from sampan.engine.runtime import streams
from sampan.engine.runtime.devices import ACCELERATORS, CPU, Device


@dataclass
class _Usage:
    allocated: int = 0
    reserved: int = 0
    most_allocated: int = 0
    most_reserved: int = 0


_usages: dict[Device, _Usage] = {}


def _usage(device: Any) -> _Usage:
    where = device_of(device)
    for trace in all_traces():
        trace.flush()
    streams.synchronize_all()  # unknown to the race checker, since a GPU would not wait here
    temporaries, cached = backend_of(where).overhead(where)
    peak, where.peak = where.peak, where.used
    usage = _usages.setdefault(where, _Usage())
    usage.allocated = where.used
    usage.reserved = where.used + temporaries + cached
    usage.most_allocated = max(usage.most_allocated, peak)
    usage.most_reserved = max(usage.most_reserved, usage.reserved, peak + temporaries)
    return usage


def memory_allocated(device: Any = None) -> int:
    """The bytes that tensors hold on a device."""
    return _usage(device).allocated


def memory_reserved(device: Any = None) -> int:
    """Those bytes, the temporaries of its streams, and the pool of freed memory."""
    return _usage(device).reserved


def max_memory_allocated(device: Any = None) -> int:
    """The highest `memory_allocated` since its last reset."""
    return _usage(device).most_allocated


def max_memory_reserved(device: Any = None) -> int:
    """The highest `memory_reserved` since its last reset."""
    return _usage(device).most_reserved


def reset_max_memory_allocated(device: Any = None) -> None:
    """Start `max_memory_allocated` again from the present value."""
    usage = _usage(device)
    usage.most_allocated = usage.allocated


def reset_max_memory_reserved(device: Any = None) -> None:
    """Start `max_memory_reserved` again from the present value."""
    usage = _usage(device)
    usage.most_reserved = usage.reserved


def reset_peak_memory_stats(device: Any = None) -> None:
    """Reset both peaks."""
    reset_max_memory_allocated(device)
    reset_max_memory_reserved(device)


def empty_cache() -> None:
    """Give the memory that no tensor uses back to the system."""
    for device in (CPU, *ACCELERATORS):
        _usage(device)  # the peaks must see what is about to go
        backend_of(device).release(device)


def ipc_collect() -> None:
    """Nothing to do: no device memory is ever lent to another process."""


def memory_summary(device: Any = None) -> None:
    """Print a device's statistics."""
    print(f"Memory of {device_of(device)}, in bytes")
    for name, nbytes in vars(_usage(device)).items():
        print(f"{name.replace('most_', 'peak '):<16}{nbytes:>16,}")


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The bytes of a device that are free, and all of its bytes."""
    where = device_of(device)
    _usage(where)
    return backend_of(where).free_memory(where), backend_of(where).properties(where).total_memory
