"""Running a plan on a GPU: its steps are a list of calls, whose arguments lie in one array."""

from __future__ import annotations

import ctypes
import functools
import itertools
import operator
import struct
import time
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from sampan.engine import settings
from sampan.engine.backends.cuda import cublas, driver
from sampan.engine.backends.cuda.driver import cu
from sampan.engine.backends.cuda.gpu import Gpu
from sampan.engine.backends.cuda.products import ProductStep
from sampan.engine.backends.cuda.queues import GpuStream, Lane
from sampan.engine.backends.cuda.schedule import BLOCK, FIRST_CHECK, STATUS, KernelStep, Word
from sampan.engine.codegen.kernels import ARENA, FIRST_BUFFER
from sampan.engine.compiler.plan import HostArray, HostStep, Plan
from sampan.engine.ir.views import Order
from sampan.engine.runtime import debug, timeline
from sampan.engine.runtime.buffers import Array, Buffer, span, strided
from sampan.engine.runtime.replay import call_host, failed_check, shifts_of, spans
from sampan.engine.runtime.streams import Ticket

Call = tuple[Any, ...]  # a function and its arguments

_STATUS_BYTES = 24
_SUCCESSES = (0, (driver.SUCCESS,))  # as cuBLAS and the driver say it
_NOTHING: Call = (int,)


def issue(calls: Sequence[Call], done: list[Any]) -> None:
    """Make the calls that `done` has no entry for yet."""
    while len(done) < len(calls):
        # In one C call, so that no interrupt can come between a launch and its record.
        statuses = itertools.starmap(operator.call, calls[len(done) :])
        done.extend(itertools.takewhile(_SUCCESSES.__contains__, statuses))
        if len(done) < len(calls):  # that one was refused: ask again, to learn why
            function, *arguments = calls[len(done)]
            status = function(*arguments)
            (cublas.check if isinstance(status, int) else driver.results)(function, status)
            done.append(status)


def new_status(stream: GpuStream) -> Buffer:
    """Where checks report, with nothing reported."""
    status = stream.gpu.temporary(_STATUS_BYTES, stream)
    clear_status(status, stream)
    return status


def clear_status(status: Buffer, stream: GpuStream) -> None:
    """Forget a failure."""
    stream.gpu.enqueue(stream, [], [status], cu.cuMemsetD8Async, status.address, 0, _STATUS_BYTES)


def read_status(status: Buffer) -> tuple[int, int]:
    """The number of the check that failed, or 0, and the bits of the value that it found."""
    number, low, high = struct.unpack("=qI4xi4x", status.read(0, _STATUS_BYTES).data)
    return number, high << 32 | low


class Executable:
    """A plan with its kernels loaded on one GPU. Use its words only under the streams' lock."""

    def __init__(self, plan: Plan, gpu: Gpu, inputs: int, formats: str) -> None:
        self.plan, self.gpu, self.inputs, self.formats = plan, gpu, inputs, formats
        self.steps: Sequence[Any] = cast(Any, plan.steps)
        addresses = FIRST_BUFFER + inputs + len(plan.new_buffers)
        self.packer = struct.Struct(f"={addresses}q{formats}{len(plan.shifts) + len(formats)}q")
        self.functions = {
            s.kernel: gpu.function(s.kernel) for s in self.steps if isinstance(s, KernelStep)
        }
        self.host_steps = [i for i, step in enumerate(self.steps) if isinstance(step, HostStep)]
        self.has_host_steps = bool(self.host_steps)
        self.has_products = any(isinstance(step, ProductStep) for step in self.steps)

        words: list[Word] = []
        self.starts = []
        for step in self.steps:
            self.starts.append(len(words))
            if not isinstance(step, HostStep):
                words += (
                    step.words if isinstance(step, KernelStep) else [x.address for x in step[:3]]
                )
        slots, constants, shifts = np.array(words, np.int64).reshape(-1, 3).T
        self.words, self.varying = constants.copy(), np.flatnonzero(slots)
        self.parts = slots[self.varying], constants[self.varying], shifts[self.varying]
        # A launch takes the address of a list of its arguments' addresses.
        self.arguments = self.words.ctypes.data + 8 * np.array(self.starts, np.int64)
        self.nbytes = 160 * len(words) + 1024 * len(self.steps)
        self._calls: dict[tuple[Lane, bool], list[Call]] = {}

    @functools.cached_property
    def step_names(self) -> list[str]:
        """For a profile."""
        return [debug.step_name(step) for step in self.plan.steps]

    def run(self, *arguments: Any) -> Run:
        """A run of it."""
        return Run(self, *arguments)

    def table(
        self,
        buffers: Sequence[Buffer],
        scalars: Sequence[float],
        arena: Buffer,
        status: Buffer | None,
        first_check: int = 0,
        sources: Sequence[int] = (),
    ) -> Array:
        """What one run's words are made from. `sources` has 0 or an address for each scalar."""
        head = [0] * FIRST_BUFFER
        head[STATUS], head[FIRST_CHECK] = 0 if status is None else status.address, first_check
        head[ARENA] = arena.address
        addresses, shifts = [buffer.address for buffer in buffers], shifts_of(self.plan, scalars)
        tail = sources[::-1] or [0] * len(scalars)
        return np.frombuffer(
            self.packer.pack(*head, *addresses, *scalars, *shifts, *tail), np.int64
        )

    def bound(self, table: Array, lane: Lane) -> list[Call]:
        """A call for each step, good until the next use. Without a status, checks are left out."""
        slots, constants, shifts = self.parts
        self.words[self.varying] = table[slots] + constants + table[shifts]
        key = lane, bool(table[STATUS])
        if key not in self._calls:
            self._calls[key] = [self._call(number, *key) for number in range(len(self.steps))]
        self.gpu.context.activate()
        return self._calls[key]

    def _call(self, number: int, lane: Lane, checks: bool) -> Call:
        step, start = self.steps[number], self.starts[number]
        if isinstance(step, ProductStep):
            words = self.words[start:].data
            addresses = [ctypes.c_void_p.from_buffer(words, 8 * i) for i in range(3)]
            return cublas.product_call(step, lane.blas, addresses)
        if isinstance(step, HostStep) or (step.is_check and not checks):
            return _NOTHING
        shape = (step.blocks, 1, 1, BLOCK, 1, 1)
        arguments = self.arguments.ctypes.data + 8 * number
        return cu.cuLaunchKernel, self.functions[step.kernel], *shape, 0, lane.handle, arguments, 0


