"""The host's time for each step, and the throughput that follows from it."""

from __future__ import annotations

import time


class _Steps:
    def __init__(self) -> None:
        self.count, self.seconds, self.samples = 0, 0.0, 0

    def add(self, seconds: float, samples: int | None) -> None:
        self.count += 1
        self.seconds += seconds
        self.samples += samples or 0

    def describe(self, unit: str | None) -> str:
        if not self.count:
            return ""
        done, unit = (self.samples, unit or "samples") if self.samples else (self.count, "steps")
        rate = done / max(self.seconds, 1e-9)
        return f" batch_cost: {self.seconds / self.count:.5f} s ips: {rate:.3f} {unit}/s"


class Timer:
    """Started when it is made."""

    def __init__(self) -> None:
        self._all, self._recent = _Steps(), _Steps()
        self._since = time.perf_counter()

    def step(self, samples: int | None) -> None:
        """End a step, and start the next."""
        now = time.perf_counter()
        for steps in (self._all, self._recent):
            steps.add(now - self._since, samples)
        self._since = now

    def recent(self, unit: str | None) -> str:
        """The means since this was last asked."""
        steps, self._recent = self._recent, _Steps()
        return steps.describe(unit)

    def overall(self) -> str:
        """The means of all steps, or nothing if there was none."""
        return f"{self._all.count} steps:{self._all.describe(None)}" if self._all.count else ""
