"""Adam with decoupled weight decay (Loshchilov and Hutter, 2017)."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.creation import zeros_like
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.adam import _AdamFamily
from sampan.optimizer.optimizer import Group, Parameters, Rate

__all__ = ["AdamW"]


class AdamW(_AdamFamily):
    """Adam, after `w *= 1 - rate * weight_decay`.

    `apply_decay_param_fun` says by a parameter's name whether it decays, and `lr_ratio` gives a
    factor on a parameter's rate.
    """

    _decoupled_decay = True

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: float | Tensor = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(weight_decay, numbers.Real | Tensor):
            raise TypeError(
                f"AdamW: weight_decay must be a number or a tensor, not {weight_decay!r}"
            )
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._configure(beta1, beta2, epsilon, multi_precision, amsgrad)
        self._lazy_mode = lazy_mode
        self._weight_decay = weight_decay
        self._use_lowprecision_moment = use_lowprecision_moment
        self._lr_ratio = lr_ratio
        self._apply_decay_param_fun = apply_decay_param_fun

    def _new_moment(self, weight: Tensor, param: Tensor) -> Tensor:
        return zeros_like(param) if self._use_lowprecision_moment else self._moment(weight)

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        if self._lr_ratio is not None:
            *tensors, rate, l2 = operands
            operands = (*tensors, rate * self._lr_ratio(param), l2)
        decays = self._apply_decay_param_fun is None or self._apply_decay_param_fun(param.name)
        decay = group.get("weight_decay", self._weight_decay) if decays else None
        return self._adam(operands, group, decay)
