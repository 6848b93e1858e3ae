"""A GPU's streams and events.

Finalizers may run at any moment, even during a capture, so none of them calls the driver: streams
and events go back to lists, and serve again.
"""

from __future__ import annotations

import contextlib
import ctypes
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from sampan.engine.backends.cuda import cublas
from sampan.engine.backends.cuda.driver import Context, cu, is_forked
from sampan.engine.runtime import streams
from sampan.engine.runtime.buffers import Buffer
from sampan.engine.runtime.streams import Stream, Ticket

if TYPE_CHECKING:
    from sampan.engine.backends.cuda.gpu import Gpu

MAX_IN_FLIGHT = 32  # tickets of one stream; the host waits beyond that

_SPIN = 2_000_000  # nanoseconds for which a wait polls without a rest
_NAP = 1e-4


class Event:
    """One of the driver's, borrowed from `spare`."""

    def __init__(self, context: Context, spare: list[Any], timed: bool) -> None:
        flags = (
            cu.CUevent_flags.CU_EVENT_DEFAULT if timed else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING
        )
        self.spare = None
        self.handle = spare.pop() if spare else context.call(cu.cuEventCreate, int(flags))
        self.spare = spare

    def __del__(self) -> None:
        if self.spare is not None:
            self.spare.append(self.handle)


class Lane:
    """A stream of the driver, with the cuBLAS handle that belongs to it."""

    def __init__(self, gpu: Gpu, handle: Any) -> None:
        self.gpu, self.handle = gpu, handle
        self.blas = ctypes.c_void_p()
        self._workspace = 0

    def prepare_products(self, workspace: Buffer) -> None:
        """Without a workspace of ours, cuBLAS would allocate one, in a graph too."""
        self.gpu.context.activate()
        if not self.blas:
            cublas.call("cublasCreate_v2", ctypes.byref(self.blas))
        if self._workspace != workspace.address:
            cublas.call("cublasSetStream_v2", self.blas, int(self.handle))  # resets the workspace
            cublas.call("cublasSetWorkspace_v2", self.blas, workspace.address, workspace.nbytes)
            self._workspace = workspace.address

    def record(self, timed: bool = False) -> Event:
        """An event after the work so far."""
        event = Event(self.gpu.context, self.gpu.spare_events[timed], timed)
        self.gpu.context.call(cu.cuEventRecord, event.handle, self.handle)
        return event

    def wait(self, event: Event) -> None:
        """Hold back later work."""
        self.gpu.context.call(cu.cuStreamWaitEvent, self.handle, event.handle, 0)


class GpuTicket(Ticket):
    """An event. Its `time` is when the host noticed it; a mark also has the GPU's own."""

    stream: GpuStream

    def __init__(self, stream: GpuStream, number: int, timed: bool) -> None:
        super().__init__(stream, number)
        self.event: Event | None = stream.lane.record(timed)
        self.timed = timed

    def is_reached(self) -> bool:
        return self.time > 0 or super().is_reached()

    def nanoseconds_since(self, earlier: Ticket) -> float:
        if not isinstance(earlier, GpuTicket) or earlier.stream.gpu is not self.stream.gpu:
            raise RuntimeError("elapsed_time: both events must be recorded on one device")
        assert self.event is not None and earlier.event is not None
        events = earlier.event.handle, self.event.handle
        return 1e6 * self.stream.gpu.context.call(cu.cuEventElapsedTime, *events)


class GpuStream(Stream):
    """A queue that the driver serves. Its tickets are events."""

    def __init__(self, gpu: Gpu, lane: Lane, urgent: bool = False) -> None:
        super().__init__(gpu.device, urgent)
        self.gpu, self.lane, self.raw = gpu, lane, int(lane.handle)
        # By number: 0 serves its own plans, and the others the branches of graphs.
        self.arenas: dict[int, Buffer] = {}
        self.workspaces: dict[int, Buffer] = {}
        self._count = 0

    def scratch(self, branch: int, nbytes: int, products: bool) -> list[Buffer]:
        """An arena of at least so many bytes, and then cuBLAS's workspace if there are products."""
        with streams.lock:
            if branch not in self.arenas or self.arenas[branch].nbytes < nbytes:
                self.arenas.pop(branch, None)
                self.arenas[branch] = self.gpu.temporary(nbytes, self)
            if products and branch not in self.workspaces:
                size = cublas.workspace_bytes(self.gpu.context.properties.major)
                self.workspaces[branch] = self.gpu.temporary(size, self)
            return [self.arenas[branch], *([self.workspaces[branch]] if products else [])]

    def record(self, timed: bool = False) -> GpuTicket:
        """A ticket for the work so far."""
        with streams.lock:
            streams.start_using()
            self._count += 1
            ticket = self.last = GpuTicket(self, self._count, timed)
            self._in_flight.append((ticket, None, 0))
            return ticket

    @contextlib.contextmanager
    def using(self, read: list[Buffer], written: list[Buffer]) -> Iterator[None]:
        """A block that enqueues work on some buffers, after whatever that conflicts with."""
        with streams.lock:
            self.wait_for(streams.hazards(read + written, written))
            try:
                yield
            finally:
                streams.stamp(self.record(), read, written)

    def make_room(self) -> None:
        """Keep the host from running too far ahead, since what it uploads takes memory."""
        with streams.lock:
            oldest = (
                self._in_flight[-MAX_IN_FLIGHT][0] if len(self._in_flight) > MAX_IN_FLIGHT else None
            )
        if oldest is not None:
            oldest.wait()

    def mark(self) -> Ticket:
        self.make_room()
        return self.record(timed=True)

    def post_wait(self, ticket: Ticket) -> Ticket:
        assert isinstance(ticket, GpuTicket)
        if ticket.event is not None:
            self.lane.wait(ticket.event)
        return self.record()

    def wait_for(self, tickets: Iterable[Ticket]) -> None:
        waiting = [ticket for ticket in tickets if not ticket.time and ticket.stream is not self]
        if waiting:
            super().wait_for(waiting)

    def retire(self) -> None:
        with streams.lock:
            while self._in_flight:
                ticket: Any = self._in_flight[0][0]
                if not self.gpu.context.is_done(cu.cuEventQuery, ticket.event.handle):
                    return
                self._in_flight.popleft()
                ticket.time = time.monotonic_ns()
                ticket.event = ticket.event if ticket.timed else None
            self.last = None

    def pause(self, ticket: Ticket, since: int) -> None:
        time.sleep(0 if time.monotonic_ns() - since < _SPIN else _NAP)  # Ctrl-C is seen meanwhile

    def is_idle(self) -> bool:
        return self.gpu.context.is_done(cu.cuStreamQuery, self.lane.handle)

    def synchronize(self) -> None:
        if not is_forked():  # where this is called at exit, for work that is the parent's
            super().synchronize()

    def launch(self, run: Any) -> None:
        self.make_room()
        run.finish()
