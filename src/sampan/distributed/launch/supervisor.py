"""The parent of one rank: it keeps the rank's log, and tells the launcher how the rank ended.

It runs as a script outside the package, so that it is small and starts at once.
"""

from __future__ import annotations

import contextlib
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import IO, Any, NamedTuple

ORDERS = "SAMPAN_JOB"
MARK = b"\x1esampan:"  # begins a message to the launcher, on stderr
GRACE_SECONDS = 3  # for a rank to act on SIGTERM

_TAIL_LINES, _TAIL_BYTES = 60, 8000


class Orders(NamedTuple):
    """What the launcher on this machine wants run."""

    command: list[str]
    directory: str
    log_dir: str | None
    folder: str  # for each rank's files `N.running`, `N.error` and `N.end`
    devices: list[str]
    kinds: list[str]


def _tell(rank: int, status: int, report: str = "") -> None:
    os.write(2, MARK + json.dumps([rank, status, report]).encode() + b"\n")


def _copy(source: IO[bytes], log: IO[bytes], is_shown: bool) -> None:
    while data := os.read(source.fileno(), 1 << 16):
        log.write(data)
        if is_shown:
            with contextlib.suppress(OSError):
                sys.stdout.buffer.write(data)
                sys.stdout.flush()


def _report(orders: Orders, rank: int, code: int, log: IO[bytes] | None, start: int) -> str:
    ending = (
        f"was killed by {signal.Signals(-code).name}" if code < 0 else f"failed with status {code}"
    )
    heading, error = f"rank {rank} {ending}", Path(orders.folder, f"{rank}.error")
    if log is None:
        return f"{heading}:\n{error.read_text()[-_TAIL_BYTES:]}" if error.exists() else heading
    if rank == 0:
        return f"{heading}; its output is above, and in {log.name}"
    log.seek(max(start, log.tell() - _TAIL_BYTES))
    tail = log.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
    return "\n".join([f"{heading}; its output in {log.name} ends:", *tail])


def _end_all(*_: Any) -> None:
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    """Run the rank. Whatever it has started ends with it if it fails, or if the job is stopped."""
    orders = Orders(*json.loads(os.environ.pop(ORDERS)))
    runpy.run_path(str(Path(__file__).parent.with_name("environment.py")))["translate"]()
    rank, local = (int(os.environ[f"PADDLE_{x}_RANK"]) for x in ("GLOBAL", "LOCAL"))
    os.environ.update({f"FLAGS_selected_{x}s": orders.devices[local] for x in orders.kinds})
    os.environ["SAMPAN_RANK_SUPERVISED"] = os.path.join(orders.folder, f"{rank}.error")
    os.chdir(orders.directory)
    with contextlib.suppress(PermissionError):  # if it leads a session, it leads a group too
        os.setpgid(0, 0)
    stopped = threading.Event()

    def stop(*_: Any) -> None:
        stopped.set()
        signal.alarm(GRACE_SECONDS)

    signal.signal(signal.SIGALRM, _end_all)
    signal.signal(signal.SIGTERM, stop)
    running = Path(orders.folder, f"{rank}.running")
    running.touch()
    _tell(rank, 0)
    code, report = _run(orders, rank)
    status = code if code >= 0 else 128 - code
    if not stopped.is_set():
        Path(orders.folder, f"{rank}.end").write_text(json.dumps([rank, status, report]))
        if not status:
            running.unlink()
            return
        _tell(rank, status, report)
        stopped.wait(GRACE_SECONDS)  # so that the launcher hears it before mpiexec acts
    # Once a supervisor is gone mpiexec kills all, though another rank may be saving a checkpoint.
    running.unlink()
    while stopped.is_set() and any(Path(orders.folder).glob("*.running")):
        time.sleep(0.02)
    _end_all()


def _run(orders: Orders, rank: int) -> tuple[int, str]:
    """How the rank ended, and a report of that. It inherits MPI's socket."""
    if orders.log_dir is None:
        code = subprocess.call(orders.command, close_fds=False)
        return code, _report(orders, rank, code, None, 0)
    with open(os.path.join(orders.log_dir, f"workerlog.{rank}"), "a+b", buffering=0) as log:
        start = log.tell()
        try:
            process = subprocess.Popen(
                orders.command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, close_fds=False
            )
        except OSError as error:
            return 127, f"rank {rank} cannot run {orders.command[0]!r}: {error.strerror}"
        copier = threading.Thread(target=_copy, args=(process.stdout, log, rank == 0), daemon=True)
        copier.start()
        code = process.wait()
        copier.join(1)  # its children may hold the pipe open
        time.sleep(0.1 * bool(code))  # its last output travels apart from the report
        return code, _report(orders, rank, code, log, start)


if __name__ == "__main__":
    main()
