"""Programs and their blocks: lists of operators over named variables."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from sampan.engine.eager.generator import Generator, default_generator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN, TensorType, tensor_type
from sampan.framework.framework import dtype_or_default
from sampan.static.operators import FORWARD, OPTIMIZE, Operator
from sampan.static.scope import Scope, ScopeTensor
from sampan.static.variable import Symbol, Variable, symbol_of, temporary_name
from sampan.tensor.arguments import as_int
from sampan.utils.layers_utils import flatten

if TYPE_CHECKING:
    from sampan.static.training import Rate


def declared_type(shape: Any, dtype: Any) -> TensorType:
    """The type of a variable whose unknown extents are given as None or -1."""
    extents = tuple(UNKNOWN if n is None else as_int(n, "an extent") for n in shape)
    if min(extents, default=0) < UNKNOWN:
        raise ValueError(f"an extent must be None, -1 or at least 0, but got {list(shape)}")
    return tensor_type(extents, dtype_or_default(dtype))


class _Names(dict[str, Variable]):
    """A block's variables. `in` and `[]` also know the old IR's names for activations' results.

    Configuration files name a model's output so: `sigmoid_0.tmp_0` is that of the first sigmoid.
    """

    def __init__(self, block: Block) -> None:
        super().__init__({symbol.name: x for symbol, x in block.variables.items()})
        self._block = block

    def _by_old_name(self, name: object) -> Variable | None:
        match = re.fullmatch(r"(relu|sigmoid|softmax|tanh)_(\d+)\.tmp_0", str(name))
        if match is None:
            return None
        found = [op for op in self._block.ops if op.type == match[1] and op.role == FORWARD]
        number = int(match[2])
        return self._block.find(found[number].outputs[0]) if number < len(found) else None

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or self._by_old_name(name) is not None

    def __missing__(self, name: str) -> Variable:
        if (found := self._by_old_name(name)) is None:
            raise KeyError(name)
        return found


class Block:
    """Operators in order. A nested block can use the variables of those around it."""

    def __init__(self, program: Program, parent: Block | None = None) -> None:
        self.program, self.parent, self.idx = program, parent, len(program.blocks)
        self.ops: list[Operator] = []
        self.variables: dict[Symbol, Variable] = {}
        self.arguments: list[Variable] = []  # of a nested block, as are
        self.results: list[Symbol] = []
        self._named = _Names(self)
        self._named_at = Symbol.edits
        program.blocks.append(self)

    @property
    def parent_idx(self) -> int:
        """The number of the block around this one, or -1."""
        return -1 if self.parent is None else self.parent.idx

    @property
    def vars(self) -> dict[str, Variable]:
        """The block's own variables by name."""
        if self._named_at != Symbol.edits:
            self._named = _Names(self)
            self._named_at = Symbol.edits
        return self._named

    def declare(self, variable: Variable) -> Variable:
        """Make a variable one of this block's."""
        self.variables[variable._symbol] = self._named[variable.name] = variable
        return variable

    def new_variable(self, name: str, type_: TensorType, persistable: bool = False) -> Variable:
        """A variable of this block that nothing writes yet."""
        return self.declare(Variable(self, Symbol(name, type_, persistable)))

    def append(self, operator: Operator) -> Operator:
        """Add an operator at the end."""
        self.ops.append(operator)
        self.program.edits += 1
        return operator

    def outwards(self) -> Iterator[Block]:
        """This block, and then those around it."""
        yield self
        if self.parent is not None:
            yield from self.parent.outwards()

    def find(self, symbol: Symbol) -> Variable | None:
        """The variable for a symbol, if this block can use it."""
        return next((b.variables[symbol] for b in self.outwards() if symbol in b.variables), None)

    def has_var(self, name: str) -> bool:
        """Whether a variable of the block itself has this name."""
        return name in self.vars

    def var(self, name: str) -> Variable:
        """The block's own variable of this name."""
        if not isinstance(name, str):
            raise TypeError(f"var: expected a name, but got {type(name).__name__}")
        if name not in self.vars:
            raise ValueError(f"the block has no variable '{name}'")
        return self.vars[name]

    def _find_var_recursive(self, name: str) -> Variable | None:
        return next((block.vars[name] for block in self.outwards() if name in block.vars), None)

    def _var_recursive(self, name: str) -> Variable:
        found = self._find_var_recursive(name)
        return self.var(name) if found is None else found

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] | None = None,
        dtype: Any = None,
        persistable: bool | None = None,
        stop_gradient: bool = False,
        is_data: bool = False,
        type: Any = None,
        lod_level: int | None = None,
        need_check_feed: bool = False,
    ) -> Variable:
        """A variable for an operator to write, or the one that has this name already."""
        if lod_level:
            raise NotImplementedError("create_var: lod_level is not supported")
        type_ = declared_type(shape or (), dtype)
        if name is None or self.vars.get(name) is None:
            variable = self.new_variable(name or temporary_name("var"), type_, bool(persistable))
            variable.stop_gradient, variable._symbol.is_data = stop_gradient, is_data
            return variable
        variable = self.vars[name]
        if (shape is not None and type_.shape != variable._type.shape) or (
            dtype is not None and type_.dtype is not variable.dtype
        ):
            raise ValueError(f"create_var: '{name}' exists as {variable._type}, not {type_}")
        return variable

    def append_op(self, *args: Any, **kwargs: Any) -> Operator:
        """Add an operator by Paddle's name for it, with named `inputs`, `outputs` and `attrs`."""
        from sampan.static.append_op import append_op

        return append_op(self, *args, **kwargs)

    def _remove_op(self, index: int) -> None:
        del self.ops[index]
        self.program.edits += 1

    def all_parameters(self) -> list[Variable]:
        """The block's parameters, in the order of their making."""
        return [x for x in self.variables.values() if x.is_parameter]

    def iter_parameters(self) -> Iterator[Variable]:
        """The same, one by one."""
        return iter(self.all_parameters())

    def __repr__(self) -> str:
        given = [x for x in self.variables.values() if x.persistable or x.is_data]
        lines = [*map(repr, [*self.arguments, *given]), *map(repr, self.ops)]
        if self.results:
            lines.append(f"yield {', '.join(map(repr, self.results))}")
        return "\n".join([f"{{ // block {self.idx}", *(f"    {line}" for line in lines), "}"])


