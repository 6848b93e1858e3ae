"""Memory for tensors. The host's has a pool that spares a training step its page faults."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sampan.engine.ir.views import View
from sampan.engine.runtime.devices import CPU, Device

if TYPE_CHECKING:
    from sampan.engine.runtime.streams import Stream, Ticket

ALIGNMENT = 64
POOL_LIMIT = 256 << 20  # bytes of freed memory kept for reuse

Array = np.ndarray[Any, Any]


def strided(memory: Array, dtype: np.dtype[Any], view: View) -> Array:
    """An array over dense `memory`, which it shares."""
    if 0 in view.shape:
        return np.empty(view.shape, dtype)
    size = dtype.itemsize
    return np.ndarray(
        view.shape, dtype, memory, size * view.offset, [size * s for s in view.strides]
    )


def span(view: View) -> tuple[int, int]:
    """The lowest element that a view reaches, and how many there are from it to the highest."""
    reaches = [(n - 1) * s for n, s in zip(view.shape, view.strides, strict=True)]
    return view.offset + sum(r for r in reaches if r < 0), sum(map(abs, reaches)) + 1


class Buffer:
    """Memory at a fixed address. Arrays made from it keep `memory` alive, but not the buffer."""

    written: Ticket | None = None  # stamps, if a stream has used it behind the host
    reads: dict[Stream, Ticket] | None = None
    packed: dict[Hashable, Buffer] | None = None  # forms of it for products; a write drops them
    is_remote = False

    def __init__(self, memory: Array, address: int, device: Device = CPU) -> None:
        self.memory = memory
        self.address = address
        self.device = device  # whose count of memory it is in
        device.charge(memory.nbytes)

    def __del__(self) -> None:
        self.device.used -= self.memory.nbytes

    @property
    def nbytes(self) -> int:
        """Its size."""
        return self.memory.nbytes

    def read(self, offset: int, nbytes: int) -> Array:
        """Some of its bytes on the host, once they are written. They may be its own memory."""
        if self.written is not None:
            self.written.wait()
        return np.ndarray(nbytes, np.uint8, self.memory, offset)

    def moved_to(self, device: Device) -> Buffer:
        """The bytes as another device's: a copy, unless both have the host's memory."""
        if device.backend is not None:
            return device.backend.receive(self, device)
        if self.is_remote:
            return Buffer.wrapping(self.read(0, self.nbytes)).moved_to(device)
        self.device.used -= self.memory.nbytes
        self.device = device
        device.charge(self.memory.nbytes)
        return self

    @staticmethod
    def wrapping(array: Array) -> Buffer:
        """The memory of a dense array."""
        return Buffer(array, array.ctypes.data)


class RemoteBuffer(Buffer):
    """Memory of a real accelerator. Only its back end knows what `memory` is, and how to `read`."""

    is_remote = True
    memory: Any

    def __init__(self, memory: Any, nbytes: int, device: Device, address: int = 0) -> None:
        self.memory, self.address, self.device, self._nbytes = memory, address, device, nbytes
        device.charge(nbytes)

    def __del__(self) -> None:
        self.device.used -= self._nbytes

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def fetch(self, dtype: np.dtype[Any], view: View) -> Array:
        """A copy on the host of a view, for which only the stretch that it reaches is read."""
        if 0 in view.shape:
            return np.empty(view.shape, dtype)
        first, count = span(view)
        data = self.read(first * dtype.itemsize, count * dtype.itemsize)
        return strided(data, dtype, view._replace(offset=view.offset - first))


class Arena:
    """The temporaries of whichever plan a thread or a stream is running."""

    memory: _Temporaries | None = None

    def reserve(self, nbytes: int) -> _Temporaries:
        """At least so much memory; hold it while it is in use."""
        if self.memory is None or len(self.memory.bytes) < nbytes:
            self.release()
            self.memory = _Temporaries(*aligned_memory(size_class(nbytes)))
        return self.memory

    def release(self) -> None:
        """Give the memory back, once no plan uses it."""
        self.memory = None


class _Temporaries(NamedTuple):
    bytes: Array
    address: int


class _Pool:
    def __init__(self) -> None:
        self.free: dict[int, list[tuple[Array, int]]] = {}
        self.held = 0

    def release(self) -> None:
        self.free = {}
        self.held = 0


class PooledBuffer(Buffer):
    """A buffer whose memory serves the next one of its size; hold it while its memory is in use."""

    pool = _Pool()

    def __del__(self) -> None:
        pool, size = self.pool, len(self.memory)
        self.device.used -= size
        if pool.held + size > POOL_LIMIT:
            pool.release()  # sizes that are no longer asked for would otherwise stay for good
            if size > POOL_LIMIT:
                return
        pool.held += size
        pool.free.setdefault(size, []).append((self.memory, self.address))


def size_class(nbytes: int) -> int:
    """`nbytes` rounded up by at most an eighth, so that similar sizes share memory."""
    step = max(1 << max(nbytes.bit_length() - 4, 0), ALIGNMENT)
    return max(-(-nbytes // step), 1) * step


def allocate(size: int, device: Device = CPU) -> Buffer:
    """An uninitialised, aligned buffer of a size that `size_class` gave."""
    pool = PooledBuffer.pool
    try:
        memory, address = pool.free[size].pop()
        pool.held -= size
    except (KeyError, IndexError):
        memory, address = aligned_memory(size)
    return PooledBuffer(memory, address, device)


def aligned_memory(size: int) -> tuple[Array, int]:
    """Fresh bytes and their address."""
    try:
        raw = np.empty(size + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        if PooledBuffer.pool.free:
            release_pool()
            return aligned_memory(size)
        raise MemoryError(f"cannot allocate {size:,} bytes for a tensor") from None
    address = raw.ctypes.data
    skip = -address % ALIGNMENT
    return raw[skip : skip + size], address + skip


def release_pool() -> None:
    """Give the memory that no tensor uses back to the system."""
    PooledBuffer.pool.release()
