"""The stochastic average gradient (Schmidt, Le Roux and Bach, 2013), which Paddle calls ASGD."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import full
from sampan.engine.ops.optimizer import asgd
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.optimizer import Group, Optimizer, Parameters, Penalty, Rate

__all__ = ["ASGD"]


class ASGD(Optimizer):
    """Steps by the mean of the last `batch_num` gradients, all of which it keeps."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        if batch_num is None or batch_num < 1:
            raise ValueError(f"ASGD: batch_num must be at least 1, not {batch_num}")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._n = int(batch_num)
        self._multi_precision = multi_precision

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        ring = full(0, shape=(self._n, *weight.shape), dtype=dtypes.widened(weight.dtype))
        return {"d": self._moment(weight), "m": self._count(), "y": ring}

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        return asgd(*operands)
