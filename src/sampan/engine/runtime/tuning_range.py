"""Counting training steps, to know in which of them products are timed."""

from sampan.engine import settings

_steps = range(0)  # those in which new products are timed, counted from 1
_step = 1


def start(steps: range) -> None:
    """Begin to count steps. New products are timed in those given; kept choices serve in all."""
    global _steps, _step
    _steps, _step = steps, 0
    count_step()


def count_step() -> None:
    """Note that a training step has ended."""
    global _step
    _step += 1
    settings.tiles = settings.TIMED if _step in _steps else settings.KEPT
