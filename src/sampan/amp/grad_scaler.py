"""Loss scaling. The scale and its counters are tensors, so programs and graphs can update them."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.amp.auto_cast import is_honoured
from sampan.distributed import environment
from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.inplace import moved, overwrite
from sampan.engine.eager.ordering import uncaptured
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import full
from sampan.engine.ops.elementwise import cast, isfinite, logical_not, logical_or, where, widen
from sampan.engine.ops.movement import reshape
from sampan.engine.ops.reduction import all_
from sampan.optimizer.optimizer import Optimizer
from sampan.utils import unique_name


class OptimizerState(enum.Enum):
    """How far an optimizer has come since the scaler's last update."""

    INIT = 0
    UNSCALED = 1
    STEPPED = 2


class _State(NamedTuple):
    scale: Tensor
    good: Tensor  # steps in a row without an overflow
    bad: Tensor  # and with one


_NAMES = ("loss_scaling", "num_good_steps", "num_bad_steps")
_DTYPES = (dtypes.float32, dtypes.int32, dtypes.int32)
_OPTIONS = ("incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf")


def _beside(x: Tensor, other: Tensor) -> Tensor:
    return x if this_thread.trace.builder is not None else moved(x, other._storage.device)


def _any_of(flags: Sequence[Tensor]) -> Tensor:
    found = flags[0]
    for flag in flags[1:]:
        found = logical_or(found, _beside(flag, found))
    return found


def _like(grad: Tensor, values: Tensor) -> Tensor:
    return grad.with_values(values) if type(grad) is RowGradient else values


def _unscaled(grads: Sequence[Tensor], scale: Tensor) -> tuple[list[Tensor], Tensor]:
    """The gradients over the scale, and whether any of those is not finite."""
    inverse = reshape(1 / scale, shape=())
    results = [_like(g, cast(widen(g) * _beside(inverse, g), dtype=g.dtype)) for g in grads]
    flags = [logical_not(all_(isfinite(g), axes=None, keepdim=False)) for g in results]
    return results, _any_of(flags or [full(False, shape=(), dtype=dtypes.bool_)])


def _is_built_in(optimizer: Optimizer) -> bool:
    return not optimizer._hooked and type(optimizer).step is Optimizer.step


@contextlib.contextmanager
def _skipping(optimizer: Any, overflow: Tensor) -> Iterator[None]:
    """A block in which an optimizer's writes keep the old values if `overflow` holds."""
    if not isinstance(optimizer, Optimizer) or not _is_built_in(optimizer):
        raise NotImplementedError(
            f"GradScaler: {type(optimizer).__name__} makes updates of its own, which a program or "
            "a captured graph cannot skip"
        )
    optimizer._skip = overflow
    try:
        yield
    finally:
        optimizer._skip = None


def _check_ratios(incr_ratio: float, decr_ratio: float) -> None:
    if not incr_ratio > 1:
        raise AssertionError(f"GradScaler: incr_ratio must be above 1, but is {incr_ratio}")
    if not decr_ratio < 1:
        raise AssertionError(f"GradScaler: decr_ratio must be below 1, but is {decr_ratio}")


