"""Optimizers with their old arguments. In dygraph, `minimize` is the step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan import Tensor, in_dynamic_mode, optimizer, static
from sampan.legacy.fluid import clip
from sampan.legacy.fluid._mode import assume_static
from sampan.legacy.fluid.dygraph.learning_rate_scheduler import LearningRateDecay
from sampan.nn.clip import Pairs
from sampan.static import ExponentialMovingAverage

__all__ = [
    "SGD", "Adagrad", "AdagradOptimizer", "Adam", "AdamOptimizer", "Adamax", "AdamaxOptimizer",
    "ExponentialMovingAverage", "Momentum", "MomentumOptimizer", "Optimizer", "RMSProp",
    "RMSPropOptimizer", "SGDOptimizer",
]  # fmt: skip


class Optimizer(optimizer.Optimizer):
    """What the old optimizers share. The rate may be a variable, or a decay that steps itself."""

    def _start(
        self, rate: Any, parameters: Any, penalty: Any, grad_clip: Any, name: Any, **options: Any
    ) -> None:
        if parameters is None:
            assume_static()
        self._rate_tensor = rate if isinstance(rate, Tensor) else None
        rate = rate if self._rate_tensor is None else 0.0
        super().__init__(
            rate, parameters=parameters, weight_decay=penalty, grad_clip=grad_clip, name=name,
            **options,
        )  # fmt: skip

    def _replayed_rate(self, param: Tensor, factor: float) -> Any:
        if self._rate_tensor is None:
            return super()._replayed_rate(param, factor)
        return self._rate_tensor * factor

    def _global_learning_rate(self, program: Any = None) -> Tensor | None:
        if self._rate_tensor is not None:
            return self._rate_tensor
        rate = (program or static.default_main_program()).rates.get(self)
        return super()._global_learning_rate(program) if rate is None else rate.variable

    def get_lr(self) -> float:
        """The learning rate of the next step; 0 if only a run of the program knows it."""
        if self._rate_tensor is None or isinstance(self._rate_tensor, static.Variable):
            return super().get_lr()
        return float(self._rate_tensor)

    def set_lr(self, value: Any) -> None:
        """Change a learning rate that no decay sets."""
        super().set_lr(float(value))
        self._rate_tensor = None

    def current_step_lr(self) -> float:
        """The learning rate of the next step."""
        return self.get_lr()

    def set_dict(self, state_dict: Any) -> None:
        """Copy in a `state_dict`."""
        self.set_state_dict(state_dict)

    def _apply(self, work: Any) -> None:
        super()._apply(work)
        if isinstance(self._learning_rate, LearningRateDecay):
            self._learning_rate.step()

    def backward(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameter_list: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: Any = None,
    ) -> Pairs:
        """The (parameter, gradient) pairs. In a static program this appends the backward pass."""
        if isinstance(loss, static.Variable):
            if isinstance(self._learning_rate, LearningRateDecay):
                self._rate_tensor = self._learning_rate.variable()
                self._learning_rate = 0.0
            self._grad_clip = self._grad_clip or clip._by_program.get(loss.block.program)
        return super().backward(loss, startup_program, parameter_list, no_grad_set, callbacks)

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameter_list: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """In dygraph, a step after `loss.backward()`. In a program, the backward pass and step."""
        if not in_dynamic_mode() and not isinstance(loss, static.Variable):
            raise TypeError(
                "minimize: the loss was made before static mode came on; call "
                "paddle.enable_static() at the top of the script"
            )
        return super().minimize(loss, startup_program, parameter_list, no_grad_set)


class SGD(Optimizer, optimizer.SGD):
    """Plain gradient descent."""

    def __init__(
        self,
        learning_rate: Any,
        parameter_list: Any = None,
        regularization: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        self._start(learning_rate, parameter_list, regularization, grad_clip, name)


class Momentum(Optimizer, optimizer.Momentum):
    """Gradient descent with momentum."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: float,
        parameter_list: Any = None,
        use_nesterov: bool = False,
        regularization: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        options = {"momentum": momentum, "use_nesterov": use_nesterov}
        self._start(learning_rate, parameter_list, regularization, grad_clip, name, **options)


class Adagrad(Optimizer, optimizer.Adagrad):
    """Steps by the gradient over the root of its summed squares."""

    def __init__(
        self,
        learning_rate: Any,
        epsilon: float = 1e-6,
        parameter_list: Any = None,
        regularization: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        options = {"epsilon": epsilon, "initial_accumulator_value": initial_accumulator_value}
        self._start(learning_rate, parameter_list, regularization, grad_clip, name, **options)


class Adam(Optimizer, optimizer.Adam):
    """Steps by the gradient's running mean over the root of its running mean square."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        parameter_list: Any = None,
        regularization: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:
        options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "lazy_mode": lazy_mode}
        self._start(learning_rate, parameter_list, regularization, grad_clip, name, **options)


class Adamax(Optimizer, optimizer.Adamax):
    """Adam with a running maximum for the mean square."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        parameter_list: Any = None,
        regularization: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        self._start(learning_rate, parameter_list, regularization, grad_clip, name, **options)


class RMSProp(Optimizer, optimizer.RMSProp):
    """Steps by the gradient over the root of its running mean square."""

    def __init__(
        self,
        learning_rate: Any,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameter_list: Any = None,
        regularization: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        options = {"rho": rho, "epsilon": epsilon, "momentum": momentum, "centered": centered}
        self._start(learning_rate, parameter_list, regularization, grad_clip, name, **options)


SGDOptimizer, MomentumOptimizer, AdagradOptimizer = SGD, Momentum, Adagrad
AdamOptimizer, AdamaxOptimizer, RMSPropOptimizer = Adam, Adamax, RMSProp
