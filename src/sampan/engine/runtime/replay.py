"""Running a plan: one native call, unless it has host steps."""

from __future__ import annotations

import ctypes
import itertools
import struct
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine import settings
from sampan.engine.codegen.kernels import PRODUCT_WORDS
from sampan.engine.codegen.scheduler import STEP_WORDS
from sampan.engine.codegen.target import Target
from sampan.engine.compiler.plan import HostArray, HostStep, Plan
from sampan.engine.ir.views import Order, View, physical_offset
from sampan.engine.runtime import debug
from sampan.engine.runtime.buffers import (
    Array,
    Buffer,
    aligned_memory,
    allocate,
    size_class,
    strided,
)
from sampan.engine.runtime.loader import library
from sampan.engine.runtime.threads import pool

_EPILOGUE_WORD = 9 + PRODUCT_WORDS.index("epilogue")


class Stopped(Exception):
    """A plan met bad data in the operation at `position`, and has changed none of its inputs."""

    def __init__(self, position: int, cause: Exception | None = None) -> None:
        self.position = position
        self.cause = cause


class _Arena(threading.local):
    """The temporaries of whichever plan this thread is running."""

    buffer: Buffer | None = None

    def reserve(self, nbytes: int) -> Buffer:
        if self.buffer is None or len(self.buffer.memory) < nbytes:
            self.buffer = None
            self.buffer = Buffer(*aligned_memory(size_class(nbytes)))
        return self.buffer


_arena = _Arena()


def release_arena() -> None:
    """Give this thread's temporaries back to the system."""
    _arena.buffer = None


class Executable:
    """A plan with its kernels loaded. It holds nothing of any one run, so threads can share it."""

    def __init__(self, plan: Plan, target: Target, inputs: int, scalar_formats: str) -> None:
        self.plan = plan
        self.sizes = [size_class(nbytes) for nbytes in plan.new_buffers]
        addresses = 2 + inputs + len(self.sizes)
        self.table = struct.Struct(f"={addresses}q{scalar_formats}{len(plan.shifts)}q")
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
        self.args = np.array(words, np.int64)
        self.steps = np.array(steps, np.int64).reshape(-1, STEP_WORDS)
        self.steps[:, 1] = self.args.ctypes.data + 8 * self.steps[:, 1]
        self.first_step = self.steps.ctypes.data
        hosts = [i for i, step in enumerate(plan.steps) if isinstance(step, HostStep)]
        cuts = sorted({0, *hosts, *(i + 1 for i in hosts), len(steps)})
        self.stretches = list(itertools.pairwise(cuts))
        self.has_host_steps = bool(hosts)
        self.nbytes = 48 * len(words) + 1024 * len(steps)

    def _load(self, kernel: Any, target: Target) -> int:
        self.libraries.append(library(kernel, target))
        return self.libraries[-1]["kernel"]


class Run:
    """One run of a plan. After an interrupt, `finish` carries on where it was."""

    def __init__(self, code: Executable, inputs: list[Buffer], scalars: Sequence[float]) -> None:
        self.code, plan = code, code.plan
        self.buffers = buffers = inputs + [allocate(size) for size in code.sizes]
        # A host step may run Sampan itself, so a plan that has one takes an arena of its own.
        size = plan.arena_bytes
        self.arena = allocate(size_class(size)) if code.has_host_steps else _arena.reserve(size)
        shifts = [
            physical_offset(int(scalars[scalar]), shape, strides) * itemsize
            for scalar, shape, strides, itemsize in plan.shifts
        ]
        addresses = [buffer.address for buffer in buffers]
        self.table = code.table.pack(0, self.arena.address, *addresses, *scalars, *shifts)
        self.stretches = code.stretches
        if settings.debug:
            self.stretches = list(itertools.pairwise(range(len(plan.steps) + 1)))
        self.outcomes: list[int] = []  # of the stretches that are done: 0, or a failed check

    def finish(self) -> list[tuple[Buffer, Order | None]]:
        """The results, each with its layout. A superseded input's buffer may be among them."""
        plan, outcomes, (walk, address) = self.code.plan, self.outcomes, pool()
        clock = [time.perf_counter()]
        for begin, end in self.stretches[len(outcomes) :]:
            if outcomes and outcomes[-1]:
                break
            step = plan.steps[begin]
            if isinstance(step, HostStep):
                outcomes.append(self._call(step))
            else:
                first = self.code.first_step + 8 * STEP_WORDS * begin
                # Through `map`, so that no interrupt can come between the call and its record.
                outcomes.extend(map(walk, (address,), (first,), (end - begin,), (self.table,)))
            clock.append(time.perf_counter())
        if outcomes and outcomes[-1]:
            raise Stopped(outcomes[-1] - 1)
        if settings.debug:
            debug.report_times(plan.steps, [b - a for a, b in itertools.pairwise(clock)])
        return [(self.buffers[number], order) for number, order in plan.outputs]

    def _call(self, step: HostStep) -> int:
        try:
            with np.errstate(all="ignore"):
                results = step.call.function(*(_array(x, self.table) for x in step.inputs))
                results = results if isinstance(results, tuple | list) else (results,)
                for number, x in step.outputs.items():
                    result = np.reshape(results[number], x.view.shape)
                    np.copyto(_array(x, self.table), result, casting="unsafe")
        except Exception as error:
            raise Stopped(step.call.position, error) from None
        return 0


def _array(x: HostArray, table: bytes) -> Array:
    (slot, offset, shift), (shape, strides, _), size = x.address, x.view, x.dtype.itemsize
    if 0 in shape:
        return np.empty(shape, x.dtype.numpy)
    words = memoryview(table).cast("q")
    reaches = [(n - 1) * s for n, s in zip(shape, strides, strict=True)]
    below = -sum(reach for reach in reaches if reach < 0)
    span = ctypes.c_char * ((sum(map(abs, reaches)) + 1) * size)
    memory = span.from_address(words[slot] + offset + words[shift] - below * size)
    return strided(np.frombuffer(memory, np.uint8), x.dtype.numpy, View(shape, strides, below))
