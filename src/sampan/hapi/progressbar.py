"""One line of progress, in the form that tools which read Paddle's logs expect."""

from __future__ import annotations

import numbers
import sys
import time
from typing import Any, TextIO

import numpy as np


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return " ".join(map(_shown, np.ravel(value) if isinstance(value, np.ndarray) else value))
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{value:.4f}" if abs(float(value)) > 1e-3 else f"{value:.4e}"
    return str(value)


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / size:.0f}{unit}"


def _remaining(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    return f"{minutes}:{rest:02}" if minutes else f"{rest}s"


class ProgressBar:
    """Progress through `num` steps: with `verbose=1` a redrawn bar, with more a new line."""

    def __init__(
        self,
        num: int | None = None,
        width: int = 30,
        verbose: int = 1,
        start: bool = True,
        file: TextIO | None = None,
        name: str = "step",
    ) -> None:
        if num is not None and num <= 0:
            raise TypeError(f"ProgressBar: num must be positive or None, but got {num}")
        self._num, self._width, self._verbose = num, width, verbose
        self.file, self.name = file or sys.stdout, name
        self._drawn = 0  # characters on the unfinished line
        self.start()

    def start(self) -> None:
        """Count time from now."""
        self._start = time.perf_counter()

    def update(self, current_num: int, values: Any = {}) -> None:
        """Show that this many steps are done, with some (name, value) pairs."""
        each, total = (time.perf_counter() - self._start) / max(current_num, 1), self._num
        count = f"{current_num:{len(str(total))}}/{total}" if total else f"{current_num:3}"
        parts = [f"{self.name} {count}"]
        parts += [f"{key}: {_shown(value)}" for key, value in dict(values).items()]
        unfinished = total is None or current_num < total
        if self._verbose == 1 and total:
            done = min(self._width * current_num // total, self._width)
            bar = "=" * (done - 1) + ">" if unfinished and done else "=" * done
            parts[0] += f" [{bar:.<{self._width}}]"
            parts += [f"ETA: {_remaining(each * (total - current_num))}"] if unfinished else []
        line = " - ".join([*parts, f"{_duration(each)}/{self.name}"])
        if self._verbose == 1:
            self.file.write(f"\r{line:{self._drawn}}")
            self._drawn = len(line)
            if not unfinished:
                self.close()
        elif self._verbose:
            self.file.write(f"{line}\n")
        self.file.flush()

    def close(self) -> None:
        """End a bar's line."""
        if self._drawn:
            self.file.write("\n")
        self._drawn = 0
