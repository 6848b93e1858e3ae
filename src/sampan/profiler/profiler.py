"""`Profiler`, and the schedules that say which steps it records."""

from __future__ import annotations

import enum
import os
import socket
import time
import warnings
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NoReturn, Self

from sampan.engine.runtime.devices import ACCELERATORS
from sampan.engine.runtime.timeline import Timeline
from sampan.profiler import window
from sampan.profiler.chrome import write_trace
from sampan.profiler.profiler_statistic import TABLES, SortedKeys, tables
from sampan.profiler.timer import Timer


class ProfilerState(enum.Enum):
    """What the profiler does in a step. RECORD_AND_RETURN is the last step of a recording."""

    CLOSED = 0
    READY = 1
    RECORD = 2
    RECORD_AND_RETURN = 3


class ProfilerTarget(enum.Enum):
    """A kind of device."""

    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM_DEVICE = 3


class SummaryView(enum.Enum):
    """A part of a summary."""

    DeviceView = 0
    OverView = 1
    ModelView = 2
    DistributedView = 3
    KernelView = 4
    OperatorView = 5
    MemoryView = 6
    MemoryManipulationView = 7
    UDFView = 8


# Operations are fused, so what stands for an operator's time is that of the user's line.
_TABLES_OF = {
    SummaryView.DeviceView: ("stream",),
    SummaryView.OverView: ("stream", "range"),
    SummaryView.KernelView: ("kernel",),
    SummaryView.OperatorView: ("line",),
    SummaryView.UDFView: ("range",),
}
_RECORDING = (ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN)


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerState]:
    """After `skip_first` steps, go through the three phases `repeat` times, or with 0 for good."""
    if record < 1 or min(closed, ready, repeat, skip_first) < 0:
        raise AssertionError(
            "make_scheduler: record must be positive and the rest not negative, but got "
            f"{closed=}, {ready=}, {record=}, {repeat=} and {skip_first=}"
        )

    def state(step: int) -> ProfilerState:
        cycle, place = divmod(step - skip_first, closed + ready + record)
        if cycle < 0 or 0 < repeat <= cycle or place < closed:
            return ProfilerState.CLOSED
        if place < closed + ready:
            return ProfilerState.READY
        return _RECORDING[place == closed + ready + record - 1]

    return state


def _as_scheduler(scheduler: Any) -> Callable[[int], ProfilerState]:
    if scheduler is None:
        return lambda step: ProfilerState.RECORD
    if callable(scheduler):
        return scheduler
    if not (isinstance(scheduler, tuple | list) and len(scheduler) == 2):
        raise TypeError(f"Profiler: scheduler must be a function or a pair, not {scheduler!r}")
    start, end = max(scheduler[0], 0), scheduler[1]
    if end <= start:
        raise AssertionError(f"Profiler: the range of steps {scheduler} is empty")
    return make_scheduler(
        closed=max(start - 1, 0), ready=min(start, 1), record=end - start, repeat=1
    )


def export_chrome_tracing(
    dir_name: str, worker_name: str | None = None
) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each recording to a new file in a folder."""
    try:
        os.makedirs(dir_name, exist_ok=True)
    except OSError as error:
        raise RuntimeError(f"cannot make the folder {dir_name!r}: {error.strerror}") from None

    def export(profiler: Profiler) -> None:
        worker = worker_name or f"host_{socket.gethostname()}pid_{os.getpid()}"
        name = f"{worker}_time_{datetime.now():%Y_%m_%d_%H_%M_%S_%f}.paddle_trace.json"
        profiler.export(os.path.join(dir_name, name))

    return export


def export_protobuf(dir_name: str, worker_name: str | None = None) -> NoReturn:
    """Refused: Sampan's traces are JSON."""
    raise NotImplementedError("export_protobuf is not supported; use export_chrome_tracing")


