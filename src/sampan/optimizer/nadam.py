"""Adam with Nesterov's momentum (Dozat, 2016)."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.optimizer import NADAM_BASE, nadam
from sampan.nn.clip import ClipGradBase
from sampan.optimizer._counted import CountedAdam, first_of, spread
from sampan.optimizer._state import Saved
from sampan.optimizer.optimizer import Group, Parameters, Penalty, Rate

__all__ = ["NAdam"]


class NAdam(CountedAdam):
    """Adam that looks one step ahead, with a momentum that rises at the pace `momentum_decay`."""

    _derived_kinds = ("momentum_decay_pow", "beta2_pow", "mu_product")

    def __init__(
        self,
        learning_rate: Rate = 0.002,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._configure(beta1, beta2, epsilon)
        self._require_nonnegative(momentum_decay=momentum_decay)
        self._momentum_decay = momentum_decay

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        return {
            "moment1": self._moment(weight),
            "moment2": self._moment(weight),
            "mu_pow_acc": self._power(weight, 1.0),
            "step": self._count(),
        }

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        decay = group.get("momentum_decay", self._momentum_decay)
        return nadam(*operands, *self._settings(group), decay)

    def _exported(self, param: Tensor, slots: Saved) -> Saved:
        powers = [self._raised(x, slots) for x in (NADAM_BASE, self._option(param, "beta2"))]
        numbers = zip(self._derived_kinds, (*powers, slots["mu_pow_acc"]), strict=True)
        return {kind: spread(x, slots["moment1"]) for kind, x in numbers}

    def _imported(self, param: Tensor, saved: Saved) -> Saved:
        if "mu_product" in saved:
            product = saved["mu_product"]
            saved = {"mu_pow_acc": self._power(product, first_of(product))} | saved
        return super()._imported(param, saved)
