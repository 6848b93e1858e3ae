"""RMSProp (Tieleman and Hinton, 2012)."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.optimizer import rmsprop
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.optimizer import Group, Optimizer, Parameters, Penalty, Rate

__all__ = ["RMSProp"]


class RMSProp(Optimizer):
    """Steps by the gradient over its running root mean square, or deviation if `centered`."""

    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        self._require_nonnegative(rho=rho, epsilon=epsilon, momentum=momentum)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._rho, self._epsilon, self._momentum = rho, epsilon, momentum
        self._centered = centered

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        return {kind: self._moment(weight) for kind in ("momentum", "mean_square", "mean_grad")}

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        return rmsprop(
            *operands,
            group.get("rho", self._rho),
            group.get("epsilon", self._epsilon),
            group.get("momentum", self._momentum),
            centered=bool(group.get("centered", self._centered)),
        )