class Program:
    """Work that is described once, in static mode, and that an `Executor` then runs."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.edits = 0
        self.externals: dict[int, Symbol] = {}  # by the id of the real tensor
        self.rates: dict[Any, Rate] = {}  # by optimizer
        self.loaders: list[Any] = []  # of `fluid`, which feed its executor's runs by themselves
        self.widened: list[Symbol] = []  # each time that one loses a known extent
        self._current = Block(self)
        self._seed, self._generator = 0, default_generator

    def global_block(self) -> Block:
        """The outermost block."""
        return self.blocks[0]

    def current_block(self) -> Block:
        """The block that operators are being added to."""
        return self._current

    def block(self, index: int) -> Block:
        """A block by its number."""
        return self.blocks[index]

    @property
    def num_blocks(self) -> int:
        """The number of blocks."""
        return len(self.blocks)

    def num_ops(self) -> int:
        """The number of operators in all blocks."""
        return sum(len(block.ops) for block in self.blocks)

    @property
    def random_seed(self) -> int:
        """The seed of this program's own random numbers; with 0, `paddle.seed` decides them."""
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        if not isinstance(seed, int):
            raise ValueError(f"random_seed must be an integer, but got {seed!r}")
        self._seed, self._generator = seed, Generator(seed) if seed else default_generator

    def global_seed(self, seed: int = 0) -> None:
        """Set `random_seed`."""
        self.random_seed = seed

    def draw_key(self) -> int:
        """The key for one of its random operators."""
        return self._generator.draw()

    def list_vars(self) -> list[Variable]:
        """The variables of all blocks."""
        return [x for block in self.blocks for x in block.variables.values()]

    def all_parameters(self) -> list[Variable]:
        """The parameters, in the order of their making."""
        return self.global_block().all_parameters()

    def parameters_num(self) -> int:
        """The number of parameters."""
        return len(self.all_parameters())

    def get_all_parameter_values(self) -> dict[str, Variable]:
        """The parameters by name."""
        return {x.name: x for x in self.all_parameters()}

    def get_parameter_value_by_name(self, name: str) -> Variable:
        """The parameter of a name."""
        found = self.global_block().var(name)
        if not found.is_parameter:
            raise ValueError(f"the variable '{name}' is no parameter")
        return found

    def get_output_value_by_name(self, name: str) -> Variable:
        """The outermost block's variable of a name."""
        return self.global_block().var(name)

    def set_is_test_attr(self) -> None:
        """Make dropout and batch norm infer from now on, in this program itself."""
        for block in self.blocks:
            swapped = ([x] if x.for_test is None else x.for_test for x in block.ops)
            block.ops = [x for operators in swapped for x in operators]
        self.edits += 1

    def clone(self, for_test: bool = False) -> Program:
        """A copy that shares persistable values with this one, through their names.

        `for_test` leaves out gradients and updates, and makes dropout and batch norm infer.
        """
        twin = Program()
        twin.random_seed, twin.externals = self._seed, dict(self.externals)
        twin.loaders = list(self.loaders)
        twin.rates = {} if for_test else dict(self.rates)
        for block in self.blocks[1:]:
            Block(twin, twin.blocks[block.parent_idx])
        for block, copy in zip(self.blocks, twin.blocks, strict=True):
            for variable in block.variables.values():
                copy.declare(variable if variable.is_leaf else variable._alias(copy))
            copy.arguments, copy.results = block.arguments, block.results
            for operator in _inferring(block.ops) if for_test else block.ops:
                copy.append(operator.copy_for(copy))
                copy.ops[-1].blocks = [twin.blocks[inner.idx] for inner in operator.blocks]
        if for_test:
            from sampan.static.derivatives import retrace

            retrace(twin)
        return twin

    def _prune_with_input(self, feeded_var_names: Any, targets: Any) -> Program:
        """A copy with only the operators that lead from some variables, or names, to `targets`."""
        from sampan.static.schedule import needed

        twin = self.clone()
        block = twin.global_block()
        fed, wanted = ({*map(twin.require, flatten(x))} for x in (feeded_var_names, targets))
        block.ops, _ = needed([op for op in block.ops if fed.isdisjoint(op.outputs)], wanted)
        return twin

    def _prune(self, targets: Any) -> Program:
        return self._prune_with_input([], targets)

    def _optimized_guard(self, param_and_grads: Any = None) -> AbstractContextManager[None]:
        """A block whose operators count as updates, which a clone for testing leaves out."""
        from sampan.static.builder import appending_to

        return appending_to(self.current_block(), OPTIMIZE)

    def _lr_schedule_guard(self, is_with_opt: bool = False) -> AbstractContextManager[None]:
        return self._optimized_guard()

    def __deepcopy__(self, memo: dict[int, Any]) -> Program:
        return self.clone()

    def state_dict(self, mode: str = "all", scope: Scope | None = None) -> dict[str, ScopeTensor]:
        """The scope's tensors for the parameters ("param"), the other state ("opt") or "all"."""
        if mode not in ("param", "opt", "all"):
            raise ValueError(f"state_dict: mode must be 'param', 'opt' or 'all', not {mode!r}")
        kept = [x for x in self.list_vars() if x.persistable and not x.is_data]
        wanted = [x for x in kept if mode == "all" or x.is_parameter == (mode == "param")]
        return {x.name: x.get_value(scope) for x in wanted}

    def set_state_dict(self, state_dict: Mapping[str, Any], scope: Scope | None = None) -> None:
        """Copy values into a scope by name; what does not fit the program gives a warning."""
        variables = self.global_block().vars
        for name, value in state_dict.items():
            if name not in variables or not variables[name].persistable:
                warnings.warn(f"set_state_dict: the program keeps no '{name}'", stacklevel=2)
                continue
            try:
                variables[name].set_value(value, scope)
            except ValueError as error:
                warnings.warn(f"set_state_dict: skipped '{name}': {error}", stacklevel=2)

    def symbol_for(self, x: Tensor | str) -> Symbol | None:
        """The outermost block's symbol for a name, a variable, or a real tensor that it uses."""
        block, symbol = self.global_block(), symbol_of(x)
        if symbol in block.variables:
            return symbol
        if symbol is None and not isinstance(x, str):
            return self.externals.get(id(x))
        if symbol is not None and not symbol.persistable:
            return None
        return symbol_of(block.vars.get(x if symbol is None else symbol.name))  # type: ignore[arg-type]

    def require(self, x: Tensor | str) -> Symbol:
        """`symbol_for`, of something that is to be fetched or fed."""
        symbol = self.symbol_for(x)
        if symbol is not None:
            return symbol
        if isinstance(x, str) or symbol_of(x) is not None:
            raise ValueError(f"the program has no variable '{getattr(x, 'name', x)}'")
        raise ValueError(
            f"the program has no variable '{x.name}': that is a tensor of dynamic mode; call "
            "paddle.enable_static() before making it"
        )

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        """The program as it is printed."""
        return "\n".join(map(repr, self.blocks))

    __repr__ = to_string


def _inferring(operators: Sequence[Operator]) -> Iterator[Operator]:
    for operator in operators:
        if operator.role == FORWARD:
            yield from [operator] if operator.for_test is None else operator.for_test
