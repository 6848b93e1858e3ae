"""Exponential moving averages of a program's parameters, to evaluate with."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops.elementwise import assign, cast, minimum, where
from sampan.framework.framework import in_dynamic_mode
from sampan.static.builder import appending_to, current_block, default_main_program
from sampan.static.executor import Executor
from sampan.static.operators import FORWARD, OPTIMIZE
from sampan.static.parameters import create_global_var
from sampan.static.program import Program
from sampan.utils import unique_name


def _state(name: str, shape: Any, dtype: Any) -> Tensor:
    return create_global_var(shape, 0, dtype, True, name=unique_name.generate(name))


class ExponentialMovingAverage:
    """Averages of the main program's parameters, but for those with `do_model_average=False`.

    With `thres_steps`, a variable t, the decay is at most (1 + t) / (10 + t).
    """

    def __init__(
        self, decay: float = 0.999, thres_steps: Tensor | None = None, name: str | None = None
    ) -> None:
        if in_dynamic_mode():
            raise RuntimeError("ExponentialMovingAverage needs static mode")
        if not 0 <= decay < 1:
            raise ValueError(f"ExponentialMovingAverage: decay must be in [0, 1), but is {decay}")
        self._decay, self._thres_steps, prefix = decay, thres_steps, name or ""
        parameters: list[Any] = default_main_program().all_parameters()
        # The average of a constant 1. Dividing by it takes out the zeros that averages start from.
        self._weight = _state(f"{prefix}ema_weight", [], "float64")
        self._averages = {
            x: _state(f"{prefix}{x.name}_ema", x.shape, dtypes.widened(x.dtype))
            for x in parameters
            if x.do_model_average is not False and x.dtype.is_float
        }
        self.apply_program, self.restore_program = Program(), Program()
        for parameter, average in self._averages.items():
            backup = (
                Program()
                .global_block()
                .new_variable(f"{average.name}.backup", parameter._type, True)
            )
            with appending_to(self.apply_program.global_block(), FORWARD), GradMode(False):
                overwrite(backup, assign(parameter))
                corrected = cast(
                    average / cast(self._weight, dtype=average.dtype), dtype=parameter.dtype
                )
                overwrite(parameter, where(self._weight > 0, corrected, parameter))
            with appending_to(self.restore_program.global_block(), FORWARD), GradMode(False):
                overwrite(parameter, assign(backup))

    def update(self) -> None:
        """Append the operators that update the averages; call it after `minimize`."""
        with appending_to(current_block(), OPTIMIZE), GradMode(False):
            decay: Any = self._decay
            if self._thres_steps is not None:
                steps = cast(self._thres_steps.reshape([]), dtype=dtypes.float64)
                decay = minimum((1 + steps) / (10 + steps), decay)
            overwrite(self._weight, self._weight + (1 - self._weight) * (1 - decay))
            for parameter, average in self._averages.items():
                share = 1 - decay
                share = cast(share, dtype=average.dtype) if isinstance(share, Tensor) else share
                gap = cast(parameter, dtype=average.dtype) - average
                overwrite(average, average + gap * share)

    @contextlib.contextmanager
    def apply(self, executor: Executor, need_restore: bool = True) -> Iterator[None]:
        """A block in which the parameters hold their averages."""
        executor.run(self.apply_program)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor) -> None:
        """Give the parameters the values that they had before `apply`."""
        executor.run(self.restore_program)
