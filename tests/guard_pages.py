"""A mode in which generated code that strays from its buffers crashes or computes NaNs.

Each run of a plan gets fresh memory in which every input, result and temporary, and the product
kernel's scratch, has its exact size and lies between pages that cannot be touched. Pages are
coarser than buffers, so one end of each is against its guard: the "start" or the "end". Inputs that
the plan does not declare as written are read-only, and all other bytes are 0xFF, which is a NaN.
"""

import ctypes
import mmap
import os
import threading

import numpy as np

from sampan.engine.backends import cpu, host
from sampan.engine.codegen.kernels import ARENA, FIRST_BUFFER, PACKED_BYTES, SCRATCH_BYTES
from sampan.engine.codegen.scheduler import BOARD_COUNT
from sampan.engine.compiler import memory
from sampan.engine.compiler.blocking import round_up
from sampan.engine.runtime import replay
from sampan.engine.runtime.lru import Cache

SIDES = ("start", "end")

_PAGE = mmap.PAGESIZE
_GUARD = 256 << 10  # so that a stride of a long row does not leap over it
_NOTHING, _WRITABLE = 0, mmap.PROT_READ | mmap.PROT_WRITE

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

_planned = cpu._planned
_plans = {side: Cache(64 << 20) for side in SIDES}
_planning = threading.local()


def _spread(sizes, side, at):
    """An (offset, size) for each size from `at` on, and where the last one's guard ends."""
    regions = []
    for size in sizes:
        at += _GUARD
        regions.append((at + (-size % _PAGE if side == "end" else 0), size))
        at += round_up(size, _PAGE)
    return regions, at + _GUARD


class _Pages:
    """Memory that is all guard, until parts of it are opened."""

    def __init__(self, nbytes):
        self._memory = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
        self.address = np.frombuffer(self._memory, np.uint8).ctypes.data
        self.allow(0, nbytes, _NOTHING)

    def allow(self, offset, size, access):
        first, end = offset // _PAGE * _PAGE, round_up(offset + size, _PAGE)
        assert _mprotect(self.address + first, end - first, access) == 0
        return self.address + first, end - first

    def open(self, offset, size):
        address, length = self.allow(offset, size, _WRITABLE)
        ctypes.memset(address, 0xFF, length)


class _GuardedRun(replay.Run):
    """Works on copies, and on one thread, since the workers have scratch memory of their own."""

    def __init__(self, code, inputs, scalars, stream, lines, waits):
        super().__init__(code, inputs, scalars, stream, lines, True)
        self.pages = None

    def _move_in(self):
        code, plan = self.code, self.code.plan
        sizes = [*code.input_bytes, *plan.new_buffers]
        self.regions, end = _spread(sizes, code.side, _GUARD + SCRATCH_BYTES + code.arena_end)
        self.pages = pages = _Pages(end)
        self.table[ARENA] = pages.address + _GUARD
        pages.open(_GUARD, SCRATCH_BYTES)
        if _PAGE == 4096:  # the gap between the packed block of B and the block of C
            pages.allow(_GUARD + PACKED_BYTES, _PAGE, _NOTHING)
        for offset, size in code.temporaries:
            pages.open(_GUARD + SCRATCH_BYTES + offset, size)
        for number, (offset, size) in enumerate(self.regions):
            pages.open(offset, size)
            self.table[FIRST_BUFFER + number] = pages.address + offset
            if not len(self.inputs) <= number < len(sizes) - len(plan.kept):
                ctypes.memmove(pages.address + offset, self.buffers[number].address, size)
                if number not in plan.overwrites:
                    pages.allow(offset, size, mmap.PROT_READ)

    def finish(self, board):
        if self.pages is None:
            self._move_in()
        try:
            super().finish(BOARD_COUNT)
        finally:
            for number, (offset, size) in enumerate(self.regions):
                if number >= len(self.inputs) or number in self.code.plan.overwrites:
                    ctypes.memmove(self.buffers[number].address, self.pages.address + offset, size)


def switch_on(monkeypatch, side):
    """Guard every plan that is made from now on, until `monkeypatch` is undone."""

    def pack(blocks):
        _planning.found = regions, _ = _spread([block.nbytes for block in blocks], side, 0)
        for block, (offset, _) in zip(blocks, regions, strict=True):
            block.offset = offset
        return 0  # the run's usual arena is not used

    def planned(request):
        code = _planned(request)
        code.side, (code.temporaries, code.arena_end) = side, _planning.found
        code.input_bytes = [entry[1].nbytes for entry in request.code if entry[0] is None]
        return code

    def run(code, *rest):
        return (_GuardedRun if hasattr(code, "side") else replay.Run)(code, *rest)

    monkeypatch.setattr(memory, "_pack", pack)
    monkeypatch.setattr(cpu, "_planned", planned)
    monkeypatch.setattr(cpu, "plans", _plans[side])
    monkeypatch.setattr(host, "Run", run)


def search_path():
    """The PYTHONPATH with which another process can import this module."""
    return os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), os.path.dirname(__file__)]))
