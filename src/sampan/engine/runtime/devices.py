"""The devices. A virtual one is this processor under a device's rules, with its own memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.engine import settings


class Device:
    """A place for tensors, and the bytes that they take there."""

    def __init__(self, kind: str, index: int | None = None, backend: Any = None) -> None:
        self.kind = kind
        self.index = index
        self.name = kind if index is None else f"{kind}:{index}"
        self.is_host = index is None
        self.backend = backend  # that makes its buffers; None where those are plain host memory
        self.is_remote = backend is not None  # the host cannot address its memory
        self.used = 0
        self.peak = 0

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return _named, (self.name,)

    def charge(self, nbytes: int) -> None:
        """Count memory."""
        self.used += nbytes
        if self.used > self.peak:
            self.peak = self.used


CPU = Device("cpu")
PINNED = Device("gpu_pinned")  # host memory that any device's operations may read

_kind, _count = settings.virtual or ("", 0)
IS_ROCM = _kind == "rocm"  # AMD's devices go by the name "gpu" too
ACCELERATORS = [Device("gpu" if IS_ROCM else _kind, index) for index in range(_count)]

current = ACCELERATORS[0] if ACCELERATORS else CPU  # where new tensors go

REMOTE: list[Device] = []  # the accelerators that are real
listeners: list[Callable[[], None]] = []  # that are told when there are more


def add(real: list[Device]) -> None:
    """Make a back end's devices known."""
    ACCELERATORS.extend(real)
    REMOTE.extend(real)
    for listener in listeners:
        listener()


def of_kind(kind: str) -> list[Device]:
    """The accelerators of one kind."""
    return [device for device in ACCELERATORS if device.kind == kind]


def _named(name: str) -> Device:
    return next(device for device in (CPU, PINNED, *ACCELERATORS) if device.name == name)
