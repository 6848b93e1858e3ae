"""Choosing a device, and asking which there are."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan import version as _version
from sampan.device.place import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    IPUPlace,
    NPUPlace,
    Place,
    XPUPlace,
    as_place,
    device_name,
    device_of,
    place_of,
)
from sampan.device.place import cuda_spelling as _cuda_spelling
from sampan.engine.backends import registry as _registry
from sampan.engine.eager import ordering as _ordering
from sampan.engine.runtime import devices as _devices
from sampan.lazy import lazy_groups as _lazy_groups


def set_device(device: Any) -> Place:
    """Make new tensors on `device`, in all threads, and return its place."""
    chosen = device_of(device)
    if chosen is _devices.PINNED:
        raise ValueError("set_device: pinned memory is no device; use Tensor.pin_memory")
    _devices.current = chosen
    return place_of(chosen)


def get_device(input: Any = None) -> Any:
    """The name of the device on which new tensors are made, or the number of a tensor's."""
    return _devices.current.name if input is None else input.get_device()


def set_default_device(device: Any) -> None:
    """`set_device`, with no result."""
    set_device(device)


def get_default_device() -> str:
    """`get_device`, with a GPU spelled "cuda"."""
    return _cuda_spelling(get_device())


@contextlib.contextmanager
def device_guard(device: Any) -> Iterator[None]:
    """A block in which new tensors are made on `device`."""
    before = _devices.current
    set_device(device)
    try:
        yield
    finally:
        _devices.current = before


def device(device: Any = None) -> contextlib.AbstractContextManager[None]:
    """`device_guard`; None leaves the device as it is."""
    return device_guard(device)


def current_device() -> int:
    """The number of the current device; 0 for the CPU."""
    return _devices.current.index or 0


def synchronize(device: Any = None) -> None:
    """Wait until all the work that any thread has asked of a device is done."""
    _ordering.synchronize_device(device_of(device))


def device_count() -> int:
    """The number of accelerators."""
    return len(get_available_device())


def is_available() -> bool:
    """Whether there is an accelerator."""
    return device_count() > 0


def get_available_device() -> list[str]:
    """The names of the accelerators."""
    _registry.load_plugins()
    return [device.name for device in _devices.ACCELERATORS]


def get_all_device_type() -> list[str]:
    """The kinds of accelerator that are present."""
    return sorted({name.partition(":")[0] for name in get_available_device()})


def get_available_custom_device() -> list[str]:
    """The names of the plug-in devices."""
    return [name for name in get_available_device() if as_place(name).is_custom_place()]


def get_all_custom_device_type() -> list[str]:
    """The kinds of plug-in device that are present."""
    return sorted({name.partition(":")[0] for name in get_available_custom_device()})


def get_cudnn_version() -> int | None:
    """None; on a virtual GPU, a version that passes programs' checks. Sampan uses no cuDNN."""
    if _version.cudnn() == "False":
        return None
    major, minor, patch = map(int, _version.cudnn().split("."))
    return 10000 * major + 100 * minor + patch


def is_compiled_with_cuda() -> bool:
    """Whether GPUs can be used. As in Paddle, AMD's count."""
    return bool(_devices.of_kind("gpu"))


def is_compiled_with_rocm() -> bool:
    """Whether AMD GPUs can be used."""
    return _devices.IS_ROCM


def is_compiled_with_xpu() -> bool:
    """Whether XPUs can be used."""
    return "xpu" in get_all_device_type()


def is_compiled_with_npu() -> bool:
    """Whether NPUs can be used, as Paddle asked it before 2.5."""
    return "npu" in get_all_device_type()


def is_compiled_with_ipu() -> bool:
    """Whether IPUs can be used."""
    return "ipu" in get_all_device_type()


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether plug-in devices of one kind can be used."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_cinn() -> bool:
    """False: Sampan has its own compiler."""
    return False


def is_compiled_with_distribute() -> bool:
    """Whether several processes can train together."""
    from sampan.distributed import is_available

    return is_available()


_TYPED_TENSORS = """BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor
    HalfTensor IntTensor LongTensor ShortTensor"""
_HOMES = {
    "sampan.device._memory": """empty_cache ipc_collect max_memory_allocated max_memory_reserved
        memory_allocated memory_reserved reset_max_memory_allocated reset_max_memory_reserved
        reset_peak_memory_stats""",
    "sampan.device._properties": """get_device_capability get_device_name get_device_properties
        is_bf16_supported""",
    "sampan.device._streams": """Event Stream StreamContext current_stream get_stream_from_external
        is_current_stream_capturing set_stream stream stream_guard""",
    "sampan.device._generator": "get_rng_state manual_seed manual_seed_all set_rng_state",
    "sampan.tensor.methods": _TYPED_TENSORS,
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)
