"""Limited-memory BFGS (Liu and Nocedal, 1989).

Each iteration turns on numbers that the host must read, so the vectors are NumPy's.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sampan.engine.eager.inplace import overwrite_together, upload_beside
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import zeros_like
from sampan.nn.clip import ClipGradBase
from sampan.optimizer._line_search import Trial, strong_wolfe
from sampan.optimizer.optimizer import Optimizer, Parameters, Penalty, Rate

__all__ = ["LBFGS"]

_LEAST_CURVATURE = 1e-10  # a step that shows less says nothing reliable about the Hessian


def _flattened(tensors: list[Tensor]) -> np.ndarray:
    arrays = [np.asarray(host_array(x), dtypes.widened(x.dtype).numpy).ravel() for x in tensors]
    return np.concatenate(arrays)


def _gradient(param: Tensor) -> Tensor:
    grad = param._grad
    if grad is None:
        return zeros_like(param)
    return grad.to_dense() if type(grad) is RowGradient else grad


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, list):
        return [_converted(x, convert) for x in value]
    return convert(value) if isinstance(value, Tensor | np.ndarray | np.generic) else value


class LBFGS(Optimizer):
    """A quasi-Newton method for whole batches: `step` takes a function that computes gradients.

    `line_search_fn` is None, for steps of the learning rate, or "strong_wolfe".
    """

    def __init__(
        self,
        learning_rate: Rate = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        if weight_decay or grad_clip is not None:
            warnings.warn(
                "LBFGS: as in Paddle, weight_decay and grad_clip have no effect; add a penalty to "
                "the closure's loss",
                stacklevel=2,
            )
        self.max_iter, self.history_size = max_iter, history_size
        self.max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.line_search_fn = line_search_fn
        self._memory: dict[str, Any] = {}  # under the keys of Paddle's checkpoints

    def _trained(self) -> list[Tensor]:
        return [p for p in self._parameters() if not p.stop_gradient]

    def _move_to(self, position: np.ndarray) -> None:
        params = self._trained()
        pieces = np.split(position, np.cumsum([p._type.size for p in params[:-1]], dtype=int))
        pairs = zip(params, pieces, strict=True)
        overwrite_together([(p, upload_beside(p, x.reshape(p.shape), p.dtype)) for p, x in pairs])

    def _evaluated(self, closure: Callable[[], Tensor]) -> tuple[Tensor, np.ndarray]:
        with GradMode(True):
            loss = closure()
        self._memory["func_evals"] = self._memory.get("func_evals", 0) + 1
        return loss, _flattened([_gradient(p) for p in self._trained()])

    def _learn(self, grad: np.ndarray) -> None:
        """Remember how the last step changed the gradient."""
        memory = self._memory
        if "d" not in memory:
            memory |= {"old_yk": [], "old_sk": [], "ro": [], "H_diag": 1.0}
            return
        change, move = grad - memory["prev_flat_grad"], memory["d"] * float(memory["alpha"])
        curvature = float(change @ move)
        if curvature > _LEAST_CURVATURE:
            for key, x in (("old_yk", change), ("old_sk", move), ("ro", 1 / curvature)):
                memory[key] = [*memory[key], x][max(len(memory[key]) + 1 - self.history_size, 0) :]
            memory["H_diag"] = curvature / float(change @ change)

    def _direction(self, grad: np.ndarray) -> np.ndarray:
        """Minus the gradient, times the inverse Hessian that the history suggests."""
        memory, direction, shares = self._memory, -grad, []
        history = list(zip(memory["old_yk"], memory["old_sk"], memory["ro"], strict=True))
        for change, move, scale in reversed(history):
            shares.append(float(move @ direction) * float(scale))
            direction -= shares[-1] * change
        direction *= float(memory["H_diag"])
        for change, move, scale in history:
            direction += (shares.pop() - float(change @ direction) * float(scale)) * move
        return direction

    def _trial(
        self, closure: Callable[[], Tensor], origin: np.ndarray, way: np.ndarray, length: float
    ) -> Trial:
        self._move_to(origin + length * way)
        loss, grad = self._evaluated(closure)
        return Trial(length, float(loss), grad, float(grad @ way))

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        """Make up to `max_iter` iterations, and return the loss from before them.

        `closure` clears the gradients, computes the loss, calls `backward` and returns the loss.
        """
        if self.line_search_fn not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"LBFGS: line_search_fn must be None or 'strong_wolfe', not {self.line_search_fn!r}"
            )
        with GradMode(False):
            budget = self._memory.get("func_evals", 0) + self.max_eval
            first, grad = self._evaluated(closure)
            with np.errstate(all="ignore"):
                self._iterate(closure, float(first), grad, budget)
        return first

    def _iterate(
        self, closure: Callable[[], Tensor], loss: float, grad: np.ndarray, budget: int
    ) -> None:
        memory, least = self._memory, self.tolerance_change
        for remaining in reversed(range(self.max_iter)):
            if np.abs(grad).max() <= self.tolerance_grad:
                return
            length = self.get_lr()
            if "d" not in memory:
                length *= min(1, 1 / float(np.abs(grad).sum()))
            self._learn(grad)
            way = self._direction(grad)
            memory["n_iter"] = memory.get("n_iter", 0) + 1
            memory |= {"d": way, "alpha": length, "prev_flat_grad": grad, "prev_loss": loss}
            start = Trial(0.0, loss, grad, float(grad @ way))
            if start.slope > -least:
                return
            origin, reach = _flattened(self._trained()), float(np.abs(way).max())
            evaluate = functools.partial(self._trial, closure, origin, way)
            if self.line_search_fn is not None:
                end = strong_wolfe(evaluate, start, length, least / reach)
                memory["alpha"] = end.length
                self._move_to(origin + end.length * way)
            elif remaining:
                end = evaluate(length)
            else:  # the next call begins by evaluating there
                return self._move_to(origin + length * way)
            stalled = end.length * reach <= least or abs(end.loss - loss) < least
            if stalled or memory["func_evals"] >= budget:
                return
            loss, grad = end.loss, end.grad

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Any = None,
        no_grad_set: Any = None,
    ) -> Any:
        """Refused, as in Paddle: the method needs to evaluate the loss again and again."""
        raise NotImplementedError(
            "LBFGS: minimize cannot evaluate the loss anew; use step(closure)"
        )

    def state_dict(self) -> dict[str, Any]:
        """The counts, the last step and the history, under "state"."""
        state = {
            key: _converted(x, lambda a: upload(np.asarray(a))) for key, x in self._memory.items()
        }
        return {"state": state}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a `state_dict`."""
        if "state" not in state_dict:
            raise ValueError("set_state_dict: this is the state of another kind of optimizer")
        memory = {key: _converted(x, np.array) for key, x in state_dict["state"].items()}
        size = sum(p._type.size for p in self._trained())
        if "d" in memory and memory["d"].size != size:
            raise ValueError(
                f"set_state_dict: the state is for {memory['d'].size} numbers, and the parameters "
                f"have {size}"
            )
        memory.pop("al", None)  # Paddle's scratch space
        self._memory = memory

    load_state_dict = set_state_dict
