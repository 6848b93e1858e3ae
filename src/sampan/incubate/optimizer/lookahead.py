"""Lookahead (Zhang, Lucas, Hinton and Ba, 2019)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.elementwise import assign, cast, where
from sampan.nn.clip import Pairs
from sampan.optimizer._state import Saved, State
from sampan.optimizer.optimizer import Group, Optimizer


class LookAhead(Optimizer):
    """Every `k` steps of `inner_optimizer`, keeps only the share `alpha` of the way they went.

    The slow weights start from those after the first step. `state_dict` has only them: save the
    inner optimizer's state too.
    """

    def __init__(
        self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None
    ) -> None:
        if not isinstance(inner_optimizer, Optimizer):
            raise AssertionError(f"LookAhead: expected an optimizer, but got {inner_optimizer!r}")
        if not 0 <= alpha <= 1:
            raise AssertionError(f"LookAhead: alpha must be in [0, 1], not {alpha}")
        if not isinstance(k, int) or k < 1:
            raise AssertionError(f"LookAhead: k must be a positive integer, not {k!r}")
        super().__init__(alpha, inner_optimizer._parameters(), name=name)
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        return {"slow": self._moment(weight), "step": self._count()}

    def _imported(self, param: Tensor, saved: Saved) -> Saved:
        return {"step": self._count() + self.k} | saved  # Paddle saves no count

    def _writes(
        self, param: Tensor, state: State, grad: Tensor, rate: Any, l2: Any, group: Group
    ) -> Iterable[tuple[Tensor, Tensor]]:
        slow, steps = state.slots
        inner = self.inner_optimizer._states.get(param)
        targets = [param] if inner is None or inner.master is None else [param, inner.master]
        fast = cast(targets[-1], dtype=slow.dtype)
        anchor, due = where(_one(steps == 0), fast, slow), _one((steps + 1) % self.k == 0)
        anchor = where(due, anchor + self.alpha * (fast - anchor), anchor)
        moved = [(x, cast(where(due, anchor, fast), dtype=x.dtype)) for x in targets]
        return [*moved, (slow, assign(anchor)), (steps, steps + 1)]

    def step(self) -> None:
        """A step of the inner optimizer, and then of the slow weights if it is their turn."""
        self.inner_optimizer.step()
        super().step()

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """The inner optimizer's `minimize`, and then the update of the slow weights."""
        ops, pairs = self.inner_optimizer.minimize(loss, startup_program, parameters, no_grad_set)
        return [*ops, *self._apply_optimize(loss, startup_program, pairs)], pairs


def _one(flag: Tensor) -> Tensor:
    return flag.reshape([])