class Run:
    """One run of a plan. Unless it `waits`, its indices have been checked on the host."""

    def __init__(
        self,
        code: Executable,
        inputs: list[Buffer],
        scalars: Sequence[float],
        stream: GpuStream,
        lines: Mapping[int, str],
        waits: bool,
    ) -> None:
        self.code, self.stream, self.lines, self.waits = code, stream, lines, waits
        plan, gpu, device = code.plan, stream.gpu, stream.device
        self.inputs = [x if x.device is device else x.moved_to(device) for x in inputs]
        new_buffers: list[Buffer] = [gpu.allocate(nbytes, stream) for nbytes in plan.new_buffers]
        self.buffers = self.inputs + new_buffers
        self.scratch = stream.scratch(
            0, 0 if code.has_host_steps else plan.arena_bytes, code.has_products
        )
        if code.has_host_steps:  # which may run Sampan itself
            self.scratch[0] = gpu.temporary(plan.arena_bytes, stream)
        self.status = new_status(stream) if waits and plan.checks else None
        self.written = [*new_buffers, *self.scratch, *filter(None, [self.status])]
        self.written += [self.inputs[number] for number in plan.overwrites]
        self.table = code.table(self.buffers, scalars, self.scratch[0], self.status)
        self.done: list[Any] = []  # an entry for each step
        self.marks: dict[int, Ticket] | None = {} if settings.debug or timeline.active else None

    def has_begun(self) -> bool:
        return bool(self.done)

    def results(self) -> list[tuple[Buffer, Order | None]]:
        return [(self.buffers[number], order) for number, order in self.code.plan.outputs]

    def finish(self) -> None:
        """Enqueue the work, with each host step in its turn."""
        for number in self.code.host_steps:
            if len(self.done) <= number:
                self._enqueue(number)
                self._wait()
                self._call_host(self.code.steps[number])
        self._enqueue(len(self.code.steps))
        if self.waits or self.marks is not None:
            self._wait()
        if self.marks:
            self._report(self.marks)

    def _enqueue(self, end: int) -> None:
        stream = self.stream
        with stream.using(self.inputs, self.written):
            if self.code.has_products:
                stream.lane.prepare_products(self.scratch[1])
            calls = self.code.bound(self.table, stream.lane)[:end]
            if self.marks is None:
                issue(calls, self.done)
                return
            for number in range(len(self.done), end + 1):
                issue(calls[:number], self.done)
                self.marks[number] = stream.record(timed=True)

    def _wait(self) -> None:
        self.stream.synchronize()
        if self.status is not None:
            number, bits = read_status(self.status)
            if number:
                raise failed_check(self.code.plan, number, bits, self.lines)

    def _stretch(self, x: HostArray) -> tuple[int, int, int]:
        """The address and the size of the memory that an array reaches, and its offset there."""
        (slot, offset, shift), size = x.address, x.dtype.itemsize
        first, count = (0, 0) if 0 in x.view.shape else span(x.view)
        return (
            int(self.table[slot] + self.table[shift]) + offset + first * size,
            count * size,
            -first,
        )

    def _call_host(self, step: HostStep) -> None:
        def array(x: HostArray, memory: Array) -> Array:
            return strided(memory, x.dtype.numpy, x.view._replace(offset=self._stretch(x)[2]))

        gpu, outputs = self.stream.gpu, list(step.outputs.values())
        inputs = [array(x, gpu.copy_out(*self._stretch(x)[:2])) for x in step.inputs]
        results = [np.empty(self._stretch(x)[1], np.uint8) for x in outputs]
        call_host(step, inputs, map(array, outputs, results), self.lines)
        for x, result in zip(outputs, results, strict=True):
            slot = x.address[0]
            target = self.scratch[0] if slot == ARENA else self.buffers[slot - FIRST_BUFFER]
            gpu.copy_in(self.stream, target, self._stretch(x)[0] - target.address, result)
        self.done.append(None)

    def _report(self, marks: dict[int, Ticket]) -> None:
        """The GPU's clock is not the host's: the run is shown as having ended just now."""
        last, now = marks[len(self.code.steps)], time.monotonic_ns()
        times = [now - round(last.nanoseconds_since(marks[i])) for i in sorted(marks)]
        clock = np.array(list(itertools.pairwise(times)), np.int64).reshape(-1, 2)
        lane = timeline.lane_of(self.stream)
        timeline.note(functools.partial(spans, self.code, clock, lane, self.lines))
        if settings.debug:
            debug.report_times(self.code.plan.steps, (np.diff(clock).ravel() * 1e-9).tolist())
