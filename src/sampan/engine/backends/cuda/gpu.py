"""One GPU: its streams, its memory and kernels, and copies to and from it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.engine.backends.cuda.driver import Context, cu
from sampan.engine.backends.cuda.memory import GpuBuffer, PinnedBuffer, Pool
from sampan.engine.backends.cuda.queues import GpuStream, Lane
from sampan.engine.runtime import streams
from sampan.engine.runtime.buffers import Array, Buffer, size_class
from sampan.engine.runtime.devices import Device

if TYPE_CHECKING:
    from sampan.engine.backends.cuda.schedule import GridKernel

STAGED_BYTES = 16 << 20  # of one piece of a copy from pageable memory
PINNED_LIMIT = 512 << 20  # bytes of freed page-locked memory kept for reuse

_SMALLEST = 512  # the driver's own granularity


class Gpu:
    """Nothing here touches the GPU until it is used."""

    def __init__(self, index: int, backend: Any) -> None:
        self.context = context = Context(index)
        self.device = Device("gpu", index, backend)
        self.overhead = Device("temporaries", index)  # counts the memory that is no tensor's
        portable = cu.CU_MEMHOSTALLOC_PORTABLE
        self.pool = Pool(
            self._new_memory,
            functools.partial(context.call, cu.cuMemFree),
            context.properties.total_memory // 2,
        )
        self.pinned = Pool(
            lambda size: int(context.call(cu.cuMemHostAlloc, size, portable)),
            functools.partial(context.call, cu.cuMemFreeHost),
            PINNED_LIMIT,
        )
        context.reclaim = self.release
        self.spare_events: tuple[list[Any], list[Any]] = ([], [])  # without and with timing
        self.spare_lanes: tuple[list[Lane], list[Lane]] = ([], [])  # normal and urgent
        self.dropped_graphs: list[Any] = []
        self._functions: dict[GridKernel, Any] = {}

    # Streams

    def lane(self, urgent: bool = False) -> Lane:
        """A stream of the driver that is not in use, and never waits for the default one."""
        if self.spare_lanes[urgent]:
            return self.spare_lanes[urgent].pop()
        priority = self.context.call(cu.cuCtxGetStreamPriorityRange)[urgent]
        flags = int(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        return Lane(self, self.context.call(cu.cuStreamCreateWithPriority, flags, priority))

    def new_stream(self, urgent: bool = False) -> GpuStream:
        """A stream with a lane of its own."""
        with streams.lock:
            stream = GpuStream(self, self.lane(urgent), urgent)
        weakref.finalize(stream, self.spare_lanes[urgent].append, stream.lane).atexit = False
        return stream

    @functools.cached_property
    def incoming(self) -> GpuStream:
        """For copies to the GPU, which so overlap its work."""
        stream = self.new_stream()
        stream.name = f"the uploads of {self.device}"
        return stream

    @functools.cached_property
    def outgoing(self) -> GpuStream:
        """For copies to pinned memory."""
        stream = self.new_stream()
        stream.name = f"the downloads of {self.device}"
        return stream

    @functools.cached_property
    def _reading(self) -> Lane:
        return self.lane()  # never has to wait, so neither does the host for long

    # Memory

    def _new_memory(self, size: int) -> int:
        try:
            return int(self.context.call(cu.cuMemAlloc, size))
        except MemoryError:
            free, total = self.context.call(cu.cuMemGetInfo)
            raise MemoryError(
                f"cannot allocate {size:,} bytes on {self.device}: {free:,} of its {total:,} are "
                f"free, tensors hold {self.device.used:,} and temporaries {self.overhead.used:,}"
            ) from None

    def allocate(self, nbytes: int, stream: GpuStream, counted: Device | None = None) -> GpuBuffer:
        """Memory for a stream's next work."""
        size = -(-size_class(nbytes) // _SMALLEST) * _SMALLEST
        if size > self.context.properties.total_memory:
            raise MemoryError(f"cannot allocate {size:,} bytes: {self.device} is smaller than that")
        return GpuBuffer(
            self, self.pool, self.pool.take(size, stream), size, counted or self.device
        )

    def temporary(self, nbytes: int, stream: GpuStream) -> GpuBuffer:
        """The same, for what is no tensor."""
        return self.allocate(nbytes, stream, self.overhead)

    def allocate_pinned(self, nbytes: int, counted: Device) -> PinnedBuffer:
        """Page-locked memory, which the driver is slow to make: similar sizes share it."""
        size = max(
            size_class(nbytes) if nbytes > STAGED_BYTES else 1 << (nbytes - 1).bit_length(), 4096
        )
        return PinnedBuffer(self.pinned, self.pinned.take(size, None)[0], size, counted)

    def release(self) -> None:
        """Give back the memory and the graphs that nothing uses."""
        self.destroy_dropped_graphs()
        self.pool.release()
        self.pinned.release()

    def destroy_dropped_graphs(self) -> None:
        """The driver lets one that is still running finish."""
        with streams.lock:
            while self.dropped_graphs:
                self.context.call(cu.cuGraphExecDestroy, self.dropped_graphs.pop())

    # Copies

    def copy_in(self, stream: GpuStream, target: Buffer, offset: int, data: Array) -> None:
        """Write bytes in a stream's turn. They have been taken from `data` when this returns."""
        for start in range(0, len(data), STAGED_BYTES):
            piece = data[start : start + STAGED_BYTES]
            stream.make_room()
            staged = self.allocate_pinned(len(piece), _STAGING)
            staged.memory[: len(piece)] = piece
            arguments = target.address + offset + start, staged.address, len(piece)
            self.enqueue(stream, [staged], [target], cu.cuMemcpyHtoDAsync, *arguments)

    def copy_out(self, address: int, nbytes: int) -> Array:
        """Read bytes that have been computed."""
        data = np.empty(nbytes, np.uint8)
        if nbytes:
            with streams.lock:
                lane = self._reading.handle
            self.context.call(cu.cuMemcpyDtoHAsync, data.ctypes.data, address, nbytes, lane)
            self.context.call(cu.cuStreamSynchronize, lane)
        return data

    def copy(self, stream: GpuStream, target: Buffer, source: Buffer, nbytes: int) -> None:
        """Fill a buffer of this GPU from any other, in a stream's turn."""
        if not nbytes:
            return
        addresses = target.address, source.address
        if isinstance(source, PinnedBuffer):
            self.enqueue(stream, [source], [target], cu.cuMemcpyHtoDAsync, *addresses, nbytes)
        elif not isinstance(source, GpuBuffer):
            self.copy_in(stream, target, 0, source.read(0, nbytes))
        elif source.gpu is self:
            self.enqueue(stream, [source], [target], cu.cuMemcpyDtoDAsync, *addresses, nbytes)
        else:
            ends = target.address, self.context.handle, source.address, source.gpu.context.handle
            self.enqueue(stream, [source], [target], cu.cuMemcpyPeerAsync, *ends, nbytes)

    def enqueue(
        self,
        stream: GpuStream,
        read: list[Buffer],
        written: list[Buffer],
        function: Callable[..., Any],
        *args: Any,
    ) -> None:
        """Call a function of the driver whose last argument is the stream, in the buffers' turn."""
        with stream.using(read, written):
            self.context.call(function, *args, stream.lane.handle)

    # Kernels

    def function(self, kernel: GridKernel) -> Any:
        """The driver's handle for a kernel, which stays loaded since graphs may hold it."""
        from sampan.engine.backends.cuda.ptx import ptx  # which loads LLVM

        with streams.lock:
            if kernel not in self._functions:
                module = self.context.call(cu.cuModuleLoadData, ptx(kernel) + b"\0")
                self._functions[kernel] = self.context.call(
                    cu.cuModuleGetFunction, module, b"kernel"
                )
            return self._functions[kernel]


_STAGING = Device("staging")  # so that it is not counted as pinned tensors
