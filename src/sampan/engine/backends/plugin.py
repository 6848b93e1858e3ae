"""Another package's back end, as the engine sees it. `sampan.backend` is its public face."""

from __future__ import annotations

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.engine import settings
from sampan.engine.backends import reference
from sampan.engine.backends.cpu import Request
from sampan.engine.backends.interface import Backend, Properties, Share
from sampan.engine.compiler.lower import lower
from sampan.engine.ir import views
from sampan.engine.ir.graph import Graph, Node, Region
from sampan.engine.ir.views import Order
from sampan.engine.runtime.buffers import Array, Buffer, RemoteBuffer
from sampan.engine.runtime.devices import Device
from sampan.engine.runtime.lru import Cache
from sampan.engine.runtime.replay import Stopped
from sampan.engine.runtime.streams import Stream, Ticket

Program = Callable[[list[Any], list[float]], Sequence[Any]]

_PROGRAMS_KEPT = 256


class Plugin(ABC):
    """A kind of device. Its memory is whatever `upload` returns, and is freed when dropped."""

    def device_count(self) -> int:
        """How many there are."""
        return 1

    def properties(self, index: int) -> Properties:
        """A device's name and size."""
        return Properties(f"{type(self).__name__} {index}")

    @abstractmethod
    def upload(self, index: int, data: Array) -> Any:
        """New memory with a copy of a flat array of bytes."""

    @abstractmethod
    def download(self, index: int, memory: Any, offset: int, nbytes: int) -> Any:
        """A copy of some bytes, as any object with the buffer protocol, once they are computed."""

    @abstractmethod
    def compile(self, index: int, graph: Graph) -> Program:
        """A function from the inputs' memory and the scalars to the memory of each output.

        All values lie row-major. The function must not change its inputs.
        """

    def synchronize(self, index: int) -> None:  # noqa: B027
        """Wait for a device's work, if the functions return before that is done."""

    def communicator(self, rank: int, size: int, share: Share) -> Any:
        """What is to carry a group's tensors, or None for MPI."""
        return None


def evaluate(node: Node, *inputs: Any) -> Any:
    """A node's value in NumPy, given those of its inputs. Let any exception pass."""
    try:
        with np.errstate(all="ignore"):
            return reference.primitive(node)(*inputs)
    except Exception as error:
        if node.op not in ("check", "host"):
            raise
        raise Stopped(node.attr.position, error, {}) from None


class _Memory(RemoteBuffer):
    def read(self, offset: int, nbytes: int) -> Array:
        plugin, index = self.device.backend.plugin, self.device.index
        return np.frombuffer(plugin.download(index, self.memory, offset, nbytes), np.uint8)


class _Queue(Stream):
    """All of a device's streams are one: the plug-in does its work in the order of the calls."""

    def launch(self, run: Any) -> None:
        run.finish()

    def wait_for(self, tickets: Iterable[Ticket]) -> None:
        for ticket in tickets:
            ticket.wait(self)

    def synchronize(self) -> None:
        self.device.backend.plugin.synchronize(self.device.index)

    def is_idle(self) -> bool:
        self.synchronize()
        return True

    def mark(self) -> Ticket:
        self.synchronize()
        ticket = Ticket(self, 0)
        ticket.time = time.monotonic_ns()
        return ticket


class _Run:
    def __init__(self, call: Callable[[], list[Buffer]], lines: Mapping[int, str]) -> None:
        self.call, self.lines = call, lines
        self.outputs: list[Buffer] | None = None

    def has_begun(self) -> bool:
        return self.outputs is not None

    def finish(self) -> None:
        try:
            self.outputs = self.call() if self.outputs is None else self.outputs
        except Stopped as stopped:
            raise Stopped(stopped.position, stopped.error, self.lines) from None

    def results(self) -> list[tuple[Buffer, Order | None]]:
        return [(buffer, None) for buffer in self.outputs or ()]


def _row_major(graph: Graph, inputs: Mapping[Node, Order | None]) -> Graph:
    """Turn each input that lies in another order into a view of a flat one."""
    flat = []
    for node, order in inputs.items():
        if order is not None:
            flat.append(Node("input", (), (node.size,), node.dtype, node.attr))
            node.op, node.inputs = "view", (flat[-1],)
            node.attr = Region(views.dense(node.shape, order))
    return Graph(flat + graph.nodes, graph.outputs)


class _Adapter(Backend):
    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self.programs: Cache[tuple[Program, list[int]]] = Cache(_PROGRAMS_KEPT)

    def properties(self, device: Device) -> Properties:
        return self.plugin.properties(device.index or 0)

    def new_stream(self, device: Device, urgent: bool, is_default: bool) -> Stream:
        return _Queue(device, urgent)

    def receive(self, buffer: Buffer, device: Device) -> Buffer:
        memory = self.plugin.upload(device.index or 0, buffer.read(0, buffer.nbytes))
        return _Memory(memory, buffer.nbytes, device)

    def executable(self, request: Request, device: Device) -> tuple[Program, list[int]]:
        key = (device, request.code, request.outputs, request.unchecked)
        found = self.programs.get(key)
        if found is None:
            lowered = lower(key[1], key[2], reference.operation_evaluator, key[3])
            graph = _row_major(lowered.graph, lowered.inputs)
            sizes = [node.size * node.dtype.itemsize for node in graph.outputs]
            found = self.plugin.compile(device.index or 0, graph), sizes
            self.programs.put(key, found, 1)
        return found

    def start(
        self,
        code: tuple[Program, list[int]],
        inputs: list[Buffer],
        scalars: Sequence[float],
        stream: Stream,
        lines: Mapping[int, str],
        waits: bool,
    ) -> _Run:
        (program, sizes), device = code, stream.device

        def call() -> list[Buffer]:
            memory = [(x if x.device is device else x.moved_to(device)).memory for x in inputs]
            outputs = zip(program(memory, list(scalars)), sizes, strict=True)
            return [_Memory(output, nbytes, device) for output, nbytes in outputs]

        return _Run(call, lines)

    def communicator(self, rank: int, size: int, share: Share) -> Any:
        return self.plugin.communicator(rank, size, share)


def devices_of(kind: str, plugin: Plugin) -> list[Device]:
    """The devices of a plug-in, under the name of its entry point."""
    if not isinstance(plugin, Plugin):
        raise TypeError(f"{type(plugin).__name__} is no sampan.backend.Backend")
    with contextlib.suppress(ValueError):
        if settings.parse_virtual(kind) == (kind, 1) and kind not in ("gpu", "rocm"):
            backend = _Adapter(plugin)
            return [Device(kind, index, backend) for index in range(plugin.device_count())]
    raise ValueError(f"{kind!r} is taken, or is not a lower-case name")
