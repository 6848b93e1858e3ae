"""Adam with the infinity norm (Kingma and Ba, 2014)."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.optimizer import adamax
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.optimizer import Group, Optimizer, Parameters, Penalty, Rate

__all__ = ["Adamax"]


class Adamax(Optimizer):
    """Steps by the running mean of the gradient over its fading largest magnitude."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._require_fraction(beta1=beta1, beta2=beta2)
        self._require_nonnegative(epsilon=epsilon)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        return {
            "moment": self._moment(weight),
            "inf_norm": self._moment(weight),
            "beta1_pow_acc": self._power(weight, group.get("beta1", self._beta1)),
        }

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        betas = group.get("beta1", self._beta1), group.get("beta2", self._beta2)
        return adamax(*operands, *betas, group.get("epsilon", self._epsilon))
