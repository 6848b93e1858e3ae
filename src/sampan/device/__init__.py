"""Choosing a device, and asking which there are."""

from __future__ import annotations

from typing import Any

from sampan.device.place import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    Place,
    XPUPlace,
    as_place,
    device_name,
)
from sampan.engine.eager.recorder import all_traces
from sampan.lazy import lazy_names as _lazy_names


def set_device(device: Any) -> Place:
    """Make new tensors on `device`, and return its place."""
    return as_place(device)


def get_device() -> str:
    """The name of the device on which new tensors are made."""
    return device_name(as_place(None))


def synchronize(device: Any = None) -> None:
    """Wait until all the work that any thread has asked of a device is done."""
    as_place(device)
    for trace in all_traces():
        trace.flush()


def device_count() -> int:
    """The number of accelerators."""
    return len(get_available_device())


def get_available_device() -> list[str]:
    """The names of the accelerators."""
    return []


def get_all_device_type() -> list[str]:
    """The kinds of accelerator that are present."""
    return sorted({name.partition(":")[0] for name in get_available_device()})


def get_available_custom_device() -> list[str]:
    """The names of the plug-in devices."""
    return []


def get_all_custom_device_type() -> list[str]:
    """The kinds of plug-in device that are present."""
    return []


def get_cudnn_version() -> int | None:
    """None: Sampan does not use cuDNN."""
    return None


def is_compiled_with_cuda() -> bool:
    """Whether NVIDIA GPUs can be used."""
    return "gpu" in get_all_device_type()


def is_compiled_with_rocm() -> bool:
    """Whether AMD GPUs can be used."""
    return False


def is_compiled_with_xpu() -> bool:
    """Whether XPUs can be used."""
    return "xpu" in get_all_device_type()


def is_compiled_with_ipu() -> bool:
    """Whether IPUs can be used."""
    return False


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether plug-in devices of one kind can be used."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_cinn() -> bool:
    """False: Sampan has its own compiler."""
    return False


def is_compiled_with_distribute() -> bool:
    """Whether several processes can train together."""
    return False


__getattr__, __dir__ = _lazy_names(__name__, {})
