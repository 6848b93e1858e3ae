"""Sharing memory with other array libraries through DLPack. NumPy speaks the protocol."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.device import device_of
from sampan.engine.eager.inplace import placed
from sampan.engine.eager.tensor import Tensor, detached, share, upload
from sampan.engine.runtime.devices import CPU, REMOTE
from sampan.tensor.conversion import HOST_DLPACK_DEVICE, sharing

_READ_ONLY = "from_dlpack: read-only memory cannot be shared, but copy is False"


class _Capsule:
    """A bare capsule, as the producer that NumPy expects."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return HOST_DLPACK_DEVICE


def to_dlpack(x: Tensor) -> Any:
    """A DLPack capsule on the memory of `x`."""
    if not isinstance(x, Tensor):
        raise TypeError(f"to_dlpack: expected a tensor, but got {type(x).__name__}")
    return detached(x).__dlpack__()


def from_dlpack(dlpack: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of a capsule, or of any object that has `__dlpack__`."""
    target = None if device is None else device_of(device)
    tensor = _imported(dlpack, copy)
    if target is None or target is tensor._storage.device:
        return tensor
    if copy is False:
        raise BufferError(f"from_dlpack: the data must be copied to {target}, but copy is False")
    return placed(tensor, target)


def _imported(dlpack: Any, copy: bool | None) -> Tensor:
    if isinstance(dlpack, Tensor):
        return detached(dlpack).clone() if copy else detached(dlpack)
    bare = type(dlpack).__name__ == "PyCapsule"
    if not bare and not hasattr(dlpack, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(dlpack).__name__} does not support DLPack")
    if REMOTE and sharing().is_on_a_gpu(dlpack):
        tensor, is_writable = sharing().from_dlpack(dlpack)
        if copy is False and not is_writable:
            raise BufferError(_READ_ONLY)
        return tensor if is_writable and not copy else tensor.clone()
    array = np.from_dlpack(_Capsule(dlpack) if bare else dlpack)
    if bare and not array.flags.writeable and "versioned" not in repr(dlpack):
        array = np.asarray(_Writable(array))
    if array.dtype == np.uint16:
        raise TypeError("from_dlpack: there are no uint16 tensors")
    if copy is False and not array.flags.writeable:
        raise BufferError(_READ_ONLY)
    return share(array) if array.flags.writeable and not copy else upload(array, device=CPU)


class _Writable:
    """DLPack before 1.0 has no read-only memory, though NumPy marks all of it so."""

    def __init__(self, array: Any) -> None:
        self.owner = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}
