"""The emulated GPUs' memory, streams and graphs.

Work is done as late as the driver's rules allow, and only if it is needed, so that a missing wait
gives a wrong answer every time. Fresh memory is full of NaNs.
"""

import bisect
import ctypes
import itertools
import mmap
import os
import threading
import time
import traceback
from collections import Counter, deque

import numpy as np

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE = 1, 2, 3, 100, 101
INVALID_CONTEXT, INVALID_PTX, INVALID_HANDLE, ILLEGAL_STATE, NOT_FOUND = 201, 218, 400, 401, 500
NOT_READY, ILLEGAL_ADDRESS = 600, 700
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_UNJOINED = 900, 901, 904
CAPTURE_ISOLATION, CAPTURED_EVENT = 905, 907

MEMORY_BYTES = 1 << 30

_HEAP_BYTES = 1 << 36  # no address is used twice
_NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE

calls = Counter()  # of each function


class Refused(Exception):
    def __init__(self, status):
        self.status = status


class Fault(Exception):
    """What a kernel must not do."""


def require(holds, status):
    if not holds:
        raise Refused(status)


def put(address, value, kind=ctypes.c_int64):
    require(address, INVALID_VALUE)
    kind.from_address(address).value = value


def host_bytes(address, nbytes):
    return np.frombuffer((ctypes.c_char * nbytes).from_address(address), np.uint8)


_handles = {}
_numbers = itertools.count(1 << 32, 64)


def register(thing):
    thing.handle = next(_numbers)
    _handles[thing.handle] = thing
    return thing.handle


def lookup(handle, kind, status=INVALID_HANDLE):
    require(isinstance(_handles.get(handle), kind), status)
    return _handles[handle]


def forget(thing):
    del _handles[thing.handle]


class Memory:
    """Allocations by address."""

    def __init__(self):
        self.starts, self.arrays = [], {}

    def add(self, address, array):
        bisect.insort(self.starts, address)
        self.arrays[address] = array

    def remove(self, address):
        require(address in self.arrays, INVALID_VALUE)
        self.starts.remove(address)
        return self.arrays.pop(address)

    def find(self, begin, end):
        """The start and the bytes of the one allocation that has a whole range, or None."""
        start = self.starts[bisect.bisect(self.starts, begin) - 1] if self.starts else end + 1
        return (
            (start, self.arrays[start])
            if start <= begin and end <= start + len(self.arrays[start])
            else None
        )

    def range(self, address, nbytes, status=INVALID_VALUE):
        found = self.find(address, address + nbytes)
        require(found, status)
        return found[1][address - found[0] :][:nbytes]


class Gpu:
    """A device, and its primary context."""

    def __init__(self, capability):
        self.major, self.minor = map(int, capability.split("."))
        self.memory, self.used, self.has_failed = Memory(), 0, False
        self.streams = []
        self.default = Stream(self, 0)
        self.pages = mmap.mmap(-1, _HEAP_BYTES, mmap.MAP_PRIVATE | _NO_RESERVE)
        self.heap, self.end = np.frombuffer(self.pages, np.uint8), 0
        # Its addresses are where the host has nothing, so that the host cannot read them.
        self.first_address = (1 << 45) + register(self) % (1 << 32) * _HEAP_BYTES // 32

    def allocate(self, nbytes):
        require(nbytes > 0, INVALID_VALUE)
        require(self.used + nbytes <= MEMORY_BYTES, OUT_OF_MEMORY)
        start = self.end + 256
        self.end += (nbytes // mmap.PAGESIZE + 2) * mmap.PAGESIZE
        self.heap[start:][: min(nbytes, 1 << 22)] = 0xFF
        self.memory.add(self.first_address + start, self.heap[start:][:nbytes])
        self.used += nbytes
        return self.first_address + start

    def free(self, address):
        nbytes = len(self.memory.remove(address))
        self.pages.madvise(mmap.MADV_DONTNEED, address - self.first_address - 256, nbytes + 256)
        self.used -= nbytes

    def synchronize(self):
        for stream in reversed(self.streams):
            stream.synchronize()

    def perform(self, work):
        try:
            work()
        except Exception:
            traceback.print_exc()
            self.has_failed = True

    def report(self):
        """On hardware every later call would fail too; here only one test does."""
        has_failed, self.has_failed = self.has_failed, False
        require(not has_failed, ILLEGAL_ADDRESS)


class Point:
    """A record of an event: in a stream, or after some nodes of a capture."""

    def __init__(self, stream):
        self.stream, self.time = stream, None
        self.capture, self.nodes = stream.capture, stream.nodes

    def __call__(self):
        self.time = time.perf_counter()

    def reach(self):
        while self.time is None:
            self.stream.gpu.perform(self.stream.queue.popleft())


class Capture:
    def __init__(self, origin):
        self.origin = origin
        self.streams, self.is_valid = [origin], True
        self.nodes = []  # each is some work, and the numbers of those that it follows

    def refuse(self, status):
        self.is_valid = False
        raise Refused(status)

    def order(self, last):
        """A running order that is as unlike that of the capture as the waits allow."""
        placed, stack = {}, sorted(last)
        while stack:
            waiting = [x for x in self.nodes[stack[-1]][1] if x not in placed]
            if waiting:
                stack += sorted(waiting)
            else:
                placed[stack.pop()] = None
        return [self.nodes[number][0] for number in placed]


class Stream:
    def __init__(self, gpu, priority):
        self.gpu, self.priority, self.queue = gpu, priority, deque()
        self.capture, self.nodes = None, frozenset()
        gpu.streams.append(self)

    def enqueue(self, work):
        state.polls = 0
        if self.capture is None:
            self.queue.append(work)
            return
        require(self.capture.is_valid, CAPTURE_INVALIDATED)
        self.capture.nodes.append((work, self.nodes))
        self.nodes = frozenset([len(self.capture.nodes) - 1])

    def record(self):
        point = Point(self)
        if self.capture is None:
            self.enqueue(point)
        return point

    def wait(self, point):
        if point.capture is None:
            if self.capture is not None:
                self.capture.refuse(CAPTURE_ISOLATION)
            self.enqueue(point.reach)
            return
        require(point.capture.origin.capture is point.capture, CAPTURED_EVENT)
        if self.capture is None:
            self.capture, self.nodes = point.capture, frozenset()
            self.capture.streams.append(self)
        self.nodes |= point.nodes

    def refuse_capture(self):
        if self.capture is not None:
            self.capture.refuse(CAPTURE_UNSUPPORTED)

    def synchronize(self):
        self.refuse_capture()
        self.record().reach()
        self.gpu.report()


class _State(threading.local):
    gpu = None  # whose context is current
    capture = None  # that this thread has begun
    polls = 0  # since it last enqueued anything


state = _State()
gpus = []
pinned = Memory()
started = []  # the process that called cuInit


def current():
    require(started == [os.getpid()], NOT_INITIALIZED)
    require(state.gpu is not None, INVALID_CONTEXT)
    state.gpu.report()
    return state.gpu


def stream_of(handle):
    """A stream, which must be one of the current context."""
    stream = current().default if handle in (0, 1) else lookup(handle, Stream)
    require(stream.gpu is current(), INVALID_HANDLE)
    return stream


def unsafe():
    """For the calls that a thread may not make while it is capturing: here, in any mode."""
    if state.capture is not None:
        state.capture.refuse(CAPTURE_UNSUPPORTED)


def is_patient():
    """Whether the host has asked often enough, with nothing new to do, for the work to go on."""
    state.polls += 1
    return state.polls > 8
