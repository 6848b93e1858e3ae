"""The pool of native threads that all plans share. It starts with the first plan."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sampan.engine.codegen import scheduler
from sampan.engine.codegen.kernels import SCRATCH_BYTES
from sampan.engine.codegen.target import target_for
from sampan.engine.runtime.loader import library

_POINTER = ctypes.c_void_p


def _cpu_quota() -> float:
    """The cores' worth of time that a container allows."""
    for files in (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")):
        with contextlib.suppress(OSError, ValueError):
            quota, period = " ".join(Path("/sys/fs/cgroup", f).read_text() for f in files).split()
            if int(quota) > 0:
                return int(quota) / int(period)
    return math.inf


def allowed_threads() -> int:
    """OMP_NUM_THREADS, or else the cores that the process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked:
        if not asked.isdecimal() or int(asked) < 1:
            raise ValueError(f"OMP_NUM_THREADS must be a positive integer, but is {asked!r}")
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _cpu_quota()))


_chosen: list[int] = []  # at most one


def thread_count() -> int:
    """How many threads the pool has, or will have."""
    if not _chosen:
        _chosen.append(allowed_threads())
    return _chosen[0]


def limit_threads(count: int) -> bool:
    """Have at most so many threads; false if more have started already."""
    if count < thread_count() and not _pools:
        _chosen[0] = count
    return thread_count() <= count


def _python(name: str, returns: Any, *takes: Any) -> Any:
    return ctypes.PYFUNCTYPE(returns, *takes)((name, ctypes.pythonapi))


def _address(function: Any) -> int:
    return ctypes.cast(function, _POINTER).value or 0


def _lasting(nbytes: int) -> int:
    """Zeroed memory that outlives the interpreter's shutdown, as the workers do."""
    address = _python("PyMem_RawCalloc", _POINTER, ctypes.c_size_t, ctypes.c_size_t)(
        nbytes + 128, 1
    )
    if not address:
        raise MemoryError("cannot allocate memory for the compute threads")
    return address + -address % 128


class Pool(NamedTuple):
    """The functions of codegen's `scheduler` and `queues`, which take `address` first."""

    address: int
    run: Callable[..., None]
    advance: Callable[..., None]
    reach: Callable[..., int]
    serve: Callable[..., None]


def _start() -> Pool:
    code = library(None, target_for("native"))
    code.detach()  # never unloaded: the workers are inside it
    workers = thread_count() - 1
    size = scheduler.WORKERS + workers * scheduler.WORKER_WORDS
    address = _lasting(8 * size)
    words = (ctypes.c_int64 * size).from_address(address)
    # CPython's own locks and threads need no GIL.
    words[scheduler.ACQUIRE] = _address(ctypes.pythonapi.PyThread_acquire_lock)
    words[scheduler.RELEASE] = _address(ctypes.pythonapi.PyThread_release_lock)
    system = ctypes.CDLL(None)
    system.pthread_mutex_init(_POINTER(address + 8 * scheduler.MUTEX), None)
    system.pthread_cond_init(_POINTER(address + 8 * scheduler.CONDITION), None)
    for number in range(workers):
        at = scheduler.WORKERS + number * scheduler.WORKER_WORDS
        lock = _python("PyThread_allocate_lock", _POINTER)()
        _python("PyThread_acquire_lock", ctypes.c_int, _POINTER, ctypes.c_int)(lock, 1)
        words[at + scheduler.POOL], words[at + scheduler.LOCK] = address, lock
        words[at + scheduler.SCRATCH] = _lasting(SCRATCH_BYTES)
        start = _python("PyThread_start_new_thread", ctypes.c_long, _POINTER, _POINTER)
        if start(code["work"], address + 8 * at) == -1:
            break  # the system has no more threads to give, so fewer do the work
        words[scheduler.WORKER_COUNT] = number + 1
    word = ctypes.c_int64
    return Pool(
        address,
        ctypes.CFUNCTYPE(None, _POINTER, _POINTER, word, _POINTER, word)(code["run"]),
        # This one is brief, so it keeps the GIL rather than queue for it again.
        ctypes.PYFUNCTYPE(None, _POINTER, _POINTER, word)(code["advance"]),
        ctypes.CFUNCTYPE(word, _POINTER, _POINTER, word, word)(code["reach"]),
        ctypes.CFUNCTYPE(None, _POINTER, _POINTER)(code["serve"]),
    )


_pools: list[Pool] = []  # at most one
_starting = threading.Lock()


@functools.cache
def _forget_after_fork() -> None:
    os.register_at_fork(after_in_child=_pools.clear)


def pool() -> Pool:
    """This process's pool."""
    if not _pools:
        with _starting:
            if not _pools:
                _forget_after_fork()
                _pools.append(_start())
    return _pools[0]
