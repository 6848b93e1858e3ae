"""Variants of Adam whose corrections are formulas of the number of steps.

Paddle keeps each power of beta as a tensor of the parameter's shape. Here one count stands for them
all, and they are written out for checkpoints only.
"""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import full
from sampan.engine.ops.elementwise import cast
from sampan.optimizer._state import Saved
from sampan.optimizer.optimizer import Group, Optimizer

_FADED = 1 << 30  # steps, after which every power is 0


def first_of(x: Tensor, default: float = 1.0) -> float:
    """The number that a tensor repeats."""
    return float(x.flatten()[0]) if x._type.size else default


def spread(number: Tensor, like: Tensor) -> Tensor:
    """One number, in the shape and dtype of another tensor."""
    return cast(number.reshape([]).expand(like.shape), dtype=like.dtype)


class CountedAdam(Optimizer):
    """What NAdam and RAdam share."""

    def _configure(self, beta1: Any, beta2: Any, epsilon: Any) -> None:
        self._require_nonnegative(learning_rate=self.get_lr(), epsilon=epsilon)
        self._require_fraction(beta1=beta1, beta2=beta2)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon

    def _settings(self, group: Group) -> list[Any]:
        return [group.get(x, getattr(self, f"_{x}")) for x in ("beta1", "beta2", "epsilon")]

    def _raised(self, base: Any, slots: Saved) -> Tensor:
        steps = cast(slots["step"], dtype=dtypes.float64)
        return full(base, shape=(1,), dtype=dtypes.float64) ** steps

    def _imported(self, param: Tensor, saved: Saved) -> Saved:
        if "step" in saved or "beta2_pow" not in saved:
            return saved
        power, beta2 = first_of(saved["beta2_pow"]), float(self._option(param, "beta2"))
        steps = round(math.log(power, beta2)) if power > 0 and beta2 > 0 else _FADED
        return saved | {"step": self._count() + steps}
