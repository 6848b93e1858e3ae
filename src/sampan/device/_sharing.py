"""Sharing a real GPU's memory with other libraries: DLPack and `__cuda_array_interface__`.

Work on shared memory is waited for, so whatever stream the other library uses, it finds the values
ready. Its own work must be over, or on the stream that ours will use.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from sampan.device.place import device_of
from sampan.engine.eager import ordering
from sampan.engine.eager.inplace import arrange_memory
from sampan.engine.eager.recorder import all_traces, forget_reads, settle
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tensor import Tensor, on_storage, upload
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.types import Shape, tensor_type
from sampan.engine.runtime import streams
from sampan.engine.runtime.buffers import span
from sampan.engine.runtime.devices import Device

DLPACK_CUDA = 2

_ALIGNMENT = 16  # bytes; kernels count on it for every buffer
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_OWN_CODES = {dtypes.bfloat16: 4, dtypes.float8_e4m3fn: 10, dtypes.float8_e5m2: 12}
_READ_ONLY = 1
_USED = {b"dltensor": b"used_dltensor", b"dltensor_versioned": b"used_dltensor_versioned"}

_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)
_api = ctypes.PyDLL(None)  # not `pythonapi`, whose prototypes other libraries set too
_api.PyCapsule_GetName.restype, _api.PyCapsule_GetPointer.restype = ctypes.c_char_p, ctypes.c_void_p


class _Described(ctypes.Structure):
    """DLTensor."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")),
        *(("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("shape", "strides")),
        ("byte_offset", ctypes.c_uint64),
    )


class _Managed(ctypes.Structure):
    _fields_ = (("tensor", _Described), ("context", ctypes.c_void_p), ("deleter", _Deleter))
    flags = 0


class _Versioned(ctypes.Structure):
    _fields_ = (
        *(("version", ctypes.c_uint32 * 2), ("context", ctypes.c_void_p), ("deleter", _Deleter)),
        *(("flags", ctypes.c_uint64), ("tensor", _Described)),
    )


def _opened(capsule: Any) -> tuple[bytes, Any]:
    name = _api.PyCapsule_GetName(ctypes.py_object(capsule))
    if name not in _USED:
        raise ValueError("from_dlpack: the capsule has been used already, or is none of DLPack's")
    kind = _Managed if name == b"dltensor" else _Versioned
    return name, kind.from_address(_api.PyCapsule_GetPointer(ctypes.py_object(capsule), name))


def _code(dtype: DType) -> tuple[int, int, int]:
    return _OWN_CODES.get(dtype, _CODES[dtype.kind]), 8 * dtype.itemsize, 1


# Exporting


def address_of(x: Tensor) -> int:
    """Where a tensor's first element is. From now on its memory stays where and as it is."""
    storage = x._storage
    if storage.device.kind != "gpu":
        raise NotImplementedError(f"the memory of a tensor on {storage.device} cannot be shared")
    ordering.before_host_read(x)
    if not storage.exported:
        settle(storage)
        if storage.order is not None:
            arrange_memory(on_storage(storage, storage.type), tuple(range(storage.type.ndim)))
        for trace in all_traces():  # whose reads must not see what the other library writes
            trace.flush()
        if storage.order is not None:
            storage.fill(storage.host())
        buffer = storage.memory()
        storage.exported, storage.array = True, None
        forget_reads(storage)
        for ticket in streams.hazards([buffer], [buffer]):
            ticket.wait()
    return storage.memory().address + (x._view.offset if x._view else 0) * x.dtype.itemsize


def array_interface(x: Tensor, dtype: np.dtype[Any]) -> dict[str, Any]:
    """Version 3 of NumPy's description of memory, and of CUDA's."""
    shape, strides, _ = x._view or views.whole(x._type.shape)
    steps = (
        None if views.is_row_major(shape, strides) else tuple(s * dtype.itemsize for s in strides)
    )
    data = (address_of(x), False)
    return {"shape": shape, "typestr": dtype.str, "strides": steps, "data": data, "version": 3}


class _Lent:
    """Lets NumPy build a capsule, and keep the memory alive. It never reads an element."""

    def __init__(self, x: Tensor) -> None:
        like = np.dtype(f"u{x.dtype.itemsize}") if x.dtype in _OWN_CODES else x.dtype.numpy
        self.__array_interface__, self.buffer = array_interface(x, like), x._storage.memory()


def to_capsule(x: Tensor, max_version: tuple[int, int] | None) -> Any:
    """A DLPack capsule on a tensor's memory."""
    capsule = np.asarray(_Lent(x)).__dlpack__(max_version=max_version)
    described = _opened(capsule)[1].tensor
    described.device_type, described.device_id = DLPACK_CUDA, x._storage.device.index
    described.code = _code(x.dtype)[0]
    return capsule


# Importing


class _Borrowed:
    """Gives a capsule's memory back when it is dropped."""

    def __init__(self, managed: Any) -> None:
        self.deleter, self.address = managed.deleter, ctypes.addressof(managed)

    def __del__(self) -> None:
        if self.deleter:
            self.deleter(self.address)


def _on_memory(
    device: Device, address: int, dtype: DType, shape: Shape, strides: Shape | None, owner: Any
) -> Tensor:
    if not device.is_remote:
        raise ValueError(f"the memory is a real GPU's, but {device} is a virtual one")
    if 0 in shape:
        return upload(np.empty(shape, dtype.numpy), dtype, device)
    if address % dtype.itemsize:
        raise BufferError(f"{dtype.label} elements at the address {address:#x} are misaligned")
    strides = strides or views.dense_strides(shape)
    first, count = span(views.View(shape, strides))
    lowest = address + first * dtype.itemsize
    lead = lowest % _ALIGNMENT // dtype.itemsize
    is_plain = views.is_row_major(shape, strides) and not lead
    storage = Storage(tensor_type(shape if is_plain else (lead + count,), dtype))
    start = lowest - lowest % _ALIGNMENT
    storage.buffer = device.backend.adopt(device, start, storage.type.nbytes, owner)
    storage.buffer.written = ordering.current_stream(device).mark()
    storage.device, storage.exported = device, True
    view = None if is_plain else views.View(shape, strides, lead - first)
    return on_storage(storage, tensor_type(shape, dtype), view)


def is_on_a_gpu(dlpack: Any) -> bool:
    """Whether a capsule, or an object that makes one, has a GPU's memory."""
    if hasattr(dlpack, "__dlpack__"):
        return hasattr(dlpack, "__dlpack_device__") and dlpack.__dlpack_device__()[0] == DLPACK_CUDA
    return _opened(dlpack)[1].tensor.device_type == DLPACK_CUDA


def from_dlpack(dlpack: Any) -> tuple[Tensor, bool]:
    """A tensor on a GPU's memory, and whether that may be written to."""
    if hasattr(dlpack, "__dlpack__"):
        stream = ordering.current_stream(device_of(f"gpu:{dlpack.__dlpack_device__()[1]}"))
        dlpack = dlpack.__dlpack__(stream=stream.raw or 1)  # which is DLPack's default stream
    name, managed = _opened(dlpack)
    x, known = managed.tensor, {_code(dtype): dtype for dtype in dtypes.BY_LABEL.values()}
    dtype = known.get((x.code, x.bits, x.lanes), dtypes.uint16)
    if dtype is dtypes.uint16:
        raise TypeError(f"from_dlpack: there is no dtype with the code {x.code} and {x.bits} bits")
    shape, strides = tuple(x.shape[: x.ndim]), tuple(x.strides[: x.ndim]) if x.strides else None
    device, is_writable = device_of(f"gpu:{x.device_id}"), not managed.flags & _READ_ONLY
    _api.PyCapsule_SetName(ctypes.py_object(dlpack), _USED[name])
    return _on_memory(
        device, x.data + x.byte_offset, dtype, shape, strides, _Borrowed(managed)
    ), is_writable


def from_array_interface(source: Any) -> Tensor:
    """A tensor on the memory of an object that has `__cuda_array_interface__`."""
    said, device = source.__cuda_array_interface__, device_of("gpu")
    if said.get("mask") is not None:
        raise NotImplementedError("to_tensor: masked arrays are not supported")
    dtype, (address, _) = dtypes.as_dtype(np.dtype(said["typestr"])), said["data"]
    if any(step % dtype.itemsize for step in said.get("strides") or ()):
        raise BufferError(f"to_tensor: the strides {said['strides']} are not whole elements")
    if address and device.is_remote:
        device = device.backend.device_at(address)
        if said.get("stream") is not None:
            device.backend.synchronize(device)
    strides = tuple(step // dtype.itemsize for step in said.get("strides") or ())
    return _on_memory(device, address, dtype, tuple(said["shape"]), strides, source)