class AmpScaler:
    """Multiplies the loss so that float16 gradients do not vanish, and skips steps that overflow.

    The scale grows by `incr_ratio` after `incr_every_n_steps` good steps in a row, and shrinks by
    `decr_ratio` after `decr_every_n_nan_or_inf` bad ones. On the CPU it warns and does nothing.
    """

    _joint = False  # all ranks skip together, whether or not a `DataParallel` joins them

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**15,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 1000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        depth = 4 if isinstance(self, GradScaler) else 3
        self._enable = bool(enable) and self._is_wanted(depth + 1)
        if self._enable:
            _check_ratios(incr_ratio, decr_ratio)
        self._init_loss_scaling = init_loss_scaling if self._enable else 1.0
        self._incr_ratio, self._decr_ratio = incr_ratio, decr_ratio
        self._incr_every_n_steps = incr_every_n_steps
        self._decr_every_n_nan_or_inf = decr_every_n_nan_or_inf
        self._use_dynamic_loss_scaling = self._enable and use_dynamic_loss_scaling
        self._first: tuple[Any, ...] = (float(self._init_loss_scaling), 0, 0)
        self._tensors: _State | None = None
        self._stages: dict[Any, OptimizerState] = {}
        self._overflows: dict[Any, Tensor] = {}

    def _is_wanted(self, stacklevel: int) -> bool:
        return is_honoured(type(self).__name__, dtypes.float16, stacklevel)

    @property
    def _state(self) -> _State:
        """Made on first use: variables in static mode, and otherwise tensors."""
        if self._tensors is None:
            parts = zip(_NAMES, self._first, _DTYPES, strict=True)
            if this_thread.trace.builder is not None:
                from sampan.static.parameters import create_global_var

                named = [(unique_name.generate(name), x, t) for name, x, t in parts]
                made = [create_global_var([1], x, t, True, name=name) for name, x, t in named]
            else:
                with uncaptured():
                    made = [full(x, shape=(1,), dtype=t) for _, x, t in parts]
            self._tensors = _State(*made)
        return self._tensors

    @property
    def _scale(self) -> Tensor | None:
        return self._state.scale if self._enable else None

    @property
    def _found_inf(self) -> Tensor | bool:
        return bool(self._overflows) and _any_of(list(self._overflows.values()))

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale, in float32 at least."""
        if not isinstance(var, Tensor):
            raise TypeError(f"scale: expected a tensor, but got {type(var).__name__}")
        if not self._enable:
            return var
        with Precision():
            # A copy, since `update` may come before the backward pass that reads it.
            factor = cast(self._state.scale, dtype=dtypes.widened(var.dtype))
            return widen(var) * _beside(reshape(factor, shape=()), var)

    def _unscale(self, optimizer: Any) -> None:
        if not self._enable:
            return
        if this_thread.trace.builder is not None:
            raise RuntimeError("GradScaler: in static mode, call minimize(optimizer, scaled_loss)")
        stage = self._stages.get(optimizer)
        if stage is not None:
            earlier = "step" if stage is OptimizerState.STEPPED else "unscale_"
            raise RuntimeError(
                f"unscale_: {earlier}() has been called for this optimizer since the last update()"
            )
        grads = [p._grad for p in optimizer._parameters() if p._grad is not None]
        with GradMode(False), Precision():
            results, overflow = _unscaled(grads, self._state.scale)
            self._overflows[optimizer] = self._on_any_rank(overflow, optimizer)
            for grad, result in zip(grads, results, strict=True):
                overwrite(grad, result)
        self._stages[optimizer] = OptimizerState.UNSCALED

    def _on_any_rank(self, overflow: Tensor, optimizer: Any) -> Tensor:
        """Ranks that train one model skip a step together, and so keep one scale."""
        if environment.world_size() == 1:
            return overflow
        from sampan.distributed import collective, reducer

        if self._joint:
            return reducer.on_any_rank(overflow, [collective.channel_of(None)])
        return reducer.on_any_rank(overflow, reducer.groups_that_train(optimizer._parameters()))

    def _guarded(self, optimizer: Any, step: Callable[[], Any], skipped: Any = None) -> Any:
        """Call `step` on unscaled gradients, to no effect if they have overflowed."""
        if optimizer not in self._stages:
            self._unscale(optimizer)
        overflow = self._overflows[optimizer]
        if this_thread.trace.replayed:
            with _skipping(optimizer, overflow):
                outcome = step()
        else:
            outcome = skipped if overflow else step()
        self._stages[optimizer] = OptimizerState.STEPPED
        return outcome

    def _update(self) -> None:
        if self._use_dynamic_loss_scaling and self._overflows:
            with GradMode(False), Precision():
                self._adjust(_any_of(list(self._overflows.values())))
        self._stages.clear()
        self._overflows.clear()

    def _adjust(self, overflow: Tensor) -> None:
        scale, good, bad = self._state
        overflow = _beside(overflow, scale)
        good, bad = where(overflow, 0, good + 1), where(overflow, bad + 1, 0)
        grows, shrinks = good >= self._incr_every_n_steps, bad >= self._decr_every_n_nan_or_inf
        larger, smaller = scale * self._incr_ratio, scale * self._decr_ratio
        # Neither infinity nor zero is a scale that training could come back from.
        scale = where(grows & isfinite(larger), larger, scale)
        scale = where(shrinks & isfinite(1 / smaller), smaller, scale)
        results = scale, where(grows, 0, good), where(shrinks, 0, bad)
        for target, result in zip(self._state, results, strict=True):
            overwrite(target, result)

    def _append_step(self, optimizer: Any, pairs: Any, startup_program: Any = None) -> Any:
        """Append unscaling, the updates and the new scale to the program of scaled gradients."""
        from sampan.static.backward import block_of
        from sampan.static.builder import appending_to
        from sampan.static.operators import OPTIMIZE

        pairs = [(p, g) for p, g in pairs if g is not None]
        if not pairs:
            return [], []
        with appending_to(block_of("minimize", pairs[0][1]), OPTIMIZE), GradMode(False):
            with Precision():
                grads = [_like(g, widen(g)) if p._wide_grad else g for p, g in pairs]
                grads, overflow = _unscaled(grads, self._state.scale)
            pairs = [
                (p, old.with_values(g) if type(old) is RowGradient else g)
                for (p, old), g in zip(pairs, grads, strict=True)
            ]
            with _skipping(optimizer, overflow):
                operators = optimizer._apply_optimize(None, startup_program, pairs)
            self._overflows[optimizer] = overflow
            self._update()
        return operators, pairs

    def minimize(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.minimize` on unscaled gradients unless they overflowed, then `update`."""
        if not self._enable:
            return optimizer.minimize(*args, **kwargs)
        if this_thread.trace.builder is not None:
            startup = args[1] if len(args) > 1 else kwargs.get("startup_program")
            return self._append_step(optimizer, optimizer.backward(*args, **kwargs), startup)
        outcome = self._guarded(
            optimizer, lambda: optimizer.minimize(*args, **kwargs), (None, None)
        )
        self._update()
        return outcome

    def is_enable(self) -> bool:
        """Whether the loss is scaled."""
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        """Whether the scale changes."""
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        """The first scale."""
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Set the first scale, and the present one with it."""
        self._init_loss_scaling = new_init_loss_scaling
        self._restart(float(new_init_loss_scaling))

    def _restart(self, *values: Any) -> None:
        if self._tensors is None:
            self._first = (*values, *self._first[len(values) :])
        for tensor, value in zip(self._tensors or (), values, strict=False):
            tensor.set_value(np.array([value], tensor.dtype.numpy))

    def get_incr_ratio(self) -> float:
        """The factor by which the scale grows."""
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        """Set the factor, above 1, by which the scale grows."""
        _check_ratios(new_incr_ratio, 0)
        self._incr_ratio = new_incr_ratio

    def get_decr_ratio(self) -> float:
        """The factor by which the scale shrinks."""
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        """Set the factor, below 1, by which the scale shrinks."""
        _check_ratios(2, new_decr_ratio)
        self._decr_ratio = new_decr_ratio

    def get_incr_every_n_steps(self) -> int:
        """After how many good steps in a row the scale grows."""
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        """Set after how many good steps in a row the scale grows."""
        self._incr_every_n_steps = new_incr_every_n_steps

    def get_decr_every_n_nan_or_inf(self) -> int:
        """After how many bad steps in a row the scale shrinks."""
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        """Set after how many bad steps in a row the scale shrinks."""
        self._decr_every_n_nan_or_inf = new_decr_every_n_nan_or_inf

    def state_dict(self) -> dict[str, Any]:
        """The scale, the counters and the options; nothing if the scaler is off."""
        if not self._enable:
            return {}
        scale, good, bad = self._first
        if self._tensors is not None:
            scale, good, bad = (np.array(x).item() for x in self._tensors)
        return {
            "scale": np.array([scale], "float32"),
            **{name: getattr(self, f"_{name}") for name in _OPTIONS},
            "incr_count": good,
            "decr_count": bad,
            "use_dynamic_loss_scaling": self._use_dynamic_loss_scaling,
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`."""
        if not self._enable:
            return
        if not state_dict:
            raise RuntimeError("load_state_dict: the state is empty, as that of a disabled scaler")
        options = {f"_{name}": state_dict[name] for name in (*_OPTIONS, "use_dynamic_loss_scaling")}
        scale = np.array(state_dict["scale"]).item()
        self._restart(scale, int(state_dict["incr_count"]), int(state_dict["decr_count"]))
        vars(self).update(options, _init_loss_scaling=scale)


class GradScaler(AmpScaler):
    """`AmpScaler`, with `minimize` also in its parts: `unscale_`, `step` and `update`."""

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        every = incr_every_n_steps, decr_every_n_nan_or_inf
        super().__init__(
            enable, init_loss_scaling, incr_ratio, decr_ratio, *every, use_dynamic_loss_scaling
        )

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale, so that they can be read or clipped."""
        self._unscale(optimizer)

    def step(self, optimizer: Any) -> None:
        """`optimizer.step` on unscaled gradients, unless one of them is not finite."""
        if not self._enable:
            optimizer.step()
            return
        if self._stages.get(optimizer) is OptimizerState.STEPPED:
            raise RuntimeError("step: this optimizer has stepped since the last update()")
        self._guarded(optimizer, optimizer.step)
        if not self._use_dynamic_loss_scaling:  # a fixed scale needs no call of `update`
            del self._stages[optimizer], self._overflows[optimizer]

    def update(self) -> None:
        """Adjust the scale, and let every optimizer step again."""
        self._update()
