"""Running a plan: one native call, unless it is long or has host steps."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import struct
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.engine import settings
from sampan.engine.codegen.kernels import (
    CULPRIT,
    FAILED,
    FIRST_BUFFER,
    PRODUCT_WORDS,
    SCRATCH_BYTES,
    ProductKernel,
)
from sampan.engine.codegen.scheduler import STEP_WORDS
from sampan.engine.codegen.target import Target
from sampan.engine.compiler.plan import HostArray, HostStep, Kept, Launch, Plan
from sampan.engine.ir.views import Order, View, physical_offset
from sampan.engine.runtime import debug, timeline
from sampan.engine.runtime.buffers import Arena, Array, Buffer, allocate, size_class, strided
from sampan.engine.runtime.devices import CPU
from sampan.engine.runtime.loader import library
from sampan.engine.runtime.streams import Stream, Ticket, default_stream
from sampan.engine.runtime.threads import pool

STRETCH_WORK = 1 << 27  # elements, or about 50 ms, after which Python may take a signal

_EPILOGUE_WORD = 9 + PRODUCT_WORDS.index("epilogue")


class Stopped(Exception):
    """A plan met bad data in the operation at `position`, and has changed none of its inputs."""

    def __init__(self, position: int, error: Exception, lines: Mapping[int, str]) -> None:
        if position in lines and len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (f"{error.args[0]} (at {lines[position]})",)
        self.position = position
        self.error = error


def failed_check(plan: Plan, number: int, bits: int, lines: Mapping[int, str]) -> Stopped:
    """What to raise when a check has found the value with these bits."""
    (error, message, _, position), is_float = plan.checks[number - 1]
    culprit = np.int64(bits)
    text = message.format(f"{culprit.view('float64'):.8g}" if is_float else culprit)
    return Stopped(position, error(text), lines)


def call_host(
    step: HostStep, inputs: Iterable[Array], outputs: Iterable[Array], lines: Mapping[int, str]
) -> None:
    """Fill the arrays of a host step's results."""
    try:
        with np.errstate(all="ignore"):
            results = step.call.function(*inputs)
            results = results if isinstance(results, tuple | list) else (results,)
            for position, output in zip(step.outputs, outputs, strict=True):
                np.copyto(output, np.reshape(results[position], output.shape), casting="unsafe")
    except Exception as error:
        raise Stopped(step.call.position, error, lines) from None


def shifts_of(plan: Plan, scalars: Sequence[float]) -> list[int]:
    """The offsets, in bytes, that a run's scalars stand for."""
    return [
        physical_offset(int(scalars[scalar]), shape, strides) * itemsize
        for scalar, shape, strides, itemsize in plan.shifts
    ]


def _stretches(steps: Sequence[Launch | HostStep]) -> list[tuple[int, int]]:
    """The steps of each native call. A host step stands alone."""
    cuts, work = {0, len(steps)}, 0
    for number, step in enumerate(steps):
        if isinstance(step, HostStep):
            cuts.update((number, number + 1))
            continue
        work += math.prod(step.sizes) // (32 if isinstance(step.kernel, ProductKernel) else 1)
        if work >= STRETCH_WORK:
            cuts.add(number + 1)
            work = 0
    return list(itertools.pairwise(sorted(cuts)))


class _ThreadArena(Arena, threading.local):
    """For the plans that this thread runs itself."""


thread_arena = _ThreadArena()


