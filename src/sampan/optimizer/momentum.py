"""Gradient descent with momentum."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.creation import zeros_like
from sampan.engine.ops.optimizer import momentum
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.optimizer import Group, Optimizer, Parameters, Penalty, Rate

__all__ = ["Momentum"]


class Momentum(Optimizer):
    """`v = momentum * v + g`, then `w -= rate * v`; Nesterov's form steps by `g + momentum * v`."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Penalty = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        self._require_nonnegative(momentum=momentum)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._momentum = momentum
        self._use_nesterov = use_nesterov
        self._multi_precision = multi_precision
        self._rescale_grad = rescale_grad

    def _add_param_group(self, param_group: dict[str, Any]) -> None:
        # Only for this optimizer does Paddle read a group's None as no penalty at all.
        if param_group.get("weight_decay", 0.0) is None:
            param_group["weight_decay"] = 0.0
        super()._add_param_group(param_group)

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        return {"velocity": zeros_like(weight)}

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        rescale = group.get("rescale_grad", self._rescale_grad)
        return momentum(
            *operands,
            group.get("momentum", self._momentum),
            None if rescale == 1 else rescale,
            nesterov=bool(group.get("use_nesterov", self._use_nesterov)),
        )
