"""A profile as tables."""

from __future__ import annotations

import enum
from collections.abc import Iterable

from sampan.engine.runtime.timeline import Timeline, Total

_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0}
_ROWS = 40  # the rest of a table is summed up in one more

TABLES = ("stream", "range", "kernel", "line")


class SortedKeys(enum.Enum):
    """What tables are sorted by. A kernel has one time, so the CPU and GPU keys agree."""

    CPUTotal = 0
    CPUAvg = 1
    CPUMax = 2
    CPUMin = 3
    GPUTotal = 4
    GPUAvg = 5
    GPUMax = 6
    GPUMin = 7


def _columns(total: Total) -> tuple[float, ...]:
    """In the order of `SortedKeys`."""
    return total.time, total.time / total.calls, total.longest, total.shortest


def _rows(profile: Timeline, subject: str, by_lane: bool) -> dict[str, Total]:
    rows: dict[str, Total] = {}
    spans = profile.ranges if subject == "range" else profile.work
    for (name, lane, line), total in spans.totals.items():
        label = {"stream": lane, "line": line or "(unknown)"}.get(subject, name)
        if by_lane and subject != "stream":
            label += f" on {lane}"
        rows[label] = rows[label] + total if label in rows else total
    return rows


def _table(subject: str, totals: dict[str, Total], sorted_by: SortedKeys, unit: str) -> str:
    rows = sorted(totals.items(), key=lambda row: -_columns(row[1])[sorted_by.value % 4])
    if rest := [total for _, total in rows[_ROWS:]]:
        rows[_ROWS:] = [(f"({len(rest)} more)", sum(rest[1:], rest[0]))]
    whole = sum(total.time for total in totals.values()) or 1
    heads = "".join(f" {head:>12}" for head in ("total", "mean", "max", "min"))
    lines = [f"Time by {subject} ({unit})", f"{'calls':>8}{heads}  share  {subject}"]
    for label, total in rows:
        times = "".join(f" {time / _NANOSECONDS[unit]:12.3f}" for time in _columns(total))
        share = "" if subject == "range" else f"{total.time / whole:.1%}"  # ranges may nest
        shown = label if label.isprintable() else repr(label)
        lines.append(f"{total.calls:8}{times} {share:>6}  {shown}")
    return "\n".join(lines)


def tables(
    profile: Timeline,
    subjects: Iterable[str] = TABLES,
    sorted_by: SortedKeys = SortedKeys.CPUTotal,
    unit: str = "ms",
    by_lane: bool = False,
) -> str:
    """Those of the tables that have any row."""
    if unit not in _NANOSECONDS:
        raise ValueError(f"summary: time_unit must be s, ms, us or ns, but is {unit!r}")
    found = {subject: _rows(profile, subject, by_lane) for subject in subjects}
    parts = [_table(subject, rows, sorted_by, unit) for subject, rows in found.items() if rows]
    count = sum(total.calls for total in profile.work.totals.values())
    if count > (kept := len(profile.work.newest)):
        parts.append(f"The tables count all {count:,} kernels; the trace has the last {kept:,}.")
    return "\n\n".join(parts) or "Nothing was recorded."
