"""Keeping Python's cycle collector to the ends of steps.

Recording a large model makes thousands of objects that have no cycles and die at the flush. Were
the collector to meet them on the way, it would take a third of a step's Python time.
"""

from __future__ import annotations

import gc

LONG_LIST = 256  # entries; a shorter one seldom starts a collection
_OBJECTS_PER_ENTRY = 16

_raised: list[tuple[int, int]] = []  # at most one: the program's threshold, and the one set here


def end_step(entries: int) -> None:
    """Let the collector run if it is due, and then hold it off for another list of this length."""
    if entries < LONG_LIST and not _raised:
        return
    usual = gc.get_threshold()[0]
    for before, raised in _raised[:1]:
        usual = before if usual == raised else usual
    _raised.clear()
    gc.set_threshold(usual)
    _Trigger()
    wanted = entries * _OBJECTS_PER_ENTRY
    if entries >= LONG_LIST and 0 < usual < wanted:
        _raised.append((usual, wanted))
        gc.set_threshold(wanted)


class _Trigger:
    """Making an object is what starts a collection that is due."""

    def __init__(self) -> None:
        pass
