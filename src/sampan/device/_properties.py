"""What a device says of itself."""

from __future__ import annotations

from typing import Any

from sampan.device.place import device_of
from sampan.engine.backends.interface import Properties
from sampan.engine.backends.registry import backend_of


def get_device_properties(device: Any = None) -> Properties:
    """A device's name, capability, memory and processors; a virtual one has the host's."""
    where = device_of(device)
    return backend_of(where).properties(where)


def get_device_name(device: Any = None) -> str:
    """A device's name; a virtual one's says so."""
    return get_device_properties(device).name


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """A GPU's compute capability; (0, 0) for the CPU."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current device computes in bfloat16, which any can do through float32."""
    return including_emulation or get_device_properties().major >= 8
