"""Where a tensor lives. Any place can be named; using one that is absent is an error."""

from __future__ import annotations

from typing import Any

from sampan.engine import settings
from sampan.engine.backends import registry
from sampan.engine.runtime import devices
from sampan.engine.runtime.devices import ACCELERATORS, CPU, PINNED, Device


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

    def is_xpu_pinned_place(self) -> bool:
        """Whether this is host memory that an XPU can reach."""
        return self._kind == "xpu_pinned"

    def set_place(self, other: Place) -> None:
        """Name the same device as another place."""
        if any(self is shared for shared in _PLACES.values()):
            raise ValueError(f"set_place: all tensors there share this {self}; make your own Place")
        self._kind, self._index = other._kind, other._index

    def is_custom_place(self) -> bool:
        """Whether this is a plug-in device."""
        return self._kind not in ("cpu", "gpu", "gpu_pinned", "xpu", "xpu_pinned")

    def get_device_id(self) -> int:
        """The device's number among those of its kind."""
        return self._index or 0

    def is_npu_place(self) -> bool:
        """Whether this is an NPU, which is a plug-in device too."""
        return self._kind == "npu"

    def is_ipu_place(self) -> bool:
        """Whether this is an IPU."""
        return self._kind == "ipu"

    def custom_device_type(self) -> str:
        """The kind of device."""
        return self._kind

    get_device_type = custom_device_type
    gpu_device_id = ipu_device_id = xpu_device_id = custom_device_id = get_device_id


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

    def __init__(self, dev_id: int) -> None:
        super().__init__("xpu", dev_id)


class IPUPlace(Place):
    """An IPU."""

    def __init__(self) -> None:
        super().__init__("ipu", 0)


class XPUPinnedPlace(Place):
    """Host memory that an XPU can reach."""

    def __init__(self) -> None:
        super().__init__("xpu_pinned")


class CustomPlace(Place):
    """A plug-in device, by its kind and number."""

    def __init__(self, device_type: str, device_id: int = 0) -> None:
        super().__init__(device_type, device_id)


class NPUPlace(CustomPlace):
    """An NPU, by its number, as Paddle named it before 2.5."""

    def __init__(self, device_id: int) -> None:
        super().__init__("npu", device_id)


HOST = CPUPlace()


def device_name(place: Place) -> str:
    """A place as `set_device` spells it, such as "cpu" or "gpu:0"."""
    return place._kind if place._index is None else f"{place._kind}:{place._index}"


def cuda_spelling(name: str) -> str:
    """A device's name, with a GPU called "cuda"."""
    return f"cuda{name[3:]}" if name.startswith("gpu:") else name


def _new_place(device: Device) -> Place:
    index = device.index or 0
    known = {"gpu": CUDAPlace, "xpu": XPUPlace, "npu": NPUPlace}.get(device.kind)
    return known(index) if known else CustomPlace(device.kind, index)


_PLACES: dict[Device, Place] = {CPU: HOST, PINNED: CUDAPinnedPlace()}
_BY_NAME = {"cpu": CPU, "cpu:0": CPU}
_SPELLINGS = {"cuda": "gpu", "cuda_pinned": "gpu_pinned"}
if devices.IS_ROCM:
    _SPELLINGS |= {"dcu": "gpu", "rocm": "gpu"}


def _notice_devices() -> None:
    for device in ACCELERATORS:
        _PLACES.setdefault(device, _new_place(device))
        _BY_NAME.update({device.name: device, PINNED.name: PINNED})


_notice_devices()
devices.listeners.append(_notice_devices)


def _kind() -> str:
    """That of a device which is given by its number."""
    if not devices.current.is_host:
        return devices.current.kind
    return ACCELERATORS[0].kind if ACCELERATORS else "gpu"


def place_of(device: Device) -> Place:
    """The place of one of the engine's devices."""
    return _PLACES[device]


def device_of(device: Any = None) -> Device:
    """The engine's device for a place, a name or a number; for None, the current one."""
    if device is None:
        return devices.current
    if isinstance(device, Device):
        return device
    if isinstance(device, Place):
        device = device_name(device)
    elif type(device) is int:
        device = f"{_kind()}:{device}"
    elif not isinstance(device, str):
        raise ValueError(f"a device is a place or a name such as 'cpu', but got {device!r}")
    kind, colon, number = device.lower().partition(":")
    name = _SPELLINGS.get(kind, kind) + colon + number
    if name not in _BY_NAME and not devices.of_kind(name):
        registry.load_plugins()
    if name in _BY_NAME:
        return _BY_NAME[name]
    if not devices.of_kind(name):
        raise ValueError(_absence(device, name))
    return devices.current if devices.current.kind == name else devices.of_kind(name)[0]


def _absence(asked: str, name: str) -> str:
    present = ", ".join(repr(device.name) for device in (CPU, *ACCELERATORS))
    message = f"the device {asked!r} is not available; this process has {present}"
    kind, _, number = name.partition(":")
    kind = "gpu" if kind == PINNED.name else kind
    if cause := registry.why_absent(kind):
        message += f", and no {kind} since {cause}"
    kind = "rocm" if kind == "gpu" and devices.IS_ROCM else kind
    wanted = f"{kind}:{int(number) + 1 if number.isdecimal() else 1}"
    try:
        settings.parse_virtual(wanted)
    except ValueError:
        return message
    return f"{message}. For a virtual one, start it with `sampan run --virtual {wanted}`"


def require_kind(kind: str, caller: str) -> list[Device]:
    """The devices of a kind. As in Paddle, having none is an AssertionError."""
    if not devices.of_kind(kind):
        registry.load_plugins()
    if not devices.of_kind(kind):
        raise AssertionError(f"{caller}: {_absence(kind, kind)}")
    return devices.of_kind(kind)


def gpu_of(device: Any = None) -> Device:
    """`device_of` for the `cuda` spellings: None is an accelerator, or else the CPU."""
    return device_of(_kind() if device is None and ACCELERATORS else device)


def as_place(device: Any) -> Place:
    """The place that a name or a place stands for, which must be there; None is the current one."""
    return _PLACES[device_of(device)]
