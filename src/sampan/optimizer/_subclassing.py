"""The private methods through which Paddle programs define or wrap an optimizer's update.

An optimizer that overrides one of `HOOKS` is stepped one parameter at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sampan.engine.eager import recorder
from sampan.engine.eager.inplace import overwrite, placed
from sampan.engine.eager.ordering import uncaptured
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import full
from sampan.framework.framework import dtype_or_default, in_dynamic_mode
from sampan.nn.clip import Pairs
from sampan.optimizer import _state
from sampan.optimizer._state import State
from sampan.tensor.arguments import ShapeLike, as_ints

HOOKS = frozenset(
    ["_create_accumulators", "_append_optimize_op", "_create_param_lr", "_finish_update"]
)

Group = Mapping[str, Any]  # a parameter group's own options; the optimizer has the others


class Hooks:
    """The part of `Optimizer` that serves such subclasses."""

    _states: dict[Tensor, State]
    _added: dict[Tensor, State]  # by `_add_accumulator`
    _group: Group  # the one being stepped

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def _create_accumulators(self, block: Any, parameters: Sequence[Tensor]) -> None:
        """Call `_add_accumulator` for parameters that are about to get their first update."""

    def _append_optimize_op(self, block: Any, param_and_grad: tuple[Tensor, Tensor]) -> None:
        """Update one parameter from its gradient, which is clipped and penalised already."""
        param, grad = param_and_grad
        rate = self._create_param_lr(param_and_grad)
        for write in self._writes(param, self._state_of(param), grad, rate, None, self._group):
            overwrite(*write)

    def _state_of(self, param: Tensor) -> State:
        if param not in self._states:
            self._states[param] = self._first_state(param, self._group)
        return self._states[param]

    def _finish_update(self, block: Any, parameters_and_grads: Pairs) -> None:
        """Called after a group's updates."""

    def _update_param_group(self, parameters: Group) -> Any:
        """Take note of a group's options, before its updates."""
        return parameters["params"]

    def _create_param_lr(self, param_and_grad: tuple[Tensor, Any]) -> Tensor:
        param = param_and_grad[0]
        factor = getattr(param, "optimize_attr", {}).get("learning_rate", 1)
        replayed = recorder.this_thread.trace.replayed
        rate = self._replayed_rate(param, factor) if replayed else self.get_lr() * factor
        return full(rate, shape=(), dtype=dtypes.widened(param.dtype))

    def _global_learning_rate(self, program: Any = None) -> Tensor | None:
        if not in_dynamic_mode():
            from sampan.static.training import global_rate

            return global_rate(self, program)
        return full(self.get_lr(), shape=(), dtype=dtypes.widened(dtype_or_default(None)))

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: Any = None,
        fill_value: float = 0.0,
        shape: ShapeLike | None = None,
        type: Any = None,
        device: Any = None,
    ) -> Tensor:
        _, slots, kinds = self._added.get(param, State(None, (), ()))
        own = dict(zip(kinds, slots, strict=True))
        if name not in own:
            extents = as_ints(param.shape if shape is None else shape)
            blank = full(fill_value, shape=extents, dtype=dtype_or_default(dtype or param.dtype))
            own[name] = placed(blank, param._storage.device)
            self._added[param] = State.named(param, None, own)
        return own[name]

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        for state in (self._added.get(param), self._state_of(param)):
            if state is not None and name in state.kinds:
                return state.slots[state.kinds.index(name)]
        raise ValueError(f"{type(self).__name__}: '{param.name}' has no accumulator '{name}'")

    @property
    def _accumulators(self) -> dict[str, dict[str, Tensor]]:
        found: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for param, state in (*self._states.items(), *self._added.items()):
            for kind, slot in zip(state.kinds, state.slots, strict=True):
                found[kind][param.name] = slot
        return found

    def _apply_through_hooks(self, work: Iterable[tuple[Group, Pairs]]) -> None:
        if not in_dynamic_mode():
            raise NotImplementedError(
                f"{type(self).__name__}: overriding one of {sorted(HOOKS)} needs dynamic mode"
            )
        recorder.flush()  # a bad label must raise before the first write
        for group, pairs in work:
            self._group = group
            if self._grouped():
                self._update_param_group(group)
            pairs = self.append_regularization_ops(self._clipped(group, pairs), self.regularization)
            with uncaptured():
                self._create_accumulators(None, [p for p, _ in pairs if p not in self._added])
            for pair in pairs:
                self._append_optimize_op(None, pair)
            self._finish_update(None, pairs)
        recorder.flush()

    def append_regularization_ops(
        self, parameters_and_grads: Pairs, regularization: Any = None
    ) -> Pairs:
        """The pairs, with each parameter's own penalty, or else this one, added to its gradient."""
        with GradMode(False):
            return [
                (p, None if g is None else self._penalised(p, g, regularization))
                for p, g in parameters_and_grads
            ]

    def _penalised(self, param: Tensor, grad: Tensor, shared: Any) -> Tensor:
        regularizer = getattr(param, "regularizer", None) or shared
        if type(grad) is RowGradient:
            inherited = type(self)._append_optimize_op is Hooks._append_optimize_op
            if inherited and self._stays_sparse(regularizer, self._group):
                return grad
            grad = grad.to_dense()
        return grad if regularizer is None else grad + regularizer(param, grad)

    def _restored_additions(self, entries: Mapping[str, Any]) -> dict[Tensor, State]:
        """What a checkpoint holds for the accumulators that the subclass adds."""
        kept, self._added = self._added, {}
        try:
            self._create_accumulators(None, self._parameters())
            return _state.restored(self._added, entries) if self._added else {}
        finally:
            self._added = kept
