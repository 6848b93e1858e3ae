"""`paddle.distributed.spawn`."""

from __future__ import annotations

import os
import pickle
import queue
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from multiprocessing import spawn as multiprocessing_spawn
from pathlib import Path
from typing import Any

from sampan.distributed import environment
from sampan.distributed.launch.job import Failure, Job, ranks_for

_DEVICE_OPTIONS = ("gpus", "xpus", "selected_devices")
_OPTIONS = (*_DEVICE_OPTIONS, "backend", "start_method", "started_port", "print_config")


class MultiprocessContext:
    """A job that `spawn` began. After `join`, each of `return_queues` holds its rank's result."""

    def __init__(self, call: bytes, devices: list[str], first_port: int) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="sampan-spawn-")
        self._file = Path(self._folder.name, "call")
        self._file.write_bytes(call)
        entry = [sys.executable, "-u", "-m", "sampan.distributed.launch.entry"]
        self._job = Job([*entry, "call", str(self._file)], devices, None, None, first_port)
        self.processes = self._job.processes
        self.return_queues: list[queue.Queue[Any]] = [queue.Queue() for _ in devices]
        self._over = threading.Event()
        self._failure: Failure | None = None

    def _see_through(self) -> None:
        try:
            self._failure = self._job.wait()
            for rank, results in enumerate(self.return_queues if self._failure is None else ()):
                file = Path(f"{self._file}.{rank}")
                results.put(pickle.loads(file.read_bytes()) if file.exists() else None)
        finally:
            self._folder.cleanup()
            self._over.set()

    def join(self, timeout: float | None = None) -> bool:
        """Wait for all the ranks, and say whether they have ended. Raises if one has failed."""
        is_over = self._over.wait(timeout)
        if self._failure is not None:
            raise RuntimeError(f"spawn: {self._failure.report}")
        return is_over


def spawn(
    func: Callable[..., Any],
    args: Iterable[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> MultiprocessContext:
    """Call `func(*args)` in `nprocs` new processes, by default one for each device, or one.

    As with `multiprocessing`, they import the main module, so call this under a test of `__name__`.
    """
    if "SAMPAN_RANK_IMPORTING" in os.environ:
        raise RuntimeError("spawn: call it under `if __name__ == '__main__':`")
    for name in options.keys() - set(_OPTIONS):
        raise NotImplementedError(f"spawn: the option {name!r} is not supported")
    if options.get("start_method") not in (None, "spawn"):
        raise NotImplementedError("spawn: the only start_method is 'spawn'")
    named = next((str(options[x]) for x in _DEVICE_OPTIONS if options.get(x) is not None), None)
    devices = ranks_for(None if nprocs == -1 else nprocs, named)
    preparation = multiprocessing_spawn.get_preparation_data("rank")
    del preparation["authkey"]
    call = pickle.dumps(preparation) + pickle.dumps((func, tuple(args)))
    port = options.get("started_port") or environment.FIRST_PORT
    context = MultiprocessContext(call, devices, port)
    if join:
        context._see_through()
        context.join()
    else:  # at its exit this process waits for the ranks, or if they are daemons takes them along
        threading.Thread(target=context._see_through, daemon=daemon).start()
    return context