class Profiler:
    """Records the kernels of the steps that a scheduler picks, on every device."""

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Callable[[int], ProfilerState] | tuple[int, int] | None = None,
        on_trace_ready: Callable[[Profiler], None] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        emit_nvtx: bool = False,
        custom_device_types: list[str] = [],
        with_flops: bool = False,
    ) -> None:
        refused = {
            "profile_memory": profile_memory,
            "emit_nvtx": emit_nvtx,
            "custom_device_types": custom_device_types,
            "with_flops": with_flops,
        }
        for name, asked in refused.items():
            if asked:
                raise NotImplementedError(f"Profiler: {name} is not supported")
        kinds = {"gpu": ProfilerTarget.GPU, "xpu": ProfilerTarget.XPU}
        present = {kinds.get(x.kind, ProfilerTarget.CUSTOM_DEVICE) for x in ACCELERATORS}
        present.add(ProfilerTarget.CPU)
        self.targets = {ProfilerTarget(target) for target in targets or present}
        for target in self.targets - present:
            warnings.warn(f"Profiler: there is no device for {target}", stacklevel=2)
        self.targets &= present
        self.scheduler, self.on_trace_ready = _as_scheduler(scheduler), on_trace_ready
        self.record_shapes, self.timer_only = record_shapes, timer_only
        self.step_num = 0
        self.previous_state, self.current_state = ProfilerState.CLOSED, self.scheduler(0)
        self._timer: Timer | None = None  # between `start` and `stop`
        self._recording: Timeline | None = None
        self._result: Timeline | None = None
        self._step_began = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, exc_type: Any, exc_val: Any, exc_tb: Any) -> None:
        self.stop()

    def start(self) -> None:
        """Start the first step."""
        if self._timer is not None:
            raise RuntimeError("Profiler.start: it has been started already")
        self._begin_step()
        self._timer = Timer()

    def step(self, num_samples: int | None = None) -> None:
        """End a step, of so many samples, and start the next."""
        if self._timer is None:
            raise RuntimeError("Profiler.step: call start first")
        self._timer.step(num_samples)
        upcoming = self.scheduler(self.step_num + 1)
        self._end_step()
        self.step_num += 1
        self.previous_state, self.current_state = self.current_state, upcoming
        if self.previous_state is ProfilerState.RECORD_AND_RETURN or upcoming not in _RECORDING:
            self._deliver()
        self._begin_step()

    def stop(self) -> None:
        """End any recording, and print the steps' mean time."""
        timer, self._timer = self._timer, None
        self._end_step()
        self._deliver()
        if timer is not None and (means := timer.overall()):
            print(means)

    def _begin_step(self) -> None:
        if self._recording is None and self.current_state in _RECORDING and not self.timer_only:
            self._recording = window.open_window()
        self._step_began = time.monotonic_ns()

    def _end_step(self) -> None:
        if self._recording is not None:
            name = f"ProfileStep#{self.step_num}"
            self._recording.add_range(name, "", self._step_began, counted_as="ProfileStep")

    def _deliver(self) -> None:
        if self._recording is not None:
            self._result, self._recording = self._recording, None
            window.close_window(self._result)
            (self.on_trace_ready or export_chrome_tracing("profiler_log"))(self)

    def step_info(self, unit: str | None = None) -> str:
        """The mean time and throughput of the steps since this was last called."""
        return "" if self._timer is None else self._timer.recent(unit)

    def export(self, path: str = "", format: str = "json") -> None:
        """Write the last finished recording as a Chrome trace."""
        if format != "json":
            raise NotImplementedError(f"Profiler.export: format {format!r} is not supported")
        if self._result is None:
            warnings.warn(
                f"Profiler.export: no recording has ended to write to {path}", stacklevel=2
            )
        else:
            write_trace(self._result, path)

    def summary(
        self,
        sorted_by: SortedKeys = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
        views: SummaryView | list[SummaryView] | None = None,
    ) -> None:
        """Print the tables of the last finished recording; `thread_sep` splits rows by lane."""
        subjects = dict.fromkeys(TABLES if views is None else ())
        for view in [views] if isinstance(views, SummaryView) else views or ():
            if view not in _TABLES_OF:
                raise NotImplementedError(f"Profiler.summary: {view} is not supported")
            subjects |= dict.fromkeys(_TABLES_OF[view])
        if self._result is not None:
            print(tables(self._result, subjects, SortedKeys(sorted_by), time_unit, thread_sep))
