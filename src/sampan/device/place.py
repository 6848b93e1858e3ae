"""Where a tensor lives. Any place can be named; using one that is absent is an error."""

from __future__ import annotations

import re
from typing import Any


class Place:
    """A kind of device and, for all but the host's, its number."""

    def __init__(self, kind: str = "cpu", index: int | None = None) -> None:
        self._kind = kind
        self._index = index

    def __repr__(self) -> str:
        return f"Place({device_name(self)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and device_name(self) == device_name(other)

    def __hash__(self) -> int:
        return hash(device_name(self))

    _equals = __eq__

    def is_cpu_place(self) -> bool:
        """Whether this is the host."""
        return self._kind == "cpu"

    def is_gpu_place(self) -> bool:
        """Whether this is a GPU."""
        return self._kind == "gpu"

    def is_cuda_pinned_place(self) -> bool:
        """Whether this is host memory that a GPU can reach."""
        return self._kind == "gpu_pinned"

    def is_xpu_place(self) -> bool:
        """Whether this is an XPU."""
        return self._kind == "xpu"

    def is_custom_place(self) -> bool:
        """Whether this is a plug-in device."""
        return self._kind not in ("cpu", "gpu", "gpu_pinned", "xpu")

    def get_device_id(self) -> int:
        """The device's number among those of its kind."""
        return self._index or 0

    gpu_device_id = get_device_id


class CPUPlace(Place):
    """The host."""

    def __init__(self) -> None:
        super().__init__("cpu")


class CUDAPlace(Place):
    """A GPU, by its number."""

    def __init__(self, device_id: int) -> None:
        super().__init__("gpu", device_id)


class CUDAPinnedPlace(Place):
    """Host memory that a GPU can reach."""

    def __init__(self) -> None:
        super().__init__("gpu_pinned")


class XPUPlace(Place):
    """An XPU, by its number."""

    def __init__(self, device_id: int) -> None:
        super().__init__("xpu", device_id)


class CustomPlace(Place):
    """A plug-in device, by its kind and number."""

    def __init__(self, device_type: str, device_id: int = 0) -> None:
        super().__init__(device_type, device_id)


HOST = CPUPlace()


def device_name(place: Place) -> str:
    """A place as `set_device` spells it, such as "cpu" or "gpu:0"."""
    return place._kind if place._index is None else f"{place._kind}:{place._index}"


def as_place(device: Any) -> Place:
    """The place that a name or a place stands for, which must be there; None is the current one."""
    if device is None:
        return HOST
    name = device_name(device) if isinstance(device, Place) else device
    if not isinstance(name, str):
        raise ValueError(f"a device is a place or a name such as 'cpu', but got {device!r}")
    if not re.fullmatch(r"cpu(:\d+)?", name.lower()):
        raise ValueError(f"the device {name!r} is not available; the only device is 'cpu'")
    return HOST
