"""A loader's worker processes. Each has a pipe, and they are asked and heard in turn."""

from __future__ import annotations

import collections
import contextlib
import itertools
import multiprocessing
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np

from sampan.engine.eager import recorder
from sampan.io.dataloader import _transport
from sampan.io.dataloader import worker as protocol
from sampan.io.dataloader.fetcher import Fetcher

_GRACE = 2.0  # seconds for an idle worker to end by itself


@dataclass
class _Worker:
    number: int
    process: BaseProcess
    connection: Connection
    owed: int = 0  # replies

    def send(self, kind: str, content: Any = None) -> None:
        self.owed += kind in (protocol.FETCH, protocol.NEXT)
        with contextlib.suppress(OSError):  # a death is reported when the reply is due
            self.connection.send((kind, content))

    def receive(self, timeout: float) -> tuple[str, Any]:
        ready = wait([self.connection, self.process.sentinel], timeout or None)
        if not ready:
            raise RuntimeError(f"DataLoader: worker {self.number} gave no batch in {timeout} s")
        with contextlib.suppress(EOFError, OSError):
            if self.connection.poll():
                self.owed -= 1
                return _transport.receive(self.connection)
        self.process.join(_GRACE)
        code = self.process.exitcode or 0
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        raise RuntimeError(f"DataLoader: worker {self.number} (pid {self.process.pid}) {how}")


def _shut_down(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:  # a forked child has a copy of the pool, and no right to it
        return
    for worker in workers:
        if worker.owed:
            worker.process.kill()
        else:
            worker.send(protocol.STOP)
    for worker in workers:
        worker.process.join(_GRACE)
        worker.process.kill()
        worker.process.join()
        worker.connection.close()


class Pool:
    """Workers that live until `close`, or until nothing refers to the pool."""

    def __init__(
        self, fetcher: Fetcher, count: int, init: Callable[[int], None] | None, shared: bool
    ) -> None:
        self._workers: list[_Worker] = []
        self.close = weakref.finalize(self, _shut_down, self._workers, os.getpid())
        # Forking is what lets scripts without a __main__ guard, and local datasets, work.
        context: Any = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
        recorder.flush()
        for number in range(count):
            ours, theirs = context.Pipe()
            arguments = (theirs, fetcher, number, count, init, shared)
            process = context.Process(target=protocol.serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._workers.append(_Worker(number, process, ours))

    def epoch(self, batches: Iterable[Any] | None, depth: int, timeout: float) -> Iterator[Any]:
        """The batches at these lists of indices, or with None each worker's stream, interleaved."""
        requests: Iterator[tuple[str, Any]] = itertools.repeat((protocol.NEXT, None))
        if batches is not None:
            requests = ((protocol.FETCH, indices) for indices in batches)
            # The sampler draws before the seeds, so a first shuffle is the same without workers.
            requests = itertools.chain(list(itertools.islice(requests, 1)), requests)
        seeds = np.random.SeedSequence(np.random.randint(2**31)).generate_state(len(self._workers))
        for worker, seed in zip(self._workers, seeds.tolist(), strict=True):
            worker.send(protocol.EPOCH, seed)
        due: collections.deque[_Worker] = collections.deque()

        def ask(worker: _Worker) -> None:
            if request := next(requests, None):
                worker.send(*request)
                due.append(worker)

        for worker in self._workers * depth:
            ask(worker)
        while due:
            worker = due.popleft()
            kind, content = worker.receive(timeout)
            if kind == protocol.FAILURE:
                raise content.rebuilt()
            if kind == protocol.BATCH:
                ask(worker)
                yield content
