"""What ran when, on which stream and for which line of the user's, while someone is profiling."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sampan.engine.runtime.streams import Stream, Ticket


class Span(NamedTuple):
    """A kernel, a host step or a tiny operation. Times are `time.monotonic_ns`."""

    name: str
    stream: Stream
    line: str  # "file:number", or empty
    begin: int
    end: int


@dataclasses.dataclass
class Timeline:
    """Read it once the streams are idle."""

    sources: list[Callable[[], Iterable[Span]]] = dataclasses.field(default_factory=list)
    waits: list[tuple[Ticket, Ticket]] = dataclasses.field(default_factory=list)  # from, to

    def spans(self) -> list[Span]:
        """All that ran, in the order in which it was launched."""
        return [span for source in self.sources for span in source()]


active: list[Timeline] = []


def note(source: Callable[[], Iterable[Span]]) -> None:
    """Add work whose times may not be known yet."""
    for timeline in active:
        timeline.sources.append(source)


def note_wait(awaited: Ticket, resumed: Ticket) -> None:
    """Add one stream's wait for another."""
    for timeline in active:
        timeline.waits.append((awaited, resumed))
