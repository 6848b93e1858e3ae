"""A recording as one graph of the driver, built from its finished plans.

A graph has fixed addresses, while a recording is tied to storages. So each storage that it reads
gets a home, which is where the graph leaves its next value too; a value that has been put elsewhere
meanwhile is copied home before a replay. The segments of each stream are a branch, and wait for
other branches only where they share memory.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sampan.engine import settings
from sampan.engine.backends.cuda import driver
from sampan.engine.backends.cuda.driver import cu
from sampan.engine.backends.cuda.planner import staying_in_place
from sampan.engine.backends.cuda.queues import Event, GpuStream, Lane
from sampan.engine.backends.cuda.run import (
    Executable,
    clear_status,
    issue,
    new_status,
    read_status,
)
from sampan.engine.ir.views import Order
from sampan.engine.runtime import streams, timeline
from sampan.engine.runtime.buffers import Buffer
from sampan.engine.runtime.lru import Cache
from sampan.engine.runtime.replay import Stopped, failed_check

# Those of `eager`, which is a layer above.
Storage: TypeAlias = Any
Segment: TypeAlias = Any
Values = dict[Storage, tuple[Buffer, Order | None]]

_GRAPHS_KEPT = 4  # for one recording: of several streams, or layouts of its inputs


class _Part(NamedTuple):
    """A segment with its memory."""

    segment: Segment
    code: Executable
    buffers: list[Buffer]
    branch: int
    first_check: int
    results: Values

    def written(self) -> list[Buffer]:
        overwritten = [self.buffers[number] for number in self.code.plan.overwrites]
        return overwritten + self.buffers[self.code.inputs :]


class _Graph:
    handle = None

    def __init__(self, segments: Sequence[Segment], stream: GpuStream) -> None:
        self.gpu, self.homes = stream.gpu, dict[Storage, Buffer]()
        self.parts = self._lay_out(segments, stream)
        self.needs: dict[int, tuple[int, bool]] = {}  # for each branch, as `scratch` takes them
        for part in self.parts:
            nbytes, products = self.needs.get(part.branch, (0, False))
            nbytes = max(nbytes, part.code.plan.arena_bytes)
            self.needs[part.branch] = nbytes, products or part.code.has_products
        self.scratch = self.scratch_of(stream)
        self.status = new_status(stream) if any(x.code.plan.checks for x in self.parts) else None
        self.live = list(dict.fromkeys(x for segment in segments for _, x in segment.live))
        self.packer = struct.Struct("".join("qd"[x.type.dtype.is_float] for x in self.live))
        self.numbers, self.uploaded = self.gpu.temporary(self.packer.size, stream), b""
        self.results = {s: value for part in self.parts for s, value in part.results.items()}
        self.read = [*self.homes.values(), self.numbers]
        self.written = [buffer for part in self.parts for buffer in part.written()]
        self.written += [x for each in self.scratch.values() for x in each]
        self.written += filter(None, [self.status])
        self._instantiate()

    def __del__(self) -> None:
        if self.handle is not None:
            self.gpu.dropped_graphs.append(self.handle)

    def scratch_of(self, stream: GpuStream) -> dict[int, list[Buffer]]:
        """All graphs on a stream share its memory for temporaries."""
        return {branch: stream.scratch(branch, *needs) for branch, needs in self.needs.items()}

    def _lay_out(self, segments: Sequence[Segment], stream: GpuStream) -> list[_Part]:
        # A failed check must stop all that follows it, so then nothing may run beside it.
        may_fail = any(segment.executable().plan.checks for segment in segments)
        branches: dict[Any, int] = {}
        values: Values = {}
        parts, first_check = [], 0
        for segment in segments:
            for storage in segment.inputs:
                if storage not in values:
                    home = storage.memory()
                    if home.device is not stream.device:
                        home = self.gpu.temporary(storage.type.nbytes, stream)
                    self.homes[storage], values[storage] = home, (home, storage.order)
            moving = segment.executable(orders=[values[s][1] for s in segment.inputs])
            plan = staying_in_place(moving.plan, moving.inputs, segment.replaces)
            code = Executable(plan, self.gpu, moving.inputs, moving.formats)
            buffers = [values[storage][0] for storage in segment.inputs]
            buffers += [self.gpu.allocate(nbytes, stream) for nbytes in plan.new_buffers]
            pairs = zip(segment.outputs, plan.outputs, strict=True)
            results = {storage: (buffers[number], order) for storage, (number, order) in pairs}
            values |= results
            branch = 0 if may_fail else branches.setdefault(segment.stream, len(branches))
            parts.append(_Part(segment, code, buffers, branch, first_check, results))
            first_check += len(plan.checks)
        return parts

    def _instantiate(self) -> None:
        # Relaxed, since cuBLAS may set something up when it first meets a shape.
        gpu, mode = self.gpu, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        with streams.lock:
            gpu.destroy_dropped_graphs()
            lanes = [gpu.lane() for _ in self.scratch]
            for lane, (_, *workspace) in zip(lanes, self.scratch.values(), strict=True):
                if workspace:
                    lane.prepare_products(*workspace)
            gpu.context.call(cu.cuStreamBeginCapture, lanes[0].handle, mode)
            try:
                self._enqueue(lanes)
            finally:
                ended = cu.cuStreamEndCapture(lanes[0].handle)
                gpu.spare_lanes[False].extend(lanes)
            graph = driver.results(cu.cuStreamEndCapture, ended)
            try:
                self.handle = gpu.context.call(cu.cuGraphInstantiate, graph, 0)
            finally:
                gpu.context.call(cu.cuGraphDestroy, graph)

    def _enqueue(self, lanes: list[Lane]) -> None:
        origin, *sides = lanes
        for side in sides:
            side.wait(origin.record())
        addresses = {x: self.numbers.address + 8 * i for i, x in enumerate(self.live)}
        earlier: list[tuple[Lane, set[Buffer], set[Buffer], Event]] = []
        for part in self.parts:
            lane, scalars = lanes[part.branch], list(part.segment.scalars)
            used, written = set(part.buffers), set(part.written())
            for other, its_used, its_written, event in earlier:
                if other is not lane and (used & its_written or written & its_used):
                    lane.wait(event)
            sources = [0] * len(scalars)
            for position, number in part.segment.live:
                scalars[position], sources[position] = 0, addresses[number]
            arena = self.scratch[part.branch][0]
            table = part.code.table(
                part.buffers, scalars, arena, self.status, part.first_check, sources
            )
            issue(part.code.bound(table, lane), [])
            if sides:
                earlier.append((lane, used, written, lane.record()))
        for side in sides:
            origin.wait(side.record())


class Replay:
    """One launch of a graph. Afterwards `outputs` has what it computed, up to any `failure`."""

    def __init__(self, graph: _Graph, stream: GpuStream) -> None:
        self.graph, self.stream = graph, stream
        self.outputs: Values = {}
        self.failure: Stopped | None = None
        self.done: list[Any] = []

    def has_begun(self) -> bool:
        return bool(self.done)

    def results(self) -> list[tuple[Buffer, Order | None]]:
        return list(self.outputs.values())

    def finish(self) -> None:
        """Enqueue it, and wait if it may fail."""
        graph, stream = self.graph, self.stream
        if not self.done:
            self._bring_inputs()
        with stream.using(graph.read, graph.written):
            graph.gpu.context.activate()
            issue([(cu.cuGraphLaunch, graph.handle, stream.lane.handle)], self.done)
        number, bits = (0, 0) if graph.status is None else read_status(graph.status)
        if not number and self.failure is None:
            self.outputs.update(graph.results)
        elif number:
            *sound, failed = (part for part in graph.parts if part.first_check < number)
            for part in sound:
                self.outputs.update(part.results)
            number -= failed.first_check
            self.failure = failed_check(failed.code.plan, number, bits, failed.segment.lines)
            assert graph.status is not None
            clear_status(graph.status, stream)

    def _bring_inputs(self) -> None:
        graph, stream = self.graph, self.stream
        for storage, home in graph.homes.items():
            if storage.buffer is not home:
                graph.gpu.copy(stream, home, storage.memory(), storage.type.nbytes)
                if storage.device is home.device:
                    storage.buffer = home
        numbers = graph.packer.pack(*[number.value for number in graph.live])
        if numbers != graph.uploaded:
            graph.gpu.copy_in(stream, graph.numbers, 0, np.frombuffer(numbers, np.uint8))
            graph.uploaded = numbers


class Graphs:
    """The graphs of one recording, each built when it is first needed."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        made: set[Storage] = set()
        self.inputs: list[Storage] = []
        for segment in segments:
            self.inputs += [storage for storage in segment.inputs if storage not in made]
            made.update(segment.inputs, segment.outputs)
        self.storages = list(made)
        self._graphs: Cache[_Graph] = Cache(_GRAPHS_KEPT)
        self._fits: bool | None = None

    def start(self, stream: GpuStream) -> Replay | None:
        """A replay on a stream; or None if the segments must be launched one by one."""
        if self._fits is None:
            self._fits = all(_fits(segment, stream) for segment in self.segments)
        watched = timeline.active or settings.debug  # each wants the time of every kernel
        if not self._fits or watched or any([storage.exported for storage in self.storages]):
            return None
        key = (stream.handle, settings.tunes_layout, *[storage.order for storage in self.inputs])
        graph = self._graphs.get(key)
        if graph is None or graph.scratch != graph.scratch_of(stream):
            self._graphs.put(key, graph := _Graph(self.segments, stream), 1)
        return Replay(graph, stream)


def _fits(segment: Segment, stream: GpuStream) -> bool:
    """Whether a segment is all for one GPU, with no step in Python and no offset that changes."""
    if segment.stream.device is not stream.device:
        return False
    code, live = segment.executable(), {position for position, _ in segment.live}
    return not code.has_host_steps and live.isdisjoint(shift.scalar for shift in code.plan.shifts)
