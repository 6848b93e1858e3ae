"""How many transfers each rank has begun, from which a rank can tell that it waits in vain.

A rank sends its counts to all when it leaves the job, and to the higher ranks that it waits for
when it has waited for a while.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from sampan.distributed import environment

_PATIENCE = 2.0  # seconds before a rank says what it waits for
_SHORT_LIMIT = 600.0  # a program that sets a limit below this may expect it to run out


class Need(NamedTuple):
    """A transfer is the `number`-th on a line. It may wait for `ranks`, and must for `sources`."""

    ranks: Sequence[int]
    line: Hashable
    number: int
    sources: Sequence[int]


class Note(NamedTuple):
    """A rank's counts, and the transfer that it waits for. With none, it has left."""

    rank: int
    begun: Counter[Hashable]
    waits_in: str | None = None
    needs: Sequence[Need] = ()


_begun: Counter[Hashable] = Counter()
departed: dict[int, Note] = {}
_waiting: dict[int, Note] = {}  # as last heard
_told: Sequence[Need] = ()


def begin(line: Hashable) -> int:
    """Count a transfer, and return its number."""
    _begun[line] += 1
    return _begun[line]


def own_note(waits_in: str | None = None, needs: Sequence[Need] = ()) -> Note:
    """What this rank tells the others."""
    return Note(environment.rank(), _begun, waits_in, needs)


def hear(note: Note) -> None:
    """Take in another rank's note."""
    (_waiting if note.waits_in else departed)[note.rank] = note


def require_company(needs: Sequence[Need]) -> None:
    """Raise if a rank has left without doing its part of a transfer."""
    for rank, note in departed.items():
        if any(note.begun[need.line] < need.number and rank in need.ranks for need in needs):
            raise RuntimeError(f"rank {rank} has ended, and this rank is still waiting for it")


def _is_held_up(waiter: Note, other: Note) -> bool:
    return any(other.begun[x.line] < x.number and other.rank in x.sources for x in waiter.needs)


def review(
    name: str,
    needs: Sequence[Need],
    waited: float,
    limit: float,
    post: Callable[[Note, Iterable[int]], None],
) -> None:
    """During a wait: raise if this rank and a lower one wait for each other.

    However old the other's note is, it cannot have gone on while this rank holds it up.
    """
    global _told
    if waited < _PATIENCE or limit < _SHORT_LIMIT:
        return
    own = own_note(name, needs)
    if needs is not _told:
        _told = needs
        post(own, {rank for need in needs for rank in need.sources if rank > own.rank})
    for other in _waiting.values():
        if _is_held_up(own, other) and _is_held_up(other, own):
            raise RuntimeError(
                f"rank {own.rank} waits in {name} and rank {other.rank} in {other.waits_in}, each "
                "for the other; all ranks must take as many steps, and call the same collectives"
            )
