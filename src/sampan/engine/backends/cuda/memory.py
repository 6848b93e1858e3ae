"""A GPU's memory, and the host's page-locked memory, each kept for reuse in stream order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.engine.runtime import streams
from sampan.engine.runtime.buffers import Array, Buffer, RemoteBuffer
from sampan.engine.runtime.devices import Device
from sampan.engine.runtime.streams import Stream, Ticket

if TYPE_CHECKING:
    from sampan.engine.backends.cuda.gpu import Gpu

Block = tuple[int, list[Ticket]]  # an address, and the work that may still be using it


def _is_over(tickets: Iterable[Ticket], stream: Stream | None) -> bool:
    """Whether some work is sure to be done before a stream's next, or with None now."""
    follows = {} if stream is None else stream.follows
    return all(
        t.stream is stream or follows.get(t.stream.handle, 0) >= t.number or t.is_reached()
        for t in tickets
    )


class Pool:
    """Freed blocks by size. A stream takes one at once if only its own work is still using it."""

    def __init__(self, make: Callable[[int], int], free: Callable[[int], Any], limit: int) -> None:
        self.make, self.free, self.limit = make, free, limit
        self.blocks: dict[int, deque[Block]] = {}

    def held(self) -> int:
        """The bytes that wait for reuse."""
        return sum(size * len(blocks) for size, blocks in list(self.blocks.items()))

    def take(self, size: int, stream: Stream | None) -> Block:
        """A block for a stream's next work, or with None for the host."""
        with streams.lock:
            blocks = self.blocks.setdefault(size, deque())
            for take, put_back in (
                (blocks.pop, blocks.append),
                (blocks.popleft, blocks.appendleft),
            ):
                if blocks:  # the newest, and then the oldest; a finalizer may add one at any point
                    block = take()
                    if _is_over(block[1], stream):
                        return block
                    put_back(block)
            if self.held() > self.limit:  # sizes that are no longer asked for would stay for good
                self.release()
            return self.make(size), []

    def give(self, buffer: Buffer) -> None:
        """Take back the memory of a buffer that is being dropped."""
        used = (buffer.written, *(buffer.reads or {}).values())
        tickets = [ticket for ticket in used if ticket is not None and not ticket.time]
        self.blocks[buffer.nbytes].append((buffer.address, tickets))

    def release(self) -> None:
        """Give every block back to the driver."""
        with streams.lock:
            for blocks in list(self.blocks.values()):
                while blocks:
                    address, tickets = blocks.pop()
                    for ticket in tickets:
                        ticket.wait()
                    self.free(address)


class GpuBuffer(RemoteBuffer):
    """Memory of a GPU. Its `memory` is the pool that it goes back to, or a foreign owner."""

    def __init__(self, gpu: Gpu, owner: Any, block: Block, nbytes: int, counted: Device) -> None:
        super().__init__(owner, nbytes, counted, block[0])
        self.gpu = gpu
        self.reads = {ticket.stream: ticket for ticket in sorted(block[1], key=lambda t: t.number)}

    def __del__(self) -> None:
        self.device.used -= self.nbytes
        if type(self.memory) is Pool:
            self.memory.give(self)

    def read(self, offset: int, nbytes: int) -> Array:
        if self.written is not None:
            self.written.wait()
        return self.gpu.copy_out(self.address + offset, nbytes)


class PinnedBuffer(Buffer):
    """Host memory that a GPU copies to and from while the host goes on."""

    def __init__(self, pool: Pool, address: int, nbytes: int, device: Device) -> None:
        self.pool, self.address, self.device = pool, address, device
        self.__array_interface__ = {"shape": (nbytes,), "typestr": "|u1", "data": (address, False)}
        self._nbytes = nbytes
        device.charge(nbytes)

    def __del__(self) -> None:
        self.device.used -= self._nbytes
        self.pool.give(self)

    @property
    def nbytes(self) -> int:
        return self._nbytes

    @property
    def memory(self) -> Array:  # type: ignore[override]
        """A new array each time, which holds the buffer, since the pool must not reuse it."""
        return np.asarray(self)
