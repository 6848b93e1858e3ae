"""The back end of the CPU and of virtual devices: this processor."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping, Sequence

from sampan.engine.backends import cpu
from sampan.engine.backends.interface import Backend, Properties
from sampan.engine.runtime import streams
from sampan.engine.runtime.buffers import Arena, Buffer, PooledBuffer, release_pool
from sampan.engine.runtime.devices import CPU, REMOTE, Device
from sampan.engine.runtime.replay import Executable, Run, thread_arena
from sampan.engine.runtime.streams import Stream

_VIRTUAL_CAPABILITY = (8, 0)  # the first at which programs choose bfloat16


def _arenas(device: Device) -> list[Arena]:
    arenas = [stream.arena for stream in streams.all_streams() if stream.device is device]
    return [*arenas, thread_arena] if device is CPU else arenas


class HostBackend(Backend):
    """Generated code in the host's memory."""

    def properties(self, device: Device) -> Properties:
        sizes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), os.cpu_count() or 1
        if device.is_host:
            return Properties(f"CPU ({platform.machine()})", 0, 0, *sizes)
        name = f"Sampan virtual {device.kind.upper()} {device.index}"
        return Properties(name, *_VIRTUAL_CAPABILITY, *sizes)

    def new_stream(self, device: Device, urgent: bool, is_default: bool) -> Stream:
        return streams.new_stream(device, urgent, is_default)

    def receive(self, buffer: Buffer, device: Device) -> Buffer:
        return buffer.moved_to(device)

    def executable(self, request: cpu.Request, device: Device) -> Executable:
        return cpu.executable(request)

    def start(
        self,
        code: Executable,
        inputs: list[Buffer],
        scalars: Sequence[float],
        stream: Stream,
        lines: Mapping[int, str],
        waits: bool,
    ) -> Run:
        if REMOTE:
            inputs = [x.moved_to(CPU) if x.is_remote else x for x in inputs]
        return Run(code, inputs, scalars, stream, lines, waits)

    def overhead(self, device: Device) -> tuple[int, int]:
        temporaries = sum(len(arena.memory.bytes) for arena in _arenas(device) if arena.memory)
        return temporaries, PooledBuffer.pool.held

    def release(self, device: Device) -> None:
        for arena in _arenas(device):
            arena.release()
        release_pool()
