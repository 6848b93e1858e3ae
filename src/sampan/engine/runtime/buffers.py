"""Host memory for tensors, with a pool that spares a training step its page faults."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.ir.views import View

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


class Buffer:
    """Memory at a fixed address. Arrays made from it keep `memory` alive, but not the buffer."""

    __slots__ = ("address", "memory")

    def __init__(self, memory: Array, address: int) -> None:
        self.memory = memory
        self.address = address

    @staticmethod
    def wrapping(array: Array) -> Buffer:
        """The memory of a dense array."""
        return Buffer(array, array.ctypes.data)


class _Pool:
    def __init__(self) -> None:
        self.free: dict[int, list[tuple[Array, int]]] = {}
        self.held = 0

    def release(self) -> None:
        self.free = {}
        self.held = 0


class PooledBuffer(Buffer):
    """A buffer whose memory serves the next one of its size; hold it while its memory is in use."""

    __slots__ = ()

    pool = _Pool()

    def __del__(self) -> None:
        pool, size = self.pool, len(self.memory)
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


def allocate(size: int) -> Buffer:
    """An uninitialised, aligned buffer of a size that `size_class` gave."""
    pool = PooledBuffer.pool
    try:
        memory, address = pool.free[size].pop()
        pool.held -= size
    except (KeyError, IndexError):
        memory, address = aligned_memory(size)
    return PooledBuffer(memory, address)


def aligned_memory(size: int) -> tuple[Array, int]:
    """Fresh bytes and their address."""
    try:
        raw = np.empty(size + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        release_pool()
        raise MemoryError(f"cannot allocate {size:,} bytes for a tensor") from None
    address = raw.ctypes.data
    skip = -address % ALIGNMENT
    return raw[skip : skip + size], address + skip


def release_pool() -> None:
    """Give the memory that no tensor uses back to the system."""
    PooledBuffer.pool.release()
