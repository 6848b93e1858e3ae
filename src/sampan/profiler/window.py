"""The edges of a profile: work that was asked for before one is no part of it, and the rest is."""

from __future__ import annotations

import functools
import os

from sampan.engine.eager.recorder import all_traces
from sampan.engine.runtime import streams, timeline
from sampan.engine.runtime.timeline import Timeline


def _drain(deferred: bool = True) -> None:
    """Finish the work that was asked for. To the race checker this is no wait of the user's."""
    for trace in all_traces() if deferred else ():
        trace.flush()
    streams.synchronize_all()


def _set_active(timelines: list[Timeline]) -> None:
    timeline.active = timelines  # a new list, since other threads may be going through the old
    for trace in all_traces():
        trace.refresh()


@functools.cache
def _guard_forks() -> None:
    os.register_at_fork(after_in_child=lambda: _set_active([]))


def open_window() -> Timeline:
    """Start to note what runs."""
    _drain()
    _guard_forks()
    profile = Timeline()
    _set_active([*timeline.active, profile])
    return profile


def close_window(profile: Timeline, deferred: bool = True) -> None:
    """Stop, once launched and any `deferred` work is done, or has failed."""
    try:
        _drain(deferred)
    finally:
        _set_active([other for other in timeline.active if other is not profile])
        profile.settle()
