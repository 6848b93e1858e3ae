"""A step length that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_DECREASE, _CURVATURE = 1e-4, 0.9
_MARGIN = 0.1  # of a bracket: trials may come this close to its ends, but not twice running


class Trial(NamedTuple):
    """The objective, its gradient and its slope, at some length along a direction."""

    length: float
    loss: float
    grad: np.ndarray
    slope: float


def _cubic_minimum(a: Trial, b: Trial, least: float, most: float) -> float:
    """Where, within bounds, the cubic through two trials has its minimum; or else the middle."""
    width = b.length - a.length
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width if width else math.nan
    square = bend * bend - a.slope * b.slope
    if 0 <= square < math.inf:
        root = math.copysign(math.sqrt(square), width)
        if divisor := b.slope - a.slope + 2 * root:
            return min(max(b.length - width * (b.slope + root - bend) / divisor, least), most)
    return (least + most) / 2


def strong_wolfe(
    evaluate: Callable[[float], Trial],
    start: Trial,
    length: float,
    resolution: float,
    max_trials: int = 25,
) -> Trial:
    """A trial that is low and flat enough, or the lowest once lengths differ by `resolution`."""

    def overshoots(trial: Trial) -> bool:
        return not trial.loss <= start.loss + _DECREASE * trial.length * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * start.slope

    # Go further until an acceptable length is known to lie between two trials.
    before, trial = start, evaluate(length)
    for used in range(max_trials):
        if overshoots(trial) or (used > 1 and trial.loss >= before.loss):
            break
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        nearest = trial.length + 0.01 * (trial.length - before.length)
        before, trial = trial, evaluate(_cubic_minimum(before, trial, nearest, 10 * trial.length))
    else:
        return trial if trial.loss < start.loss else start

    low, high = (trial, before) if trial.loss < before.loss else (before, trial)
    crowded = False
    for _ in range(used, max_trials):
        least, most = sorted((low.length, high.length))
        if most - least < resolution:
            break
        length, margin = _cubic_minimum(low, high, least, most), _MARGIN * (most - least)
        inside = min(max(length, least + margin), most - margin)
        crowded = inside != length and not crowded and least < length < most
        trial = evaluate(length if crowded else inside)
        if overshoots(trial) or trial.loss >= low.loss:
            high = trial
        elif is_flat(trial):
            return trial
        else:
            if trial.slope * (high.length - low.length) >= 0:
                high = low
            low = trial
    return min(low, high, key=lambda trial: trial.loss)
