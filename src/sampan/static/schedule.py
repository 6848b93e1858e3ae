"""Which operators of a block run, in what order, and on which streams."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sampan.engine.runtime.devices import Device
from sampan.engine.runtime.streams import Stream, new_stream
from sampan.static.operators import DistAttr, Operator
from sampan.static.variable import Symbol

_CURRENT = ("auto", "default", "DefaultStream", "")  # names for the stream of whoever runs

_streams: dict[tuple[str, Device], Stream] = {}


def stream_name(operator: Operator) -> str | None:
    """The name of an operator's own stream, if it has one."""
    name = operator.dist_attr.execution_stream
    return None if name in _CURRENT else name


def named_stream(name: str, device: Device, priority: int) -> Stream:
    """The process's one stream of this name on a device."""
    if (name, device) not in _streams:
        stream = new_stream(device, urgent=priority < 0)
        stream.name = f"the stream '{name}' of {device}"
        _streams.setdefault((name, device), stream)
    return _streams[name, device]


def needed(
    operators: Sequence[Operator], wanted: Iterable[Symbol]
) -> tuple[list[Operator], list[Symbol]]:
    """The operators that the last values of `wanted` need, and the symbols that they start from."""
    live, kept = dict.fromkeys(wanted), []
    for operator in reversed(operators):
        attr = operator.dist_attr
        if (
            operator.has_effects
            or attr.force_record_event
            or attr.events_to_wait
            or any(s in live or s.external is not None for s in operator.writes())
        ):
            kept.append(operator)
            for symbol in operator.outputs:
                live.pop(symbol, None)
            live.update(dict.fromkeys(operator.reads()))
    return kept[::-1], list(live)[::-1]


def _recorders(operators: Sequence[Operator]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for position, operator in enumerate(operators):
        if operator.dist_attr.force_record_event:
            if operator.dist_attr.event_to_record == "default":
                raise ValueError(
                    f"{operator.type}: force_record_event needs an event_to_record other than "
                    f"'default' ({operator.line})"
                )
            found[operator.dist_attr.event_to_record].append(position)
    return found


def _predecessors(operators: Sequence[Operator]) -> list[set[int]]:
    """For each operator, those that must be launched before it."""
    recorders, found = _recorders(operators), []
    writer: dict[object, int] = {}
    readers: dict[object, list[int]] = defaultdict(list)
    for position, operator in enumerate(operators):
        attr = operator.dist_attr
        reads: list[object] = [*operator.reads(), *attr.events_to_wait]
        writes: list[object] = [*operator.writes()]
        if attr.force_record_event:
            writes.append(attr.event_to_record)
        if operator.has_effects or any(operator.live_numbers()):
            writes.append(None)  # the generator and the world outside: one resource
        before = {writer[x] for x in (*reads, *writes) if x in writer}
        for name in attr.events_to_wait:
            if name not in recorders:
                raise ValueError(
                    f"{operator.type} waits for the event '{name}', which no operator of its "
                    f"block records ({operator.line})"
                )
            if name not in writer:  # it is recorded further down
                before.add(recorders[name][0])
                reads.remove(name)
        for x in reads:
            readers[x].append(position)
        for x in writes:
            before.update(reader for reader in readers.pop(x, ()) if reader != position)
            writer[x] = position
        found.append(before)
    return found


def ordered(operators: Sequence[Operator]) -> list[Operator]:
    """An order that keeps every hazard, honours priorities, and stays on a stream while it can."""
    usual = DistAttr()
    if all(operator.dist_attr == usual for operator in operators):
        return list(operators)
    waits_for, followers = _predecessors(operators), defaultdict(list)
    ready: dict[str | None, list[tuple[int, int]]] = defaultdict(list)

    def release(position: int) -> None:
        operator = operators[position]
        entry = (operator.dist_attr.scheduling_priority, position)
        heapq.heappush(ready[stream_name(operator)], entry)

    for position, earlier in enumerate(waits_for):
        for other in earlier:
            followers[other].append(position)
        if not earlier:
            release(position)
    order: list[Operator] = []
    while heads := [(*queue[0], name) for name, queue in ready.items() if queue]:
        current = stream_name(order[-1]) if order else ""
        _, position, name = min(heads, key=lambda head: (head[0], head[2] != current, head[1]))
        heapq.heappop(ready[name])
        order.append(operators[position])
        for follower in followers[position]:
            waits_for[follower].remove(position)
            if not waits_for[follower]:
                release(follower)
    if len(order) < len(operators):
        stuck = next(x for x, earlier in zip(operators, waits_for, strict=True) if earlier)
        raise ValueError(
            f"{stuck.type} waits for an event that can be recorded only after it ({stuck.line})"
        )
    return order
