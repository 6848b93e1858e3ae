"""Streams: ordered queues of plans, each served by a native worker.

A buffer carries the ticket of its last write and of later reads. A launch waits for the tickets
that it conflicts with, so that work is in order whether or not the user asked for a wait.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import itertools
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any

from sampan.engine.codegen import queues, scheduler
from sampan.engine.runtime import timeline
from sampan.engine.runtime.buffers import Arena, Buffer
from sampan.engine.runtime.devices import CPU, PINNED, Device

MAX_BYTES_IN_FLIGHT = 1 << 30  # of new results, for each stream; the host waits beyond that

_WAIT_SLICE = 50_000_000  # nanoseconds, so that Ctrl-C is seen

_handles = itertools.count(1)
_streams: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()
lock = threading.RLock()  # for every stream's bookkeeping and all stamps

in_use = False  # until some stream has run behind the host, no buffer has a stamp


def _pool() -> Any:
    from sampan.engine.runtime.threads import pool  # which loads LLVM

    return pool()


class Ticket:
    """A point in a stream: it is reached when that many of the stream's commands are done."""

    def __init__(self, stream: Stream, number: int) -> None:
        self.stream = stream
        self.number = number
        self.follows = stream.follows  # never changed in place, so it is a snapshot
        self.time = 0  # when it was reached, in nanoseconds, once someone has noticed

    def is_reached(self) -> bool:
        """Whether the stream has come this far."""
        self.stream.retire()
        return self.time > 0

    def wait(self, waiter: Stream | None = None) -> None:
        """Block until it has: for the host's own sake, or for a stream whose work it will do."""
        if self.is_reached():
            return
        began = time.monotonic_ns()
        while not self.is_reached():
            self.stream.pause(self, began)
        if timeline.active:
            timeline.note_wait(self, waiter, began, None)

    def nanoseconds_since(self, earlier: Ticket) -> float:
        """The time between two marks that have been reached."""
        return self.time - earlier.time


class Stream:
    """A queue of one device. The CPU's default stream is `inline`: its caller does the work."""

    def __init__(self, device: Device, urgent: bool = False, inline: bool = False) -> None:
        self.device, self.urgent, self.inline = device, urgent, inline
        self.handle = self.raw = next(_handles)  # programs see `raw`, which a driver may choose
        self.name = f"stream {self.handle} of {device}"
        self.arena = Arena()
        self.follows: dict[int, int] = {}  # for other streams' handles, how far they are by now
        self.last: Ticket | None = None
        self._awaited: list[Ticket] = []  # by an inline stream, before its next work
        self._in_flight: deque[tuple[Ticket, Any, int]] = deque()
        self._bytes_in_flight = 0
        self._queue = (ctypes.c_int64 * queues.QUEUE_WORDS)()
        self._queue[queues.FIRST_BOARD] = self.first_board = scheduler.first_board(urgent)
        self.counter = ctypes.addressof(self._queue) + 8 * queues.DONE
        self._has_worker = False
        _streams[self.handle] = self

    def __repr__(self) -> str:
        return self.name

    def pause(self, ticket: Ticket, since: int) -> None:
        """Let a little time pass, or less if one of its tickets is reached."""
        pool = _pool()
        pool.reach(pool.address, self.counter, ticket.number, _WAIT_SLICE)

    def post(self, fields: dict[int, int], keep: Any = None, nbytes: int = 0) -> Ticket:
        """Append a command. What it needs, `keep`, stays alive until it is done."""
        pool = _pool()
        with lock:
            start_using()
            self.retire()
            while self._in_flight and (
                len(self._in_flight) >= queues.RING_COMMANDS
                or self._bytes_in_flight + nbytes > MAX_BYTES_IN_FLIGHT
            ):
                self._in_flight[0][0].wait()
            ticket = self.last = Ticket(self, self._queue[queues.POSTED] + 1)
            at = self._slot(ticket)
            for field in range(queues.COMMAND_WORDS):
                self._queue[at + field] = fields.get(field, 0)
            self._in_flight.append((ticket, keep, nbytes))
            self._bytes_in_flight += nbytes
            pool.advance(pool.address, ctypes.addressof(self._queue), ticket.number)
            if not self._has_worker:
                self._has_worker = True
                threading.Thread(target=self._serve, name=f"sampan {self}", daemon=True).start()
        return ticket

    def _slot(self, ticket: Ticket) -> int:
        return queues.RING + (ticket.number - 1) % queues.RING_COMMANDS * queues.COMMAND_WORDS

    def _serve(self) -> None:
        pool = _pool()
        while True:
            pool.serve(pool.address, ctypes.addressof(self._queue))
            # Whoever holds the lock may be waiting for this very worker.
            if lock.acquire(blocking=False):
                try:
                    self.retire()
                    if not self._in_flight:
                        self._has_worker = False
                        return
                finally:
                    lock.release()

    def retire(self) -> None:
        """Take note of the commands that are done, and let go of their buffers."""
        with lock:
            done = self._queue[queues.DONE]
            while self._in_flight and self._in_flight[0][0].number <= done:
                ticket, _, nbytes = self._in_flight.popleft()
                ticket.time = self._queue[self._slot(ticket) + queues.ENDED]
                self._bytes_in_flight -= nbytes
            if not self._in_flight:
                self.last = None

    def mark(self) -> Ticket:
        """A ticket for all that was asked of the stream so far, timed when that is done."""
        if not self.inline:
            return self.post({})
        self.synchronize()
        ticket = Ticket(self, 0)
        ticket.time = time.monotonic_ns()
        return ticket

    def wait_for(self, tickets: Iterable[Ticket]) -> None:
        """Hold back later work until these are reached, with no wait that others imply."""
        with lock:
            latest = {t.stream: t for t in sorted(tickets, key=lambda t: t.number)}
            for stream, ticket in latest.items():
                before = (self.follows, *(t.follows for t in latest.values() if t is not ticket))
                if stream is self or any(x.get(stream.handle, 0) >= ticket.number for x in before):
                    continue
                if self.inline:
                    self._awaited.append(ticket)
                    self._drop_reached()  # tiny operations never look, so the list would grow
                    continue
                if stream.device.backend is not self.device.backend:
                    ticket.wait(self)  # neither kind of queue can wait for the other
                    continue
                known = {**ticket.follows, stream.handle: ticket.number}
                self.follows = {
                    handle: max(n, self.follows.get(handle, 0))
                    for handle, n in (self.follows | known).items()
                    if handle in _streams
                }
                resumed = self.post_wait(ticket)
                if timeline.active:
                    timeline.note_wait(ticket, self, time.monotonic_ns(), resumed)

    def post_wait(self, ticket: Ticket) -> Ticket:
        """Append a wait for another stream."""
        fields = {queues.AWAITED: ticket.stream.counter, queues.AWAITED_VALUE: ticket.number}
        return self.post(fields, ticket)

    def _drop_reached(self, blocked: Ticket | None = None) -> None:
        with lock:
            awaited, self._awaited = self._awaited, []
            for ticket in awaited:
                if not ticket.is_reached():
                    self._awaited.append(ticket)
                elif timeline.active and ticket is not blocked:  # which has noted its own wait
                    timeline.note_wait(ticket, self, time.monotonic_ns(), None)

    def _outstanding(self) -> list[Ticket]:
        return [*self._awaited, *filter(None, [self.last])]

    def is_idle(self) -> bool:
        """Whether all that was asked of the stream is done."""
        return all(ticket.is_reached() for ticket in self._outstanding())

    def synchronize(self) -> None:
        """Block until it is."""
        if (last := self.last) is not None:
            last.wait()
        for ticket in tuple(self._awaited):
            blocked = None if ticket.is_reached() else ticket
            ticket.wait(self)
            self._drop_reached(blocked)

    def launch(self, run: Any) -> None:
        """Start a run in its turn. One that is not `deferred` is also waited for."""
        if not run.deferred:
            if in_use:
                self.synchronize()
                for ticket in hazards(run.inputs, run.overwritten()):
                    ticket.wait(self)
            run.finish(self.first_board)
            return
        with lock:
            if run.ticket is not None:
                return
            overwritten, code = run.overwritten(), run.code
            self.wait_for(hazards(run.inputs, overwritten))
            fields = {queues.STEPS: code.first_step, queues.STEP_COUNT: len(code.plan.steps)}
            fields[queues.TABLE] = ctypes.addressof(run.table)
            run.ticket = self.post(fields, run, sum(code.sizes))
            stamp(run.ticket, run.inputs, overwritten + run.new_buffers)


