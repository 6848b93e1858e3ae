"""What an optimizer needs in a static program: its state and its rate as persistable variables."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.engine.eager.recorder import Live
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import FLOAT_SCALAR
from sampan.optimizer._state import MASTERS, SCHEDULER
from sampan.static.backward import block_of
from sampan.static.builder import (
    appending_to,
    default_main_program,
    dynamic_mode,
    program_guard,
)
from sampan.static.operators import OPTIMIZE, Operator
from sampan.static.parameters import create_global_var, initializing
from sampan.static.program import Program
from sampan.static.scope import Scope
from sampan.static.variable import symbol_of
from sampan.utils import unique_name

if TYPE_CHECKING:
    from sampan.nn.clip import Pairs
    from sampan.optimizer._state import State
    from sampan.optimizer.optimizer import Optimizer


class Rate:
    """An optimizer's learning rate, which an executor copies to a variable when it has changed."""

    def __init__(self, optimizer: Optimizer, variable: Tensor) -> None:
        self.optimizer, self.variable, self.first = optimizer, variable, optimizer.get_lr()

    def update(self, scope: Scope, place: Any, capturing: bool) -> None:
        """Before a run. A rate that no scheduler sets may also be changed through the scope."""
        scheduled, rate = callable(self.optimizer._learning_rate), self.optimizer.get_lr()
        if capturing:
            if scheduled:
                warnings.warn(
                    "a captured static program does not follow its learning-rate scheduler; set "
                    f"the tensor of '{self.variable.name}' before each replay",
                    stacklevel=4,
                )
            return
        handle = scope.handle(self.variable.name)
        last, version = handle.rate or (self.first, -1)
        held = handle.value
        if held is None or rate != last or (scheduled and held._storage.version != version):
            handle.set(np.array([rate], self.variable.dtype.numpy), place)
            handle.rate = rate, handle.tensor()._storage.version


def rate_variable(optimizer: Optimizer, param: Tensor) -> Tensor:
    """The main program's variable for an optimizer's learning rate."""
    rates = default_main_program().rates
    if optimizer not in rates:
        source = optimizer._learning_rate
        owner: Any = source if callable(source) else optimizer
        if getattr(owner, "_var_name", None) is None:
            owner._var_name = unique_name.generate("learning_rate")
        dtype = dtypes.widened(param.dtype)
        variable = default_main_program().global_block().vars.get(owner._var_name)
        if variable is None:
            first = Live(FLOAT_SCALAR, optimizer.get_lr)
            variable = create_global_var([1], first, dtype, True, name=owner._var_name)  # type: ignore[assignment]
        rates[optimizer] = Rate(optimizer, variable)  # type: ignore[arg-type]
    return rates[optimizer].variable


def global_rate(optimizer: Any, program: Program | None) -> Tensor | None:
    """A program's 0-d variable for the rate of each run; None before `minimize`."""
    program = program or default_main_program()
    if optimizer not in program.rates:
        return None
    with appending_to(program.global_block()):
        return program.rates[optimizer].variable.reshape([])


def new_state(param: Tensor, make: Callable[[], State]) -> State:
    """An optimizer's state for a parameter: variables, unless the parameter is a real tensor."""
    if symbol_of(param) is None:
        with dynamic_mode():
            return make()
    taken = set(default_main_program().global_block().vars)
    with initializing():
        state = make()
    variables: list[Any] = [*state.slots, *([] if state.master is None else [state.master])]
    for variable in variables:
        variable.persistable, variable.block = True, default_main_program().global_block()
        while variable.name in taken:  # another optimizer has this parameter too
            stem, _, number = variable.name.rpartition("_")
            variable.name = f"{stem}_{int(number) + 1}"
    return state


def apply_gradients(
    optimizer: Optimizer, pairs: Pairs, startup_program: Program | None = None
) -> list[Operator]:
    """Append the updates to the gradients' program, and return them."""
    block = block_of("apply_gradients", next(g for _, g in pairs if symbol_of(g)))
    start = len(block.ops)
    with program_guard(block.program, startup_program), appending_to(block, OPTIMIZE):
        optimizer._apply(optimizer._by_group(pairs))
    return block.ops[start:]


def set_state(optimizer: Optimizer, saved: Mapping[str, Any]) -> None:
    """Put a `state_dict` into the global scope: all of it by name, or none."""
    from sampan.static.io import _set_state

    own = optimizer.state_dict()
    masters = own.pop(MASTERS, {})
    variables = [x for x in (*own.values(), *masters.values()) if symbol_of(x) is not None]
    if not variables and any(key != SCHEDULER for key in saved):
        raise ValueError("set_state_dict: the optimizer has no state in a program; minimize first")
    by_name = {masters[key].name: x for key, x in saved.get(MASTERS, {}).items() if key in masters}
    with dynamic_mode():
        arrays = {x.name: by_name.get(x.name, saved.get(x.name)) for x in variables}
        _set_state(variables, {name: np.asarray(x) for name, x in arrays.items() if x is not None})
    if SCHEDULER in own:
        optimizer._learning_rate.set_state_dict(saved[SCHEDULER])  # type: ignore[union-attr]
