"""Where the time goes: by kernel, by line of the user's, and on a timeline of the streams."""

from sampan.profiler.profiler import (
    Profiler,
    ProfilerState,
    ProfilerTarget,
    SummaryView,
    export_chrome_tracing,
    export_protobuf,
    make_scheduler,
)
from sampan.profiler.profiler_statistic import SortedKeys
from sampan.profiler.utils import RecordEvent, load_profiler_result
from sampan.profiler.utils import TracerEventType as TracerEventType

__all__ = [
    "Profiler",
    "ProfilerState",
    "ProfilerTarget",
    "RecordEvent",
    "SortedKeys",
    "SummaryView",
    "export_chrome_tracing",
    "export_protobuf",
    "load_profiler_result",
    "make_scheduler",
]
