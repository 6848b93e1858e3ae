"""What all optimizers share: groups, learning rates, penalties, clipping and the step itself."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sampan.engine import settings
from sampan.engine.eager import recorder
from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.inplace import overwrite_together
from sampan.engine.eager.ordering import uncaptured
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.settling import Seam
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import FLOAT_SCALAR
from sampan.engine.ops.creation import full, full_like, zeros_like
from sampan.engine.ops.elementwise import cast, where
from sampan.engine.runtime import tuning_range
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.clip import ClipGradBase, Pairs
from sampan.optimizer import _state
from sampan.optimizer._state import Saved, State
from sampan.optimizer._subclassing import HOOKS, Group, Hooks
from sampan.optimizer.lr import LRScheduler
from sampan.regularizer import L2Decay, WeightDecayRegularizer

__all__ = ["Optimizer"]

Rate = float | LRScheduler
Parameters = Iterable[Tensor] | Iterable[dict[str, Any]] | None
Penalty = float | WeightDecayRegularizer | None

_PLAIN: dict[str, float] = {"learning_rate": 1.0}


def _static() -> Any:
    from sampan.static import training

    return training


def _is_variable(x: Any) -> bool:
    return isinstance(x, Tensor) and hasattr(x._storage.trace, "variable")


def _as_regularizer(penalty: Any) -> WeightDecayRegularizer | None:
    if isinstance(penalty, numbers.Real):
        return L2Decay(float(penalty))
    if penalty is None or callable(penalty):
        return penalty
    raise TypeError(f"weight_decay must be a number or a regularizer, but got {penalty!r}")


def _with_gradients(params: Iterable[Tensor]) -> Pairs:
    return [
        (p, zeros_like(p) if p._grad is None else p._grad)
        for p in params
        if not p.stop_gradient and (p._grad is not None or p._grad_cleared)
    ]


def _as_shown(grad: Tensor) -> Tensor:
    """A gradient whose `stop_gradient` is false, as that of `Tensor.grad` is."""
    if type(grad) is Tensor and grad.stop_gradient:
        grad = detached(grad)
        grad.stop_gradient = False
    return grad


class Optimizer(Hooks):
    """The base of optimizers.

    `parameters` lists tensors, or groups: dicts with `params` and options of their own, among which
    `learning_rate` is a factor on the optimizer's. A group's rate and penalty, given or not,
    replace those that its parameters got from `ParamAttr`.
    """

    _multi_precision = False
    _decoupled_decay = False  # `weight_decay` is part of the update, and no penalty
    _updates_rows = False  # a row-sparse gradient changes only its own rows of weight and state
    _skip: Tensor | None = None  # a loss scaler's flag, where the host cannot read it
    _derived_kinds: tuple[str, ...] = ()  # of state that only checkpoints have: see `_exported`
    _hooked = False
    _wraps_apply = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._hooked = any(getattr(cls, name) is not getattr(Hooks, name) for name in HOOKS)
        cls._wraps_apply = cls._apply_optimize is not Optimizer._apply_optimize

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        kind = type(self).__name__
        if parameters is None and in_dynamic_mode():
            raise AttributeError(f"{kind}: parameters must be given in dynamic mode")
        if isinstance(parameters, Tensor | dict):
            raise TypeError(
                f"{kind}: parameters must be a list of tensors or of groups, but got one "
                f"{type(parameters).__name__}"
            )
        if not isinstance(learning_rate, numbers.Real | LRScheduler):
            raise (ValueError if learning_rate is None else TypeError)(
                f"{kind}: learning_rate must be a float or an LRScheduler, not {learning_rate!r}"
            )
        if grad_clip is not None and not isinstance(grad_clip, ClipGradBase):
            raise TypeError(f"{kind}: grad_clip must be a ClipGradBy... object, not {grad_clip!r}")
        self._name = name
        self._seam = Seam()
        self._learning_rate: Rate = learning_rate
        self._grad_clip = grad_clip
        self.regularization = _as_regularizer(weight_decay)
        self._states, self._added, self._group = {}, {}, {}
        self._parameter_list: list[Any] = [] if parameters is None else list(parameters)
        self._param_groups: list[Any] = self._parameter_list
        if self._grouped():
            self._param_groups = []
            for group in self._parameter_list:
                self._add_param_group(dict(group))
        for param in self._parameters():
            if not isinstance(param, Tensor):
                raise TypeError(f"{kind}: a parameter must be a tensor, not {type(param).__name__}")

    def _grouped(self) -> bool:
        return bool(self._param_groups) and isinstance(self._param_groups[0], dict)

    def _parameters(self) -> list[Tensor]:
        """Each parameter once, in order."""
        if self._grouped():
            return list(dict.fromkeys(p for group in self._param_groups for p in group["params"]))
        return list(dict.fromkeys(self._param_groups))

    def _add_param_group(self, param_group: dict[str, Any]) -> None:
        params = param_group["params"]
        if isinstance(params, set):
            raise TypeError("a group's parameters need an order, but got a set")
        params = param_group["params"] = [params] if isinstance(params, Tensor) else list(params)
        if not set(params).isdisjoint(self._parameters()):
            raise ValueError("a parameter appears in more than one group")
        for param in params:
            factor = param_group.get("learning_rate", 1.0)
            param.optimize_attr = {**getattr(param, "optimize_attr", {}), "learning_rate": factor}
            if not self._decoupled_decay:
                penalty = param_group.get("weight_decay", self.regularization)
                param.regularizer = _as_regularizer(penalty)
        if self._param_groups and not self._grouped():
            self._param_groups = [{"params": self._param_groups}]
        self._param_groups.append(param_group)

    def _require_fraction(self, **values: Any) -> None:
        for name, value in values.items():
            if not isinstance(value, Tensor) and (value is None or not 0 <= value < 1):
                raise ValueError(f"{type(self).__name__}: {name} must be in [0, 1), not {value}")

    def _require_nonnegative(self, **values: Any) -> None:
        for name, value in values.items():
            if not isinstance(value, Tensor) and (value is None or not value >= 0):
                raise ValueError(f"{type(self).__name__}: {name} must be at least 0, not {value}")

    # What each optimizer defines

    def _new_slots(self, weight: Tensor, param: Tensor, group: Group) -> dict[str, Tensor]:
        """A weight's state before its first update, under Paddle's names."""
        return {}

    def _update(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> tuple[Tensor, ...]:
        """The new weight and slots, from `operands`: weight, gradient, the slots, rate and l2."""
        raise NotImplementedError(f"{type(self).__name__} defines no update")

    def _exported(self, param: Tensor, slots: Saved) -> Saved:
        """What Paddle keeps for a parameter, in its shape, where these slots say it in less."""
        return {}

    def _imported(self, param: Tensor, saved: Saved) -> Saved:
        """The slots, from a checkpoint's entries for a parameter."""
        return saved

    def _option(self, param: Tensor, name: str) -> Any:
        """An option of a parameter's group, or else of the optimizer."""
        groups = (g for g in self._groups() if name in g and any(p is param for p in g["params"]))
        return next(groups, {name: getattr(self, f"_{name}")})[name]

    @staticmethod
    def _count() -> Tensor:
        return full(0, shape=(1,), dtype=dtypes.int64)

    @staticmethod
    def _moment(weight: Tensor, value: float = 0.0) -> Tensor:
        if value or weight.dtype.is_half:
            return full_like(weight, value, dtype=dtypes.widened(weight.dtype))
        return zeros_like(weight)

    @staticmethod
    def _power(weight: Tensor, beta: float | Tensor) -> Tensor:
        return full(beta, shape=(1,), dtype=dtypes.widened(weight.dtype))

    def _new_state(self, param: Tensor, group: Group) -> State:
        master = None
        if self._multi_precision and param.dtype.is_half:
            master = cast(param, dtype=dtypes.float32)
        slots = self._new_slots(param if master is None else master, param, group)
        return State.named(param, master, slots)

    # Stepping

    def _groups(self) -> Sequence[Group]:
        return self._param_groups if self._grouped() else [{"params": self._param_groups}]

    def step(self) -> None:
        """Update each parameter that has a gradient. If that fails, nothing is changed."""
        with GradMode(False), Precision():
            work = [(g, _with_gradients(dict.fromkeys(g["params"]))) for g in self._groups()]
            if not self._wraps_apply:
                return self._apply(work)
            for _, pairs in work:
                self._apply_optimize(loss=None, startup_program=None, params_grads=pairs)

    def _apply(self, work: Iterable[tuple[Group, Pairs]]) -> None:
        if self._hooked:
            return self._apply_through_hooks(work)
        base_rate, states = self.get_lr(), self._states
        replayed = recorder.this_thread.trace.replayed
        created: dict[Tensor, State] = {}
        writes: list[tuple[Tensor, Tensor]] = []
        for group, pairs in work:
            shared = self.regularization
            pairs = self._clipped(group, pairs)
            if not (writes or replayed):
                self._seam.reach()
            for param, grad in pairs:
                state = states.get(param)
                if state is None:
                    state = created[param] = self._first_state(param, group)
                regularizer, l2 = getattr(param, "regularizer", None) or shared, None
                if type(grad) is RowGradient and not self._stays_sparse(regularizer, group):
                    grad = grad.to_dense()
                if type(regularizer) is L2Decay:
                    l2 = regularizer._coeff or None
                elif regularizer is not None and type(grad) is not RowGradient:
                    grad = grad + regularizer(param if state.master is None else state.master, grad)
                factor = getattr(param, "optimize_attr", _PLAIN).get("learning_rate", 1)
                rate = self._replayed_rate(param, factor) if replayed else base_rate * factor
                writes += self._writes(param, state, grad, rate, l2, group)
        overwrite_together(writes)
        states.update(created)
        if settings.tiles and recorder.this_thread.trace.builder is None:
            tuning_range.count_step()

    def _clipped(self, group: Group, pairs: Pairs) -> Pairs:
        clip = group.get("grad_clip", self._grad_clip)
        return pairs if clip is None else clip(pairs)

    def _writes(
        self, param: Tensor, state: State, grad: Tensor, rate: Any, l2: Any, group: Group
    ) -> Iterable[tuple[Tensor, Tensor]]:
        """Each tensor that one parameter's update changes, with its new value."""
        if type(grad) is RowGradient:
            return self._row_writes(param, grad, state, rate, group)
        master, slots, _ = state
        weight = param if master is None else master
        results = self._updated(param, (weight, grad, *slots, rate, l2), group)
        writes = zip((weight, *slots), results, strict=True)
        return writes if master is None else [(param, cast(results[0], dtype=param.dtype)), *writes]

    def _updated(self, param: Tensor, operands: tuple[Any, ...], group: Group) -> Sequence[Tensor]:
        """`_update`, or the old weight and slots where a loss scaler has found an overflow."""
        results = self._update(param, operands, group)
        if self._skip is None:
            return results
        pairs = zip((operands[0], *operands[2:-2]), results, strict=True)
        return [where(self._skip, old, new) for old, new in pairs]

    def _stays_sparse(self, regularizer: Any, group: Group) -> bool:
        """Whether to update a gradient's rows alone. A penalty gives every row a gradient."""
        return self._updates_rows and not getattr(regularizer, "_coeff", regularizer)

    def _row_writes(
        self, param: Tensor, grad: RowGradient, state: State, rate: Any, group: Group
    ) -> list[tuple[Tensor, Tensor]]:
        """The usual update, of those rows of the weight and its state that have a gradient."""
        targets = [param if state.master is None else state.master, *state.slots]
        weight, *slots = [grad.rows_of(x) if x.ndim == 2 else x for x in targets]
        results = [*self._updated(param, (weight, grad.totals(), *slots, rate, None), group)]
        if state.master is not None:
            targets.append(param)
            results.append(cast(results[0], dtype=param.dtype))
        pairs = zip(targets, results, strict=True)
        return [(x, grad.replaced_in(x, new) if x.ndim == 2 else new) for x, new in pairs]

    def _first_state(self, param: Tensor, group: Group) -> State:
        if not in_dynamic_mode():
            return _static().new_state(param, functools.partial(self._new_state, param, group))
        with uncaptured():
            return self._new_state(param, group)

    def _replayed_rate(self, param: Tensor, factor: float) -> Any:
        """The rate as an operand that follows the scheduler from one replay to the next."""
        if _is_variable(param):
            rate = _static().rate_variable(self, param)
            return rate if factor == 1 else rate * factor
        return recorder.Live(FLOAT_SCALAR, lambda: self.get_lr() * factor)

    def _by_group(self, pairs: Pairs) -> list[tuple[Group, Pairs]]:
        groups = [*self._groups(), {"params": ()}]
        places = {p: i for i, group in enumerate(groups) for p in group["params"]}
        work: list[tuple[Group, Any]] = [(group, []) for group in groups]
        for param, grad in pairs:
            if grad is not None and not param.stop_gradient:
                work[places.get(param, -1 if self._grouped() else 0)][1].append((param, grad))
        return work

    def backward(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: Any = None,
    ) -> Pairs:
        """The (parameter, gradient) pairs that `loss.backward()`, called earlier, has left.

        For the loss of a static program, this appends the backward pass.
        """
        if _is_variable(loss):
            from sampan.static.backward import append_backward

            return append_backward(
                loss, parameters or self._parameters() or None, no_grad_set, callbacks
            )
        left_out = {x if isinstance(x, str) else x.name for x in no_grad_set or ()}
        params = dict.fromkeys(parameters) if parameters else self._parameters()
        with GradMode(False):
            pairs = _with_gradients(p for p in params if p.name not in left_out)
        return [(param, _as_shown(grad)) for param, grad in pairs]

    def apply_gradients(self, params_grads: Pairs) -> list[Any]:
        """Update parameters with the gradients given for them. Returns any appended operators."""
        return self._apply_optimize(None, None, params_grads)

    def _apply_optimize(
        self, loss: Any, startup_program: Any, params_grads: Pairs, param_group_idx: int = 0
    ) -> list[Any]:
        with GradMode(False), Precision():
            if any(_is_variable(grad) for _, grad in params_grads):
                return _static().apply_gradients(self, params_grads, startup_program)
            self._apply(self._by_group(params_grads))
        return []

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """`step`, after `loss.backward()`, for some or all of the parameters.

        For the loss of a static program, this appends the backward pass and the updates.
        """
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        return self._apply_optimize(loss, startup_program, pairs), pairs

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Make the parameters' gradients zero, or else drop them."""
        for group in self._groups():
            for param in group["params"]:
                if not param.stop_gradient:
                    param.clear_gradient(set_to_zero)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """The older name of `clear_grad`."""
        self.clear_grad(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or else make them zero."""
        self.clear_grad(not set_to_none)

    # Learning rate

    def get_lr(self) -> float:
        """The learning rate of the next step."""
        rate = self._learning_rate
        return float(rate() if isinstance(rate, LRScheduler) else rate)

    def set_lr(self, value: float) -> None:
        """Change a learning rate that no scheduler sets."""
        if not isinstance(value, numbers.Real):
            raise TypeError(f"set_lr: the rate must be a number, but got {type(value).__name__}")
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr: a scheduler sets this optimizer's learning rate")
        self._learning_rate = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Take the learning rate from `scheduler` from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: expected an LRScheduler, but got {scheduler!r}")
        self._learning_rate = scheduler

    # Checkpoints

    def _ordered_states(self) -> dict[Tensor, State]:
        return {p: self._states[p] for p in self._parameters() if p in self._states} | self._states

    def get_opti_var_name_list(self) -> list[str]:
        """The names of the state tensors."""
        return list(self._slots())

    def _slots(self) -> dict[str, Tensor]:
        states = (*self._ordered_states().values(), *self._added.values())
        return {slot.name: slot for state in states for slot in state.slots}

    @recorder.beside_interrupted()
    def state_dict(self) -> dict[str, Any]:
        """The state tensors themselves by name, the master weights and the scheduler's state."""
        states = self._ordered_states()
        found: dict[str, Any] = self._slots()
        if self._derived_kinds and in_dynamic_mode():
            for param, (master, slots, kinds) in states.items():
                derived = self._exported(param, dict(zip(kinds, slots, strict=True)))
                found |= {x.name: x for x in State.named(param, master, derived).slots}
        masters = {p.name: state.master for p, state in states.items() if state.master is not None}
        if masters:
            found[_state.MASTERS] = masters
        if isinstance(self._learning_rate, LRScheduler):
            found[_state.SCHEDULER] = self._learning_rate.state_dict()
        return found

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a `state_dict`. Where parameter names differ, order and shapes match it up."""
        scheduler = self._learning_rate
        if isinstance(scheduler, LRScheduler) and _state.SCHEDULER not in state_dict:
            raise AssertionError(
                f"set_state_dict: the optimizer has a scheduler, but the state has no "
                f"'{_state.SCHEDULER}'"
            )
        if not in_dynamic_mode():
            from sampan.static.training import set_state

            set_state(self, state_dict)
            return
        recorder.flush()
        with GradMode(False):
            blank = {p: self._new_state(p, g) for g in self._groups() for p in g["params"]}
            restored = _state.restored(blank, state_dict, self._derived_kinds, self._imported)
            restored = {p: blank[p] for p in self._states if p in blank} | restored
            del blank  # so that the other blank values are never computed
            added = self._restored_additions(state_dict)
            if isinstance(scheduler, LRScheduler):
                scheduler.set_state_dict(state_dict[_state.SCHEDULER])
            states = {p: _state.in_place_of(self._states.get(p), x) for p, x in restored.items()}
            self._states, self._added = states, added
        recorder.flush()

    load_state_dict = set_state_dict
