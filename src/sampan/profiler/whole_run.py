"""`sampan run --profile FILE`: one profile, from the import of Sampan to the end of the process."""

from __future__ import annotations

import atexit
import os
import sys

from sampan.engine.runtime.debug import say
from sampan.engine.runtime.timeline import Timeline
from sampan.profiler import window
from sampan.profiler.chrome import write_trace
from sampan.profiler.profiler_statistic import tables


def start(path: str) -> None:
    """Profile this process until it exits."""
    atexit.register(_finish, window.open_window(), path, os.getpid())


def _finish(profile: Timeline, path: str, pid: int) -> None:
    if os.getpid() != pid:
        return
    try:
        # Work that is still deferred is wanted by nobody, and a plain run would not do it either.
        window.close_window(profile, deferred=False)
    finally:
        print(tables(profile), file=sys.stderr)
        try:
            write_trace(profile, path)
        except OSError as error:
            say(f"cannot write the trace to {path}: {error.strerror}")
        else:
            say(f"wrote the trace to {path}")
