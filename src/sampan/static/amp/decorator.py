"""An optimizer whose `minimize` also rewrites its program, and scales the loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.amp.auto_cast import checked_level, half_dtype, is_honoured
from sampan.amp.grad_scaler import AmpScaler
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.nn.clip import Pairs
from sampan.optimizer.optimizer import Optimizer
from sampan.static.amp.fp16_lists import AutoMixedPrecisionLists
from sampan.static.amp.fp16_utils import cast_model_to_fp16
from sampan.static.backward import block_of
from sampan.static.builder import appending_to, program_guard, symbol_in
from sampan.static.program import Program


class _Scaler(AmpScaler):
    def _is_wanted(self, stacklevel: int) -> bool:
        return True  # `decorate` has asked the device already


class OptimizerWithMixedPrecision:
    """What `decorate` returns. Attributes that it lacks are those of the optimizer inside."""

    def __init__(
        self, optimizer: Optimizer, rewrite: Callable[[Program], Any] | None, scaler: AmpScaler
    ) -> None:
        self._optimizer, self._rewrite, self._scaler = optimizer, rewrite, scaler
        self._scaled_loss: Tensor | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_optimizer"), name)

    def get_loss_scaling(self) -> Tensor:
        """The persistable variable that holds the scale."""
        if self._scaled_loss is None:
            raise AssertionError("get_loss_scaling: call minimize() or backward() first")
        return self._scaler._state.scale

    def get_scaled_loss(self) -> Tensor | None:
        """The loss times the scale."""
        return self._scaled_loss

    def backward(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameter_list: Any = None,
        no_grad_set: Any = None,
        callbacks: Any = None,
    ) -> Pairs:
        """Rewrite the forward pass, and append the backward pass of the scaled loss."""
        block = block_of("backward", loss)
        if self._rewrite is not None:
            self._rewrite(block.program)
            loss = block.variables[symbol_in(block, loss)]
        with program_guard(block.program, startup_program), appending_to(block):
            self._scaler._state  # noqa: B018 - it is made here, even if the scale stays at 1
            self._scaled_loss = scaled = self._scaler.scale(loss)
        return self._optimizer.backward(scaled, None, parameter_list, no_grad_set, callbacks)

    def apply_gradients(self, params_grads: Pairs) -> list[Any]:
        """Append unscaling, the updates that an overflow skips, and the scale's own update."""
        return self.apply_optimize(None, None, params_grads)

    def apply_optimize(self, loss: Any, startup_program: Any, params_grads: Pairs) -> list[Any]:
        """`apply_gradients`, with the optimizer's state made by this startup program."""
        if not self._scaler.is_enable():
            return self._optimizer._apply_optimize(loss, startup_program, params_grads)
        return self._scaler._append_step(self._optimizer, params_grads, startup_program)[0]

    def minimize(
        self,
        loss: Tensor,
        startup_program: Program | None = None,
        parameter_list: Any = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], Pairs]:
        """`backward` and `apply_gradients`. The gradients that it returns are scaled."""
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        return self.apply_optimize(loss, startup_program, pairs), pairs

    def amp_init(
        self,
        place: Any,
        scope: Any = None,
        test_program: Program | None = None,
        use_fp16_test: bool = False,
        rewrite_master_weight: bool = False,
    ) -> None:
        """Rewrite `test_program` too, with `use_fp16_test`. Parameters stay in float32."""
        if self._scaled_loss is None:
            raise AssertionError("amp_init: call minimize() first")
        if test_program is not None and use_fp16_test and self._rewrite is not None:
            self._rewrite(test_program)


def _by_level(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    level: str = "O1",
    dtype: str = "float16",
    master_weight: bool | None = None,
    master_grad: bool = False,
    init_loss_scaling: float = 2**16,
    incr_every_n_steps: int = 2000,
    decr_every_n_nan_or_inf: int = 1,
    incr_ratio: float = 2.0,
    decr_ratio: float = 0.5,
    use_dynamic_loss_scaling: bool | None = None,
    use_amp_guard: bool = False,
    use_promote: bool = False,
) -> OptimizerWithMixedPrecision:
    level = checked_level("decorate", level, ("O0", "OD", "O1", "O2"))
    half = half_dtype("decorate", dtype)
    if level == "O0" or not is_honoured("static.amp.decorate", half, 5):
        return OptimizerWithMixedPrecision(optimizer, None, _Scaler(False))

    def rewrite(program: Program) -> None:
        cast_model_to_fp16(program, amp_lists, use_amp_guard, half, level, use_promote)

    dynamic = use_dynamic_loss_scaling is not False
    every = incr_every_n_steps, decr_every_n_nan_or_inf
    scales = half is dtypes.float16  # bfloat16 has the range of float32
    scaler = _Scaler(scales, init_loss_scaling, incr_ratio, decr_ratio, *every, dynamic)
    return OptimizerWithMixedPrecision(optimizer, rewrite, scaler)


def _by_flags(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    init_loss_scaling: float = 2**15,
    incr_every_n_steps: int = 1000,
    decr_every_n_nan_or_inf: int = 2,
    incr_ratio: float = 2.0,
    decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool = True,
    use_pure_fp16: bool = False,
    use_fp16_guard: bool | None = None,
    use_bf16: bool = False,
    use_promote: bool = False,
) -> OptimizerWithMixedPrecision:
    level, dtype = "O2" if use_pure_fp16 else "O1", "bfloat16" if use_bf16 else "float16"
    return _by_level(
        optimizer, amp_lists, level, dtype, None, False, init_loss_scaling, incr_every_n_steps,
        decr_every_n_nan_or_inf, incr_ratio, decr_ratio, use_dynamic_loss_scaling,
        use_fp16_guard is not False, use_promote,
    )  # fmt: skip


def decorate(*args: Any, **kwargs: Any) -> OptimizerWithMixedPrecision:
    """Wrap an optimizer for mixed precision, with `level` and `dtype` or with the older flags."""
    newer = {"level", "dtype", "master_weight", "master_grad", "use_amp_guard"}
    by_level = not newer.isdisjoint(kwargs) or (len(args) > 2 and isinstance(args[2], str))
    return (_by_level if by_level else _by_flags)(*args, **kwargs)
