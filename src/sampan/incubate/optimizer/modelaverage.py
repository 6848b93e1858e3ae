"""The mean of the weights over a sliding window of recent steps (Polyak and Juditsky, 1992)."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from sampan.engine.eager.inplace import overwrite_together
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops.elementwise import assign, cast, where
from sampan.framework.framework import in_dynamic_mode
from sampan.optimizer._state import State
from sampan.optimizer.optimizer import Group, Optimizer, Parameters

_CARRY = 1 << 14  # steps, after which a sum moves aside so that small terms are not rounded away


class ModelAverage(Optimizer):
    """Call `step` after each update, and evaluate inside `apply`.

    A window closes once it has the share `average_window_rate` of all steps, within the two limits.
    The mean is over the last closed window and the open one.
    """

    def __init__(
        self,
        average_window_rate: float,
        parameters: Parameters = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        if not in_dynamic_mode():
            raise NotImplementedError("ModelAverage needs dynamic mode")
        if min_average_window > max_average_window:
            raise ValueError(
                f"ModelAverage: min_average_window, {min_average_window}, is more than "
                f"max_average_window, {max_average_window}"
            )
        super().__init__(0.0, parameters, name=name)
        self.average_window = average_window_rate
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        self._replaced: dict[Tensor, Tensor] = {}

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        sums = {kind: self._moment(weight) for kind in ("sum_1", "sum_2", "sum_3")}
        counts = ("num_accumulates", "old_num_accumulates", "num_updates")
        return sums | {kind: self._count() for kind in counts}

    def _writes(
        self, param: Tensor, state: State, grad: Tensor, rate: Any, l2: Any, group: Group
    ) -> Iterable[tuple[Tensor, Tensor]]:
        recent, carried, closed, count, closed_count, steps = state.slots
        recent, count, steps = recent + cast(param, dtype=recent.dtype), count + 1, steps + 1
        share = (cast(steps, dtype=dtypes.float64) * self.average_window).floor()
        full = cast(count, dtype=share.dtype) >= share.clip(
            self.min_average_window, self.max_average_window
        )
        closes, carries = full.reshape([]), (steps % _CARRY == 0).reshape([])
        values = [
            where(closes | carries, 0, recent),
            where(closes, 0, where(carries, carried + recent, carried)),
            where(closes, carried + recent, closed),
            where(full, 0, count),
            where(full, count, closed_count),
            assign(steps),
        ]
        return zip(state.slots, values, strict=True)

    @contextlib.contextmanager
    def apply(self, executor: Any = None, need_restore: bool = True) -> Iterator[None]:
        """A block in which the parameters are their means; without `need_restore` they stay so."""
        with GradMode(False):
            means = []
            for param, (_, slots, _) in self._states.items():
                total, count = slots[0] + slots[1] + slots[2], (slots[3] + slots[4]).reshape([])
                mean = where(count > 0, total / count, cast(param, dtype=total.dtype))
                means.append((param, cast(mean, dtype=param.dtype)))
            self._replaced = {param: assign(param) for param in self._states}
            overwrite_together(means)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Any = None) -> None:
        """Give the parameters the values that they had before `apply`."""
        replaced, self._replaced = self._replaced, {}
        overwrite_together(replaced.items())
