"""Replies from a worker. Large arrays travel in memory that has no name, and so cannot be left."""

from __future__ import annotations

import io
import itertools
import mmap
import os
import pickle
import socket
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

_LEAST_SHARED = 1 << 17  # bytes; a smaller array goes through the pipe faster
_ALIGNMENT = 64


class Parcel(NamedTuple):
    """A reply that is ready to send."""

    message: bytes
    memory: int | None = None  # the descriptor of its large arrays


def _starts(sizes: list[int]) -> list[int]:
    return list(itertools.accumulate((n + -n % _ALIGNMENT for n in sizes), initial=0))


def _stored(buffers: list[memoryview]) -> int:
    memory = os.memfd_create("sampan-batch")
    try:
        with open(memory, "wb", closefd=False) as file:
            for start, buffer in zip(_starts([*map(len, buffers)]), buffers, strict=False):
                file.seek(start)
                file.write(buffer)
    except OSError:
        os.close(memory)
        raise
    return memory


def packed(reply: Any, shared: bool = False) -> Parcel:
    """A reply as it is now, whatever is later written to its arrays."""
    large: list[memoryview] = []

    def stays(buffer: pickle.PickleBuffer) -> bool:
        small = len(buffer.raw()) < _LEAST_SHARED
        large.extend([] if small else [buffer.raw()])
        return small

    choose = stays if shared and hasattr(os, "memfd_create") else None
    body = pickle.dumps(reply, 5, buffer_callback=choose)
    try:
        memory = _stored(large) if large else None
    except OSError:  # out of descriptors or of shared memory
        return packed(reply)
    return Parcel(pickle.dumps([*map(len, large)]) + body, memory)


def _socket_of(connection: Connection) -> socket.socket:
    return socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)


def send(connection: Connection, parcel: Parcel) -> None:
    """Send a parcel, and let go of its memory."""
    connection.send_bytes(parcel.message)
    if parcel.memory is not None:
        with _socket_of(connection) as channel:
            socket.send_fds(channel, [b"."], [parcel.memory])
        os.close(parcel.memory)


def receive(connection: Connection) -> Any:
    """The next reply. Its large arrays keep their memory for as long as they live."""
    message = io.BytesIO(connection.recv_bytes())
    sizes = pickle.load(message)
    if not sizes:
        return pickle.load(message)
    with _socket_of(connection) as channel:
        descriptors = socket.recv_fds(channel, 1, 1)[1]
    if not descriptors:
        raise EOFError
    try:
        whole = memoryview(mmap.mmap(descriptors[0], 0, mmap.MAP_SHARED | mmap.MAP_POPULATE))
    finally:
        os.close(descriptors[0])
    parts = [whole[start : start + n] for start, n in zip(_starts(sizes), sizes, strict=False)]
    return pickle.load(message, buffers=parts)
