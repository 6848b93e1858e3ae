"""NCCL, as `nccl.h` declares it, behind the interface of `distributed.communicator`.

That interface deals in the host's arrays, so each is copied to the GPU, and its result back.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np

from sampan.engine.backends.cuda.driver import load_library
from sampan.engine.backends.cuda.gpu import Gpu
from sampan.engine.backends.interface import Share
from sampan.engine.runtime.buffers import Array, Buffer
from sampan.engine.runtime.streams import Ticket

Messages = Sequence[tuple[int, Array]]


class UniqueId(ctypes.Structure):
    """What the ranks of one communicator have in common."""

    _fields_ = (("internal", ctypes.c_ubyte * 128),)


_DATA = (c_void_p, c_void_p, c_size_t, c_int)  # from where, to where, how many, of which type
_WHERE = (c_void_p, c_void_p)  # communicator and stream

PROTOTYPES = {
    "ncclGetVersion": (POINTER(c_int),),
    "ncclGetErrorString": (c_int,),
    "ncclGetUniqueId": (POINTER(UniqueId),),
    "ncclCommInitRank": (POINTER(c_void_p), c_int, UniqueId, c_int),
    "ncclCommGetAsyncError": (c_void_p, POINTER(c_int)),
    "ncclCommDestroy": (c_void_p,),
    "ncclAllReduce": (*_DATA, c_int, *_WHERE),
    "ncclReduce": (*_DATA, c_int, c_int, *_WHERE),
    "ncclReduceScatter": (*_DATA, c_int, *_WHERE),
    "ncclBroadcast": (*_DATA, c_int, *_WHERE),
    "ncclAllGather": (*_DATA, *_WHERE),
    "ncclSend": (*_DATA[1:], c_int, *_WHERE),
    "ncclRecv": (*_DATA[1:], c_int, *_WHERE),
    "ncclGroupStart": (),
    "ncclGroupEnd": (),
}

OPS = {"sum": 0, "prod": 1, "max": 2, "min": 3}
DATA_TYPES = {"int8": 0, "uint8": 1, "int32": 2, "uint32": 3, "int64": 4, "uint64": 5}
DATA_TYPES |= {"float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}

_BYTES = DATA_TYPES["uint8"]


@functools.cache
def library() -> ctypes.CDLL:
    """NCCL."""
    found = load_library("nccl", PROTOTYPES)
    found.ncclGetErrorString.restype = ctypes.c_char_p
    return found


def _check(name: str, status: int) -> None:
    if status:
        cause = library().ncclGetErrorString(status).decode()
        raise RuntimeError(f"{name} failed: {cause}. NCCL_DEBUG=WARN makes NCCL say more")


def _call(name: str, *args: Any) -> None:
    _check(name, getattr(library(), name)(*args))


def version() -> int:
    """Such as 22705 for 2.27.5."""
    number = c_int()
    _call("ncclGetVersion", ctypes.byref(number))
    return number.value


def _new_id() -> bytes:
    made = UniqueId()
    _call("ncclGetUniqueId", ctypes.byref(made))
    return bytes(made)


def _as_terms(array: Array, op: str) -> tuple[Array, int]:
    """Numbers in a type that NCCL can combine, and the operation that then does it."""
    if array.dtype.kind == "b":
        return array.view(np.uint8), OPS["max" if op in ("sum", "max") else "min"]
    if array.dtype.kind == "c":
        if op != "sum":
            raise NotImplementedError(f"NCCL has no {op} of complex numbers")
        return array.view(array.real.dtype), OPS[op]
    if array.dtype.name not in DATA_TYPES:
        return array.astype(np.int32 if array.dtype.kind in "iu" else np.float32), OPS[op]
    return array, OPS[op]


class _Request:
    def __init__(self, handle: c_void_p, ticket: Ticket, deliver: Callable[[], None]) -> None:
        self.handle, self.ticket = handle, ticket
        self.deliver: Callable[[], None] | None = deliver

    def test(self) -> bool:
        """Whether the results are in their arrays."""
        if not self.ticket.is_reached():
            status = c_int()
            _call("ncclCommGetAsyncError", self.handle, ctypes.byref(status))
            _check("a transfer", status.value)
            return False
        if self.deliver is not None:
            self.deliver()
            self.deliver = None
        return True


class Communicator:
    """One rank of a group, on a GPU that no other rank has, with a stream of its own."""

    name = "NCCL"

    def __init__(self, gpu: Gpu, rank: int, size: int, share: Share) -> None:
        self.gpu, self.rank, self.stream = gpu, rank, gpu.new_stream(urgent=True)
        self.handle = c_void_p()
        library()
        shared = UniqueId.from_buffer_copy(share(_new_id))
        gpu.context.activate()
        _call("ncclCommInitRank", ctypes.byref(self.handle), size, shared, rank)

    def _room(self, array: Array, filled: bool) -> Buffer:
        buffer = self.gpu.temporary(array.nbytes, self.stream)
        if filled:
            self.gpu.copy(self.stream, buffer, Buffer.wrapping(array), array.nbytes)
        return buffer

    def _begin(
        self,
        calls: Sequence[tuple[Any, ...]],
        buffers: list[Buffer],
        results: Sequence[tuple[Buffer, Array, Array]],
    ) -> _Request:
        """Each result is a buffer, an array like what it holds, and the array that is to get it."""
        with self.stream.using([], buffers):
            self.gpu.context.activate()
            _call("ncclGroupStart")
            try:
                for call in calls:
                    _call(*call, self.handle, self.stream.raw)
            finally:
                _call("ncclGroupEnd")

        def deliver() -> None:
            for buffer, like, array in results:
                values = buffer.read(0, like.nbytes).view(like.dtype)
                array[:] = values.view(array.dtype) if like.nbytes == array.nbytes else values

        return _Request(self.handle, self.stream.record(), deliver)

    def _combine(self, name: str, whole: Array, part: Array, op: str, *root: int) -> _Request:
        (terms, number), like = _as_terms(whole, op), _as_terms(part, op)[0]
        source, target = self._room(terms, True), self._room(like, False)
        data = source.address, target.address, like.size, DATA_TYPES[like.dtype.name]
        results = [(target, like, part)] if root in ((), (self.rank,)) else []
        return self._begin([(name, *data, number, *root)], [source, target], results)

    def all_reduce(self, array: Array, op: str) -> _Request:
        return self._combine("ncclAllReduce", array, array, op)

    def reduce(self, array: Array, op: str, root: int) -> _Request:
        return self._combine("ncclReduce", array, array, op, root)

    def reduce_scatter(self, whole: Array, part: Array, op: str) -> _Request:
        return self._combine("ncclReduceScatter", whole, part, op)

    def broadcast(self, array: Array, root: int) -> _Request:
        room = self._room(array, root == self.rank)
        call = "ncclBroadcast", room.address, room.address, array.nbytes, _BYTES, root
        return self._begin([call], [room], [] if root == self.rank else [(room, array, array)])

    def all_gather(self, part: Array, whole: Array) -> _Request:
        source, target = self._room(part, True), self._room(whole, False)
        call = "ncclAllGather", source.address, target.address, part.nbytes, _BYTES
        return self._begin([call], [source, target], [(target, whole, whole)])

    def exchange(self, sends: Messages, receives: Messages) -> _Request:
        calls, buffers, results = [], [], []
        for name, messages in (("ncclSend", sends), ("ncclRecv", receives)):
            for peer, array in messages:
                buffers.append(room := self._room(array, name == "ncclSend"))
                calls.append((name, room.address, array.nbytes, _BYTES, peer))
                results += [(room, array, array)] if name == "ncclRecv" else []
        return self._begin(calls, buffers, results)

    def close(self) -> None:
        if self.handle:
            self.stream.synchronize()
            _call("ncclCommDestroy", self.handle)
            self.handle = c_void_p()
