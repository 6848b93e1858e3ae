"""Variables that outlive a run, and whose first values the startup program makes."""

from __future__ import annotations

import contextlib
import copy
from typing import Any

from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir.types import TensorType
from sampan.engine.ops.creation import full
from sampan.engine.ops.elementwise import assign
from sampan.framework.framework import dtype_or_default
from sampan.nn.parameter import Parameter
from sampan.static.builder import (
    appending_to,
    current_block,
    default_main_program,
    default_startup_program,
    symbol_in,
)
from sampan.static.operators import FORWARD
from sampan.static.program import Block
from sampan.static.variable import Symbol, Variable, symbol_of
from sampan.tensor.arguments import ShapeLike, as_ints
from sampan.utils import unique_name


class ParameterVariable(Variable, Parameter):
    """A parameter of a static program. Its value is in a scope, under its name."""

    @property
    def is_parameter(self) -> bool:
        """True."""
        return True

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = Parameter(self, name=self.name + unique_name.generate("_deepcopy"))
        options = {key: value for key, value in self._options().items() if key != "block"}
        vars(twin).update(copy.deepcopy(options, memo))
        return twin


def initializing(block: Block | None = None) -> contextlib.AbstractContextManager[None]:
    """A block whose operators go to the startup program, unless another place is given."""
    return appending_to(block or default_startup_program().global_block(), FORWARD)


def persist(variable: Tensor) -> bool:
    """Make a variable persistable, and hand the operators that made it to the startup program.

    That cannot be done, and nothing is, if it depends on an input.
    """
    block, symbol = current_block(), symbol_of(variable)
    if symbol is None or symbol.persistable:
        return symbol is not None
    sources, makers = {symbol}, []
    for operator in reversed(block.ops):
        if not sources:
            break
        if not sources.isdisjoint(operator.outputs):
            makers.append(operator)
            sources.difference_update(operator.outputs)
            sources.update(s for s in operator.reads() if not s.persistable and s.external is None)
    if sources or any(operator.blocks for operator in makers):
        return False
    startup = default_startup_program().global_block()
    for operator in reversed(makers) if block is not startup else ():
        for used in (*operator.reads(), *operator.outputs):
            startup.declare(used.variable)
        startup.append(operator.copy_for(startup))
        if symbol in operator.outputs:
            block._remove_op(operator.idx)
    del block.variables[symbol]
    symbol.change(persistable=True)
    symbol.variable.block = block.program.global_block()
    symbol.variable.block.declare(symbol.variable)
    return True


def make_variable(parameter: Any, name: str) -> None:
    """Turn a parameter that was just given a variable's storage into that variable."""
    symbol: Symbol = parameter._storage.trace
    parameter.__class__, symbol.variable = ParameterVariable, parameter
    parameter.block, parameter.name = current_block(), name
    current_block().declare(parameter)
    if not persist(parameter):
        raise ValueError(f"the first value of the parameter '{name}' cannot depend on an input")


def existing(name: str, type_: TensorType) -> Variable | None:
    """The main program's persistable variable of a name, which must have this type."""
    found = default_main_program().global_block().vars.get(name)
    if found is not None and not (found.persistable and found._type.matches(type_)):
        raise ValueError(f"'{name}' cannot be shared as {type_}: the program has it as {found}")
    return found


def assign_buffer(old: Tensor | None, new: Tensor) -> Tensor:
    """What a layer keeps when a program assigns to its buffer: the buffer, written to."""
    if symbol_of(old) is None or old is None or not old.persistable or new.persistable:
        return new
    overwrite(old, assign(detached(new)))
    return old


def create_global_var(
    shape: ShapeLike,
    value: Any,
    dtype: Any,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """A variable filled with `value`: once by the startup program if persistable, else each run."""
    block = default_main_program().global_block()
    with initializing() if persistable else appending_to(block):
        variable = full(value, shape=as_ints(shape), dtype=dtype_or_default(dtype))
    name = name or unique_name.generate("global_var")
    found = existing(name, variable._type)
    if found is not None:
        return found
    variable.name, variable.persistable, variable.block = name, persistable, block
    symbol_in(block, variable)
    return variable
