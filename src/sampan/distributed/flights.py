"""Transfers under way, and waiting for them without holding on to a core.

A transfer is a generator that yields each request that it begins, and returns its results. MPI
moves data only while it is called, so a thread looks after transfers that nobody waits for yet.
"""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Callable, Generator
from typing import Any

from sampan.distributed.communicator import Request

Steps = Generator[Request | None, None, Any]

_BUSY = 30e-6  # seconds; a look that takes longer has moved data, so the next should follow at once
_KEEN = 2e-3  # for so long after data last moved, a waiter only yields its core
_LONGEST_NAP = 5e-3
_BACKGROUND_NAP = 1e-3

lock = threading.RLock()  # held for every call of a communicator
# Are called now and then during a long wait, with the seconds that have passed and that may.
watchers: list[Callable[[Flight, float, float], None]] = []

_under_way: list[Flight] = []
_unattended = threading.Event()
_rank_pid: int | None = None


def stay_in_this_process() -> None:
    """A forked child shares the rank's connections, and would garble what travels on them."""
    global _rank_pid
    _rank_pid = os.getpid()


def _refuse_a_child(name: str) -> None:
    if _rank_pid not in (None, os.getpid()):
        raise RuntimeError(
            f"{name}: this process is a rank's child, such as a DataLoader's worker, and no rank"
        )


class Flight:
    """A transfer that has begun. It is a request itself, so that another can queue behind it."""

    def __init__(self, name: str, steps: Steps, seconds: float) -> None:
        _refuse_a_child(name)
        self.name, self.seconds, self._steps = name, seconds, steps
        self.request: Request | None = None
        self._done = False
        self._outcome: Any = None
        self._error: Exception | None = None
        with lock:
            _under_way.append(self)
            self._advance()

    def _advance(self) -> None:
        try:
            while self.request is None or self.request.test():
                self.request = next(self._steps)
            return
        except StopIteration as end:
            self._outcome = end.value
        except Exception as error:
            self._error = error
        self._done = True
        _under_way.remove(self)

    def test(self) -> bool:
        """Whether it was over when last looked at."""
        return self._done

    def continue_unattended(self) -> None:
        """Keep it moving while the caller does other work."""
        if not self._done:
            _start_attendant()
            _unattended.set()

    def wait(self, seconds: float | None = None) -> Any:
        """Its results, once it is over."""
        _refuse_a_child(self.name)
        seconds = self.seconds if seconds is None else seconds
        began = moved = time.monotonic()
        while not self._done:
            busy, now = _look(), time.monotonic()
            moved = now if busy else moved
            if now - began > seconds and not self._done:
                raise TimeoutError(f"{self.name}: the other ranks did not answer in {seconds:g} s")
            if now - moved < _KEEN:
                os.sched_yield()
            else:
                with lock:
                    for watch in () if self._done else watchers:
                        watch(self, now - began, seconds)
                time.sleep(min((now - moved) / 20, _LONGEST_NAP))
        if self._error is not None:
            self._error.add_note(f"in {self.name}")
            raise self._error
        return self._outcome


def _look() -> bool:
    """Advance every transfer, and say whether data seems to have moved."""
    with lock:
        began, count = time.thread_time(), len(_under_way)
        for flight in tuple(_under_way):
            flight._advance()
        return time.thread_time() - began > _BUSY * (1 + count)


def _attend() -> None:
    while True:
        _unattended.wait()
        time.sleep(_BACKGROUND_NAP)
        while _look() and _under_way:
            pass
        with lock:
            if not _under_way:
                _unattended.clear()


@functools.cache
def _start_attendant() -> None:
    threading.Thread(target=_attend, name="sampan transfers", daemon=True).start()


def only(begin: Callable[[], Request | None]) -> Steps:
    """The transfer that is one request."""
    yield begin()


def wait_for_all() -> None:
    """See every transfer through."""
    for flight in tuple(_under_way):
        flight.wait()