def new_stream(device: Device, urgent: bool = False, is_default: bool = False) -> Stream:
    """A stream of the kind that a device has."""
    if device.is_remote:
        return device.backend.new_stream(device, urgent, is_default)
    return Stream(device, urgent, inline=is_default and device is CPU)


@functools.cache
def default_stream(device: Device) -> Stream:
    """The stream that a device's work goes to unless another is chosen."""
    if device is PINNED:
        return default_stream(CPU)
    stream = new_stream(device, is_default=True)
    stream.name = f"the default stream of {device}"
    return stream


def all_streams() -> list[Stream]:
    """Every stream that is still held or still has work."""
    return list(_streams.values())


def stream_with_handle(handle: int) -> Stream | None:
    """The stream that a handle stands for."""
    return _streams.get(handle)


def synchronize_all() -> None:
    """Wait for every stream."""
    for stream in all_streams():
        stream.synchronize()


def _forget_workers() -> None:
    global lock
    lock = threading.RLock()
    for stream in all_streams():
        stream._has_worker = False


def start_using() -> None:
    """From now on, buffers may have stamps."""
    global in_use
    if not in_use:
        in_use = True
        atexit.register(synchronize_all)  # before the code and the memory of the work go away
        os.register_at_fork(before=synchronize_all, after_in_child=_forget_workers)


def hazards(read: Iterable[Buffer], overwritten: Iterable[Buffer]) -> list[Ticket]:
    """The writes to some work's inputs, and the reads of those that it writes over."""
    tickets = [buffer.written for buffer in read if buffer.written is not None]
    for buffer in overwritten:
        tickets += (buffer.reads or {}).values()
    return tickets


def stamp(ticket: Ticket, read: Iterable[Buffer], written: Iterable[Buffer]) -> None:
    """Note on some work's buffers when it will be done with them."""
    stream = ticket.stream
    for buffer in read:
        reads = buffer.reads or {}
        if stream not in reads:  # a weight must not keep every stream that ever read it
            reads = {reader: last for reader, last in reads.items() if not last.time}
        buffer.reads = {**reads, stream: ticket}
    for buffer in written:
        buffer.written, buffer.reads = ticket, None
