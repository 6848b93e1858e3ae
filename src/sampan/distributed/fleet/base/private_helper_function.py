"""`wait_server_ready`."""

from __future__ import annotations

import socket
import time
from collections.abc import Sequence

from sampan.distributed import environment
from sampan.distributed.collective import init_parallel_env


def _listens(endpoint: str, seconds: float) -> bool:
    host, _, port = endpoint.rpartition(":")
    if not host or not port.isdecimal():
        raise ValueError(f"wait_server_ready: an endpoint is HOST:PORT, not {endpoint!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), seconds).close()
    except OSError:
        return False
    return True


def wait_server_ready(endpoints: Sequence[str], timeout: float | None = None) -> None:
    """Wait until each "host:port" takes connections, or, if it names a rank, until that has joined.

    The time limit, in seconds, is SAMPAN_JOIN_TIMEOUT; for servers `timeout` may give another.
    """
    if isinstance(endpoints, str):
        raise AssertionError("wait_server_ready: expected a list of endpoints, but got one string")
    seconds = environment.join_seconds() if timeout is None else timeout
    deadline = time.monotonic() + seconds
    ranks = set(environment.ParallelEnv().trainer_endpoints) & set(endpoints)
    if ranks:
        init_parallel_env()
    silent = [x for x in endpoints if x not in ranks]
    while silent := [x for x in silent if not _listens(x, max(min(seconds, 2), 0.01))]:
        if time.monotonic() >= deadline:
            raise TimeoutError(f"wait_server_ready: no answer from {silent} in {seconds:g} s")
        time.sleep(0.1)
