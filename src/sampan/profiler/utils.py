"""Ranges that the user names, and traces read back."""

from __future__ import annotations

import contextlib
import enum
import json
import time
from typing import Any, Self

from sampan.engine.eager.recorder import user_line
from sampan.engine.runtime import timeline

TracerEventType = enum.IntEnum(
    "TracerEventType",
    """Operator Dataloader ProfileStep CudaRuntime Kernel Memcpy Memset UserDefined OperatorInner
    Forward Backward Optimization Communication PythonOp PythonUserDefined DygraphKernelLaunch
    StaticKernelLaunch""",
    start=0,
)


class RecordEvent(contextlib.ContextDecorator):
    """Names a stretch of the host's time: as a block, a decorator, or from `begin` to `end`."""

    def __init__(self, name: str, event_type: Any = TracerEventType["PythonUserDefined"]) -> None:
        self.name, self.event_type = name, event_type
        self._open: list[tuple[list[timeline.Timeline], str, int]] = []

    def _recreate_cm(self) -> Self:
        return type(self)(self.name, self.event_type)  # for each call of a decorated function

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, exc_type: Any, exc_value: Any, traceback: Any) -> None:
        self.end()

    def begin(self) -> None:
        """Start the range."""
        profiles = timeline.active
        self._open.append((profiles, user_line() if profiles else "", time.monotonic_ns()))

    def end(self) -> None:
        """End it. It is in the profiles that were recording at both of its ends."""
        profiles, line, began = self._open.pop() if self._open else ([], "", 0)
        for profile in profiles:
            if profile in timeline.active:
                profile.add_range(str(self.name), line, began)


def load_profiler_result(filename: str) -> dict[str, Any]:
    """The contents of an exported JSON trace, whose events are under "traceEvents"."""
    with open(filename, "rb") as file:
        data = file.read()
    if not data.lstrip().startswith(b"{"):
        raise NotImplementedError(
            f"load_profiler_result: {filename} is no JSON trace, and Sampan does not read protobuf"
        )
    return json.loads(data)
