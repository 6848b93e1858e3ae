"""Static mode: operations become operators of the current program, and nothing is computed."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.engine.eager.dispatch import as_operand
from sampan.engine.eager.generator import default_generator
from sampan.engine.eager.recorder import Interceptor, Live, this_thread, user_line
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN, TensorType
from sampan.engine.ops.elementwise import assign
from sampan.engine.ops.movement import write_back
from sampan.engine.ops.operation import Operation
from sampan.static import derivatives
from sampan.static.operators import FORWARD, PADDLE_NAMES, Operator
from sampan.static.program import Block, Program, declared_type
from sampan.static.variable import (
    Symbol,
    SymbolicType,
    Variable,
    plain,
    symbol_of,
    temporary_name,
)


class _Current(threading.local):
    main, startup = Program(), Program()
    role = FORWARD


_current = _Current()


def default_main_program() -> Program:
    """The program that operators are added to."""
    return _current.main


def default_startup_program() -> Program:
    """The program that initialises the main one's parameters."""
    return _current.startup


def current_block() -> Block:
    """The block that operators are added to."""
    return _current.main.current_block()


@contextlib.contextmanager
def _replaced(owner: Any, **values: Any) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        vars(owner).update(before)


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """A block in which these are the default programs."""
    for program in (main_program, startup_program or main_program):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard: expected a Program, but got {type(program).__name__}")
    with _replaced(_current, main=main_program, startup=startup_program or _current.startup):
        yield


@contextlib.contextmanager
def appending_to(block: Block, role: int | None = None) -> Iterator[None]:
    """A block in static mode whose operators go to `block`, of whichever program."""
    role = _current.role if role is None else role
    with (
        static_mode(),
        _replaced(_current, main=block.program, role=role),
        _replaced(block.program, _current=block),
    ):
        yield


@contextlib.contextmanager
def _building_with(builder: Interceptor | None) -> Iterator[None]:
    trace = this_thread.trace
    before, trace.builder = trace.builder, builder
    trace.refresh()
    try:
        yield
    finally:
        trace.builder = before
        trace.refresh()


def static_mode() -> contextlib.AbstractContextManager[None]:
    """A block in static mode."""
    return _building_with(this_thread.trace.builder or build)


def dynamic_mode() -> contextlib.AbstractContextManager[None]:
    """A block in dynamic mode."""
    return _building_with(None)


def data(name: str, shape: Sequence[int | None], dtype: Any = None, lod_level: int = 0) -> Variable:
    """An input of the current program. None or -1 is an extent that each feed decides."""
    if this_thread.trace.builder is None:
        raise AssertionError("static.data needs static mode; call paddle.enable_static() first")
    if not isinstance(name, str) or not isinstance(shape, list | tuple):
        raise TypeError(f"data: expected a name and a list of extents, got {name!r} and {shape!r}")
    variable = _current.main.global_block().new_variable(name, declared_type(shape, dtype))
    variable._symbol.is_data = True
    return variable


def symbol_in(block: Block, x: Tensor) -> Symbol:
    """The symbol by which a block's operators use `x`, which may be a real tensor."""
    program, symbol = block.program, symbol_of(x)
    if symbol is not None and block.find(symbol) is not None:
        return symbol
    found, outermost = program.symbol_for(x), program.global_block()
    if found is not None:
        return found
    if symbol is None:
        symbol = outermost.new_variable(x._name or temporary_name("constant"), x._type)._symbol
        symbol.external, program.externals[id(x)] = x, symbol
    elif symbol.persistable:
        outermost.declare(symbol.variable)
    else:
        raise ValueError(
            f"the variable '{symbol.name}' belongs to another program or to an inner block; use it "
            "under its own program_guard, or return it from that block"
        )
    return symbol


def _as_stored(block: Block, caller: str, x: Any) -> Any:
    """An operand as an operator keeps it."""
    if isinstance(x, Tensor):
        return symbol_in(block, x)
    if type(x) is SymbolicType:
        symbol_in(block, x.symbol.variable)
    elif type(x) is TensorType and UNKNOWN in x.shape:
        raise ValueError(f"{caller}: the shape {list(x.shape)} has extents that no variable gives")
    elif type(x) is Live and x.source == default_generator.draw:
        x.source = block.program.draw_key
    return x


def _is_detached(x: Any) -> bool:
    """Whether the program itself stops a gradient here, whatever its inputs may ask for."""
    symbol = symbol_of(x)
    return symbol is not None and x.stop_gradient and (x is not symbol.variable or not x.is_leaf)


