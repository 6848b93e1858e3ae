"""NCCL, with its parameters as in `nccl.h`. The ranks are processes, and messages are files."""

import ctypes
import functools
import os
import platform
import time
from collections import Counter
from pathlib import Path

import ml_dtypes
import numpy as np

from emulator import machine as m
from emulator.machine import lookup, put, register, require

INVALID_ARGUMENT, INVALID_USAGE = 4, 5

_TYPES = ["i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ml_dtypes.bfloat16]
_OPS = [np.add, np.multiply, np.maximum, np.minimum]
_WORDS = {INVALID_ARGUMENT: b"invalid argument", INVALID_USAGE: b"invalid usage", None: b"fault"}
_ID_BYTES = 128
_PATIENCE = 120  # seconds

_groups = []  # that are open, each with its calls


class _Communicator:
    def __init__(self, name, size, rank):
        self.gpu, self.size, self.rank, self.counts = m.current(), size, rank, Counter()
        self.folder = Path(os.environ["EMULATOR_FOLDER"], name)
        self.folder.mkdir(exist_ok=True)

    def _path(self, direction, source, target):
        self.counts[direction, source, target] += 1
        return self.folder / f"{source}-{target}-{self.counts[direction, source, target]}"

    def send(self, target, data):
        path = self._path("out", self.rank, target)
        path.with_suffix(".new").write_bytes(data.tobytes())
        path.with_suffix(".new").rename(path)

    def receive(self, source):
        path, end = self._path("in", source, self.rank), time.monotonic() + _PATIENCE
        while not path.exists() and time.monotonic() < end:
            time.sleep(0.001)
        return np.fromfile(path, np.uint8)

    def everyones(self, data):
        for rank in range(self.size):
            self.send(rank, data)
        return np.stack([self.receive(rank) for rank in range(self.size)]).view(data.dtype)


def ncclGetVersion(out):
    put(out, 22705, ctypes.c_int)


def ncclGetErrorString(status: int):
    return ctypes.cast(_WORDS.get(status, _WORDS[None]), ctypes.c_void_p).value


def ncclGetUniqueId(out):
    ctypes.memmove(out, bytes(8) + os.urandom(_ID_BYTES - 8), _ID_BYTES)


def ncclCommInitRank(out, size: int, *words):
    if platform.machine() == "x86_64":  # the id is on the stack, after six words in registers
        rank, shared = ctypes.c_int(words[0]).value, np.array(words[4:20], np.int64).tobytes()
    else:
        rank, shared = ctypes.c_int(words[1]).value, ctypes.string_at(words[0], _ID_BYTES)
    require(0 <= rank < size and shared[:8] == bytes(8) != shared[-8:], INVALID_ARGUMENT)
    own = _Communicator(shared[-16:].hex(), size, rank)
    gpus = own.everyones(np.array([m.gpus.index(own.gpu)]))
    require(len(np.unique(gpus)) == size, INVALID_USAGE)  # one rank for each GPU
    put(out, register(own))


def ncclCommGetAsyncError(handle, out):
    lookup(handle, _Communicator, INVALID_ARGUMENT)
    put(out, 0, ctypes.c_int)


def ncclCommDestroy(handle):
    m.forget(lookup(handle, _Communicator, INVALID_ARGUMENT))


def ncclGroupStart():
    _groups.append([])


def ncclGroupEnd():
    require(_groups, INVALID_USAGE)
    for _, stream, work in sorted(_groups.pop(), key=lambda call: call[0]):
        stream.enqueue(work)


def _enqueue(handle, stream, datatype, peer, work, receives=False):
    """`work` is given the communicator, and a function from an address and a count to memory."""
    own, stream = lookup(handle, _Communicator, INVALID_ARGUMENT), m.stream_of(stream)
    require(0 <= datatype < len(_TYPES) and 0 <= peer < own.size, INVALID_ARGUMENT)
    require(stream.gpu is own.gpu, INVALID_USAGE)
    dtype = np.dtype(_TYPES[datatype])

    def at(address, count):
        return own.gpu.memory.range(address, count * dtype.itemsize).view(dtype)

    work = functools.partial(work, own, at)
    _groups[-1].append((receives, stream, work)) if _groups else stream.enqueue(work)


def _combined(own, data, op):
    return functools.reduce(_OPS[op], own.everyones(data))


def ncclAllReduce(source, target, count, datatype: int, op: int, handle, stream):
    def work(own, at):
        at(target, count)[:] = _combined(own, at(source, count), op)

    _enqueue(handle, stream, datatype, 0, work)


def ncclReduce(source, target, count, datatype: int, op: int, root: int, handle, stream):
    def work(own, at):
        total = _combined(own, at(source, count), op)
        if own.rank == root:
            at(target, count)[:] = total

    _enqueue(handle, stream, datatype, root, work)


def ncclReduceScatter(source, target, count, datatype: int, op: int, handle, stream):
    def work(own, at):
        total = _combined(own, at(source, count * own.size), op)
        at(target, count)[:] = total.reshape(own.size, count)[own.rank]

    _enqueue(handle, stream, datatype, 0, work)


def ncclBroadcast(source, target, count, datatype: int, root: int, handle, stream):
    def work(own, at):
        at(target, count)[:] = own.everyones(at(source, count))[root]

    _enqueue(handle, stream, datatype, root, work)


def ncclAllGather(source, target, count, datatype: int, handle, stream):
    def work(own, at):
        at(target, count * own.size)[:] = own.everyones(at(source, count)).ravel()

    _enqueue(handle, stream, datatype, 0, work)


def ncclSend(source, count, datatype: int, peer: int, handle, stream):
    _enqueue(handle, stream, datatype, peer, lambda own, at: own.send(peer, at(source, count)))


def ncclRecv(target, count, datatype: int, peer: int, handle, stream):
    def work(own, at):
        at(target, count).view(np.uint8)[:] = own.receive(peer)

    _enqueue(handle, stream, datatype, peer, work, receives=True)
