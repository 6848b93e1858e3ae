"""A profile in the Trace Event format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import bisect
import json
import os
from collections.abc import Iterator
from typing import Any

from sampan.engine.runtime.timeline import Timeline

_MARKER = 1  # nanoseconds; an arrow needs a slice at each end


def _events(profile: Timeline) -> Iterator[dict[str, Any]]:
    work, ranges, waits = profile.work.newest, profile.ranges.newest, profile.waits
    names = {x.lane for x in (*ranges, *work)} | {n for x in waits for n in (x.source, x.lane)}
    lanes = {name: tid for tid, name in enumerate(sorted(names), 1)}
    times = [x.begin for x in (*ranges, *work)] + [min(x.reached, x.begin) for x in waits]
    origin = min(times, default=0)
    pid = os.getpid()

    def event(phase: str, kind: str, name: str, lane: str, at: int, **more: Any) -> dict[str, Any]:
        where = {"pid": pid, "tid": lanes[lane], "ts": (at - origin) / 1e3}
        return {"ph": phase, "cat": kind, "name": name, **where, **more}

    for lane in lanes:
        yield event("M", "__metadata", "thread_name", lane, origin, args={"name": lane})
    for kind, spans in (("range", ranges), ("kernel", work)):
        for name, lane, line, begin, end in spans:
            yield event("X", kind, name, lane, begin, dur=(end - begin) / 1e3, args={"line": line})

    # A stream starts to wait only when its earlier work and waits are over.
    ends: dict[str, list[int]] = {lane: [0] for lane in lanes}
    for end, lane in sorted([(x.end, x.lane) for x in work] + [(x.end, x.lane) for x in waits]):
        ends[lane].append(end)
    for number, (source, reached, lane, begin, end) in enumerate(waits):
        begin = max(begin, ends[lane][bisect.bisect_left(ends[lane], end) - 1])
        taken = max(end - begin, _MARKER)
        yield event("X", "signal", "signal", source, reached, dur=_MARKER / 1e3)
        yield event("s", "wait", "wait", source, reached, id=number)
        yield event("X", "wait", f"wait for {source}", lane, end - taken, dur=taken / 1e3)
        yield event("f", "wait", "wait", lane, max(reached, end - _MARKER), id=number, bp="e")


def write_trace(profile: Timeline, path: str | os.PathLike[str]) -> None:
    """Write a trace, one event a line."""
    with open(path, "w", encoding="ascii") as file:
        file.write('{"displayTimeUnit": "ms", "traceEvents": [')
        for number, event in enumerate(_events(profile)):
            file.write(("," if number else "") + "\n" + json.dumps(event))
        file.write("\n]}\n")
