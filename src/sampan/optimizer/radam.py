"""Rectified Adam (Liu and others, 2019)."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.optimizer import radam
from sampan.nn.clip import ClipGradBase
from sampan.optimizer._counted import CountedAdam, spread
from sampan.optimizer._state import Saved
from sampan.optimizer.optimizer import Group, Parameters, Penalty, Rate

__all__ = ["RAdam"]


class RAdam(CountedAdam):
    """Adam whose steps are damped for as long as the second moment rests on few gradients."""

    _derived_kinds = ("beta1_pow", "beta2_pow", "rho")

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._configure(beta1, beta2, epsilon)

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        moments = {kind: self._moment(weight) for kind in ("moment1", "moment2")}
        return {**moments, "step": self._count()}

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        return radam(*operands, *self._settings(group))

    def _exported(self, param: Tensor, slots: Saved) -> Saved:
        power1, power2 = (self._raised(self._option(param, x), slots) for x in ("beta1", "beta2"))
        # Before the first step this is 0 / 0, and Paddle starts from 1.
        rho = (slots["step"].astype(power2.dtype) * power2 / (1 - power2)).nan_to_num(1.0)
        numbers = zip(self._derived_kinds, (power1, power2, rho), strict=True)
        return {kind: spread(x, slots["moment1"]) for kind, x in numbers}
