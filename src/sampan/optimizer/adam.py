"""Adam (Kingma and Ba, 2014) and AMSGrad (Reddi, Kale and Kumar, 2018)."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.optimizer import adam
from sampan.nn.clip import ClipGradBase
from sampan.optimizer.optimizer import Group, Optimizer, Parameters, Penalty, Rate

__all__ = ["Adam"]


class _AdamFamily(Optimizer):
    """What Adam and AdamW share. Programs tell them apart, so neither subclasses the other."""

    _lazy_mode = False

    def _configure(
        self, beta1: Any, beta2: Any, epsilon: Any, multi_precision: bool, amsgrad: bool
    ) -> None:
        self._require_fraction(beta1=beta1, beta2=beta2)
        self._require_nonnegative(epsilon=epsilon)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self._multi_precision = multi_precision
        self._amsgrad = amsgrad

    def _stays_sparse(self, regularizer: Any, group: Group) -> bool:
        lazy = bool(group.get("lazy_mode", self._lazy_mode))
        if lazy and getattr(regularizer, "_coeff", regularizer):
            raise RuntimeError(
                f"{type(self).__name__}: lazy_mode cannot apply weight_decay or a regularizer to "
                "a table with a row-sparse gradient"
            )
        return lazy

    def _new_moment(self, weight: Tensor, param: Tensor) -> Tensor:
        return self._moment(weight)

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        kinds = ("moment1", "moment2", "moment2_max") if self._amsgrad else ("moment1", "moment2")
        return {
            **{kind: self._new_moment(weight, param) for kind in kinds},
            "beta1_pow_acc": self._first_power(weight, group.get("beta1", self._beta1), 0.9),
            "beta2_pow_acc": self._first_power(weight, group.get("beta2", self._beta2), 0.999),
        }

    def _first_power(self, weight: Tensor, beta: float | Tensor, default: float) -> Tensor:
        """Paddle starts the bias correction of a beta that is a tensor from the default beta."""
        return self._power(weight, default if isinstance(beta, Tensor) else beta)

    def _adam(self, operands: tuple[Any, ...], group: Group, decay: Any) -> tuple[Tensor, ...]:
        if not self._amsgrad:
            operands = (*operands[:4], None, *operands[4:])
        return adam(
            *operands,
            group.get("beta1", self._beta1),
            group.get("beta2", self._beta2),
            group.get("epsilon", self._epsilon),
            decay,
        )


class Adam(_AdamFamily):
    """Steps by the running mean of the gradient over the root of its running mean square."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._configure(beta1, beta2, epsilon, multi_precision, amsgrad)
        self._lazy_mode = lazy_mode

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        return self._adam(operands, group, None)
