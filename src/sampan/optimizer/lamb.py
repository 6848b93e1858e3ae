"""Adam with a step size for each layer (You and others, 2019)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.optimizer import lamb
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.adam import _AdamFamily
from sampan.optimizer.optimizer import Group, Parameters, Rate

__all__ = ["Lamb"]


class Lamb(_AdamFamily):
    """AdamW's step, rescaled to the rate times the parameter's norm.

    A parameter without decay takes Adam's own step, unless `always_adapt` is set.
    """

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: ClipGradBase | None = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._configure(beta1, beta2, epsilon, multi_precision, False)
        self._lamb_weight_decay = lamb_weight_decay
        self._exclude_from_weight_decay_fn = exclude_from_weight_decay_fn
        self.always_adapt = always_adapt

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        excluded = group.get("exclude_from_weight_decay_fn", self._exclude_from_weight_decay_fn)
        decay = group.get("lamb_weight_decay", self._lamb_weight_decay)
        if excluded is not None and excluded(param):
            decay = 0.0
        return lamb(
            *operands,
            group.get("beta1", self._beta1),
            group.get("beta2", self._beta2),
            group.get("epsilon", self._epsilon),
            decay,
            adapts=bool(self.always_adapt or decay > 0),
        )
