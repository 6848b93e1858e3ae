"""What runs inside a worker process: it answers each request of the loader's with one reply."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import queue
import random
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

import numpy as np

from sampan.engine.eager.generator import default_generator
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.runtime import devices
from sampan.io.dataloader._transport import Parcel, packed, send
from sampan.io.dataloader.collate import map_fields
from sampan.io.dataloader.fetcher import Fetcher

# Requests and replies are (kind, content). Only FETCH and NEXT get a reply.
EPOCH, FETCH, NEXT, STOP = "epoch", "fetch", "next", "stop"
BATCH, END, FAILURE = "batch", "end", "failure"


class WorkerInfo(NamedTuple):
    """Which worker this is, with its own copy of the dataset."""

    id: int
    num_workers: int
    dataset: Any
    seed: int


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Inside a `DataLoader`'s worker its `id`, `num_workers`, `dataset` and `seed`, else None."""
    return _info


class Failure(NamedTuple):
    """An exception on its way to the training loop."""

    candidates: list[bytes]  # pickled: the exception itself, then its classes, nearest first
    message: str
    report: str

    @staticmethod
    def of(error: Exception, worker: int) -> Failure:
        """All that can be sent of an exception."""
        candidates = []
        for candidate in (error, *type(error).__mro__):
            with contextlib.suppress(Exception):
                candidates.append(pickle.dumps(candidate))
        lines = "".join(traceback.format_exception(error))
        return Failure(candidates, str(error), f"In DataLoader worker {worker}:\n{lines}")

    def rebuilt(self) -> Exception:
        """The exception, or one of the nearest class that can be had here."""
        error: Exception = RuntimeError(self.message)
        for candidate in self.candidates:
            with contextlib.suppress(Exception):
                found = pickle.loads(candidate)
                # Without __init__, whose arguments are unknown.
                found = found.__new__(found, self.message) if isinstance(found, type) else found
                if isinstance(found, Exception):
                    error = found
                    break
        error.add_note(self.report)
        return error


def _reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    default_generator.state = seed, 0


def _send_all(replies: queue.SimpleQueue[Parcel], connection: Connection) -> None:
    with contextlib.suppress(OSError):  # the loader has gone
        while True:
            send(connection, replies.get())


def _end_with_parent() -> None:
    """Even in the middle of a sample, since a loader that was killed cannot say stop."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)


def _requests(connection: Connection) -> Iterator[tuple[str, Any]]:
    with contextlib.suppress(EOFError, OSError):
        while (request := connection.recv())[0] != STOP:
            yield request


def _reply(batch: Any, shared: bool) -> Parcel:
    on_host = map_fields(lambda x: host_array(x) if isinstance(x, Tensor) else x, batch)
    return packed((BATCH, on_host), shared)


def serve(
    connection: Connection,
    fetcher: Fetcher,
    worker: int,
    count: int,
    init: Callable[[int], None] | None,
    shared: bool,
) -> None:
    """The life of worker number `worker` among `count`."""
    global _info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the training loop's to handle
    if devices.current.is_remote:  # which a forked process cannot use
        devices.current = devices.CPU
    # A thread sends, so that a full pipe stops neither the next batch nor the loader's requests.
    replies: queue.SimpleQueue[Parcel] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(replies, connection), daemon=True).start()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for kind, content in _requests(connection):
        try:
            if kind == EPOCH:
                _info = WorkerInfo(worker, count, fetcher.dataset, content)
                _reseed(content)
                stream = (_reply(batch, shared) for batch in fetcher.stream())
                if init is not None:
                    init(worker)
                    init = None
            elif kind == FETCH:
                replies.put(_reply(fetcher.fetch(content), shared))
            else:
                replies.put(next(stream, None) or packed((END, None)))
        except Exception as error:
            replies.put(packed((FAILURE, Failure.of(error, worker))))