def note_write(block: Block, target: Tensor, type_: TensorType) -> Tensor:
    """Note a write to an existing variable, which takes the type that is written."""
    symbol = symbol_in(block, target)
    if symbol.external is None:
        if plain(type_) is not plain(symbol.type):
            symbol.type = symbol.variable._type = target._type = symbol.own_type(type_)
        if not symbol.persistable:
            target._storage.version += 1
            target._storage.writer = symbol.name
    return target


def _append(
    type_: str,
    function: Callable[..., Any],
    operands: Sequence[Any],
    attrs: dict[str, Any],
    result_types: Sequence[TensorType],
    into: Sequence[Tensor | None] = (),
) -> tuple[Operator, list[Any]]:
    block, trace = current_block(), this_thread.trace
    stored = [_as_stored(block, type_, x) for x in operands]
    results = [
        block.new_variable(temporary_name(type_), t) if x is None else note_write(block, x, t)
        for t, x in zip(result_types, into or [None] * len(result_types), strict=True)
    ]
    outputs = [symbol_in(block, x) for x in results]
    operator = Operator(block, type_, function, stored, outputs, attrs)
    operator.role, operator.tracked = _current.role, trace.grad_enabled
    operator.detached = tuple(i for i, x in enumerate(operands) if _is_detached(x))
    operator.line = trace.line or user_line()
    return block.append(operator), results


def build(op: Operation, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """Append an operation to the current block: what calling one does in static mode."""
    type_ = PADDLE_NAMES.get(op.name, op.name)
    if op is write_back:
        target, value = operands
        _append(type_, op, [value], {}, [value._type], [target])
        return target
    given = [x if type(x) is SymbolicType else as_operand(op, x, operands) for x in operands]
    signature = derivatives.signature_for(op, given, attrs)
    operator, results = _append(type_, op, given, attrs, signature.results)
    derivatives.link_operation(operator, given, results)
    return results[0] if signature.single else tuple(results)


@contextlib.contextmanager
def sub_block(*argument_types: TensorType) -> Iterator[Block]:
    """Build a nested block, for `call` to own. Its `arguments` are variables of these types."""
    block = Block(_current.main, current_block())
    block.arguments = [block.new_variable(temporary_name("argument"), t) for t in argument_types]
    for argument in block.arguments:
        argument.stop_gradient = argument.dtype.kind not in "fc"
    with appending_to(block):
        yield block


def set_results(block: Block, results: Sequence[Tensor]) -> None:
    """Say what running a nested block gives."""
    block.results = [symbol_in(block, x) for x in results]


def call(
    type_: str,
    function: Callable[..., Any],
    operands: Sequence[Any],
    result_types: Sequence[TensorType],
    *,
    attrs: dict[str, Any] | None = None,
    blocks: Sequence[Block] = (),
    into: Sequence[Tensor | None] = (),
    replayable: bool = True,
    has_effects: bool = False,
    derivative: derivatives.Rule | None = derivatives.recomputed,
) -> list[Variable]:
    """Append an operator that calls `function(*runners, *operands)` in dynamic mode.

    There is a runner for each of `blocks`, which maps tensors for its `arguments` to a list of its
    `results`. Operands are tensors or any constants; `attrs` are only for show. The function gives
    a tensor, or a sequence with one for each of `result_types`. They go to new variables, or `into`
    existing ones. It is not `replayable` if it reads values. Gradients come from running it again
    on the tape, or from another `derivative` (see `derivatives.Rule`); None stops them.
    """
    operator, results = _append(type_, function, operands, attrs or {}, result_types, into)
    inner = [x for block in blocks for x in block.ops]
    own = {symbol for block in blocks for symbol in block.variables}
    reads = [*(s for x in inner for s in x.reads()), *(s for b in blocks for s in b.results)]
    operator.blocks = list(blocks)
    operator.outer_reads = [s for s in dict.fromkeys(reads) if s not in own]
    operator.outer_writes = list(
        dict.fromkeys(s for x in inner for s in x.writes() if s not in own)
    )
    operator.mutates = [s for x in inner for s in x.mutates if s not in own]
    operator.replayable = replayable and all(x.replayable for x in inner)
    operator.has_effects = has_effects or any(x.has_effects for x in inner)
    operator.derivative = derivative
    derivatives.link_call(operator, operands, results)
    return results


def build_both(training: Callable[[], Tensor], inference: Callable[[], Tensor]) -> Tensor:
    """The result of `training`, whose operators `clone(for_test=True)` swaps for `inference`'s."""
    block = current_block()
    start = len(block.ops)
    inferred = inference()
    instead = block.ops[start:]
    del block.ops[start:]
    result = training()
    for operator in block.ops[start:]:
        operator.for_test = ()
    source, target = symbol_in(block, inferred), symbol_in(block, result)
    block.ops[-1].for_test = [
        *instead,
        Operator(block, "assign", assign, [source], [target], {}),
    ]
    return result