class Executable:
    """A plan with its kernels loaded. It holds nothing of any one run, so threads can share it."""

    def __init__(self, plan: Plan, target: Target, inputs: int, scalar_formats: str) -> None:
        self.plan = plan
        made = len(plan.new_buffers) - len(plan.kept)
        self.sizes = [size_class(nbytes) for nbytes in plan.new_buffers[:made]]
        pairs = zip(plan.kept, plan.new_buffers[made:], strict=True)
        self.forms = [_PackedForm(kept, nbytes, target) for kept, nbytes in pairs]
        addresses = FIRST_BUFFER + inputs + len(plan.new_buffers)
        self.packer = struct.Struct(f"={addresses}q{scalar_formats}{len(plan.shifts)}q")
        self.table_type = ctypes.c_int64 * (self.packer.size // 8)
        self.libraries: list[Any] = []  # which keeps them loaded
        words: list[int] = []
        steps = []
        for step in plan.steps:
            if isinstance(step, HostStep):
                steps.append((0, 0, 0))
                continue
            steps.append((self._load(step.kernel, target), len(words), step.tasks))
            words += step.args
            if step.epilogue is not None:
                words[steps[-1][1] + _EPILOGUE_WORD] = self._load(step.epilogue, target)
        try:
            self.args = np.array(words, np.int64)
            self.steps = np.array(steps, np.int64).reshape(-1, STEP_WORDS)
        except OverflowError:
            raise MemoryError("cannot allocate a tensor of 2**63 bytes or more") from None
        self.steps[:, 1] = self.args.ctypes.data + 8 * self.steps[:, 1]
        self.first_step = self.steps.ctypes.data
        self.stretches = _stretches(plan.steps)
        self.has_host_steps = any([isinstance(step, HostStep) for step in plan.steps])
        self.nbytes = 48 * len(words) + 1024 * len(steps)

    @functools.cached_property
    def step_names(self) -> list[str]:
        """For a profile."""
        return [debug.step_name(step) for step in self.plan.steps]

    def _load(self, kernel: Any, target: Target) -> int:
        self.libraries.append(library(kernel, target))
        return self.libraries[-1]["kernel"]


class _PackedForm:
    """Finds the packed form of a weight, which all plans share, or makes it on this thread."""

    def __init__(self, kept: Kept, nbytes: int, target: Target) -> None:
        (self.input, self.launch), self.nbytes, self.target = kept, nbytes, target
        self.key = f"{target} {self.launch}"  # text, whose hash is not worked out at every run

    @functools.cached_property
    def _code(self) -> Executable:
        plan = Plan([self.launch], [self.nbytes], [], [], SCRATCH_BYTES, [], [], [0])
        return Executable(plan, self.target, 1, "")

    def among(self, inputs: list[Buffer]) -> Buffer:
        weight = inputs[self.input]
        # Taken before the weight is read, so that a write meanwhile drops what is added here.
        forms = weight.packed
        if forms is None:
            forms = weight.packed = {}
        if self.key not in forms:
            if weight.written is not None:
                weight.written.wait()
            stream = default_stream(CPU)
            run = Run(self._code, [weight], (), stream, {}, True)
            run.finish(stream.first_board)
            forms[self.key] = run.new_buffers[0]
        return forms[self.key]


class Run:
    """One run of a plan, for `Stream.launch`.

    It is `deferred` to the stream's worker unless the caller `waits`, as it must if the run may
    fail. After an interrupt, launching it again carries on where it was.
    """

    ticket: Ticket | None = None
    clock: Array | None = None  # when each step began and ended, if anyone wants to know

    def __init__(
        self,
        code: Executable,
        inputs: list[Buffer],
        scalars: Sequence[float],
        stream: Stream,
        lines: Mapping[int, str],
        waits: bool,
    ) -> None:
        self.code, self.inputs, self.lines, plan = code, inputs, lines, code.plan
        self.deferred = not (stream.inline or waits or code.has_host_steps or settings.debug)
        self.new_buffers = [allocate(size, stream.device) for size in code.sizes]
        if code.forms:
            self.new_buffers += [form.among(inputs) for form in code.forms]
        self.arena = (stream.arena if self.deferred else thread_arena).reserve(plan.arena_bytes)
        clock = 0
        if settings.debug or timeline.active:
            self.clock = np.zeros((len(plan.steps), 2), np.int64)
            clock = self.clock.ctypes.data
            lane = timeline.lane_of(stream)
            timeline.note(functools.partial(spans, code, self.clock, lane, lines), self)
        shifts = shifts_of(plan, scalars)
        self.buffers = inputs + self.new_buffers
        head = (0, 0, 0, clock, code.first_step, self.arena.address)
        words = code.packer.pack(*head, *[b.address for b in self.buffers], *scalars, *shifts)
        self.table = code.table_type.from_buffer_copy(words)
        self._finished: list[None] = []  # an entry for each stretch of steps

    def has_begun(self) -> bool:
        """Whether any of the work is done or on its way."""
        return bool(self._finished) or self.ticket is not None

    def is_half_done(self) -> bool:
        """Whether this thread has done some of the work, and there is more."""
        return 0 < len(self._finished) < len(self.code.stretches)

    def overwritten(self) -> list[Buffer]:
        """The inputs that it writes to."""
        return [self.inputs[number] for number in self.code.plan.overwrites]

    def results(self) -> list[tuple[Buffer, Order | None]]:
        """The outputs, each with its layout. A superseded input's buffer may be among them."""
        for number in self.code.plan.overwrites:
            self.inputs[number].packed = None
        return [(self.buffers[number], order) for number, order in self.code.plan.outputs]

    def finish(self, board: int) -> None:
        """Do the work on this thread."""
        plan, table, threads = self.code.plan, self.table, pool()
        for begin, end in self.code.stretches[len(self._finished) :]:
            if table[FAILED]:
                break
            step = plan.steps[begin]
            if isinstance(step, HostStep):
                self._call(step, begin)
                continue
            first = self.code.first_step + 8 * STEP_WORDS * begin
            arguments = (threads.address, first, end - begin, table, board)
            # In one C call, so that no interrupt can come between the work and its record.
            self._finished.extend(itertools.starmap(threads.run, (arguments,)))
        if table[FAILED] > 0:
            raise failed_check(plan, table[FAILED], table[CULPRIT], self.lines)
        table[FAILED] = -1  # if this is a signal's handler, the loop that it interrupted must stop
        if settings.debug and self.clock is not None:
            debug.report_times(plan.steps, (np.diff(self.clock).ravel() * 1e-9).tolist())

    def _call(self, step: HostStep, number: int) -> None:
        began = time.monotonic_ns()
        inputs, outputs = (
            [_array(x, self.table) for x in xs] for xs in (step.inputs, step.outputs.values())
        )
        held = thread_arena.memory
        try:
            thread_arena.release()  # the step may run Sampan itself, which then takes another
            call_host(step, inputs, outputs, self.lines)
        finally:
            thread_arena.memory = held
        self._finished.append(None)
        if self.clock is not None:
            self.clock[number] = began, time.monotonic_ns()


def spans(code: Any, clock: Array, lane: str, lines: Mapping[int, str]) -> Iterator[timeline.Span]:
    """The steps of any back end's executable that ran, given when each began and ended."""
    steps = zip(code.step_names, code.plan.positions, clock.tolist(), strict=True)
    for name, position, (begin, end) in steps:
        while position > 0 and position not in lines:  # an operation's reads come before it
            position -= 1
        if end:
            yield timeline.Span(name, lane, lines.get(position, ""), begin, end)


def _array(x: HostArray, table: Any) -> Array:
    (slot, offset, shift), (shape, strides, _), size = x.address, x.view, x.dtype.itemsize
    if 0 in shape:
        return np.empty(shape, x.dtype.numpy)
    reaches = [(n - 1) * s for n, s in zip(shape, strides, strict=True)]
    below = -sum(reach for reach in reaches if reach < 0)
    span = ctypes.c_char * ((sum(map(abs, reaches)) + 1) * size)
    memory = span.from_address(table[slot] + offset + table[shift] - below * size)
    return strided(
        np.frombuffer(memoryview(memory), np.uint8), x.dtype.numpy, View(shape, strides, below)
    )
