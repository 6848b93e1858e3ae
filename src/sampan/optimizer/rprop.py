"""Resilient backpropagation (Riedmiller and Braun, 1993), for training on whole batches."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.optimizer import rprop
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.optimizer import Group, Optimizer, Parameters, Rate

__all__ = ["Rprop"]


class Rprop(Optimizer):
    """Steps against the gradient's sign, by a size that each element adapts for itself.

    The size starts at `learning_rate`. It is multiplied by `etas[1]` while the sign holds, and by
    `etas[0]` when the sign turns.
    """

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        if callable(learning_rate):
            raise TypeError("Rprop: the step sizes adapt themselves, so there can be no scheduler")
        if not 0 < learning_rate_range[0] <= learning_rate <= learning_rate_range[1]:
            raise ValueError(
                f"Rprop: learning_rate_range must be positive and include {learning_rate}, but is "
                f"{learning_rate_range}"
            )
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop: etas must be one in (0, 1) and one above 1, not {etas}")
        self._learning_rate_range, self._etas = learning_rate_range, etas
        self._multi_precision = multi_precision

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        sizes = self._moment(weight, self.get_lr())
        return {"prevs": self._moment(weight), "learning_rates": sizes}

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        *tensors, _, l2 = operands
        return rprop(*tensors, l2, *map(float, (*self._etas, *self._learning_rate_range)))
