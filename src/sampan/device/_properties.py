"""What a device says of itself."""

from __future__ import annotations

import os
import platform
from typing import Any, NamedTuple

from sampan.device.place import device_of

_VIRTUAL_CAPABILITY = (8, 0)  # the first at which programs choose bfloat16


class _DeviceProperties(NamedTuple):
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


def get_device_properties(device: Any = None) -> _DeviceProperties:
    """A device's name and capability, and the memory and the cores of the host that runs it."""
    where = device_of(device)
    name = f"Sampan virtual {where.kind.upper()} {where.index}"
    if where.is_host:
        name = f"CPU ({platform.machine()})"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    major, minor = (0, 0) if where.is_host else _VIRTUAL_CAPABILITY
    return _DeviceProperties(name, major, minor, memory, os.cpu_count() or 1)


def get_device_name(device: Any = None) -> str:
    """A device's name; a virtual one's says so."""
    return get_device_properties(device).name


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """A GPU's compute capability; (0, 0) for the CPU."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current device computes in bfloat16, which the CPU does through float32."""
    return including_emulation or not device_of().is_host
