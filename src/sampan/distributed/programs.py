"""Data-parallel static programs: the first rank's weights at the start, and averaged gradients."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sampan.distributed import environment
from sampan.distributed.averaging import Averager, Options, spread_weights
from sampan.distributed.collective import channel_of
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, tensor_type
from sampan.engine.ops.elementwise import assign
from sampan.engine.ops.indexing import sparse_embedding
from sampan.nn.clip import Pairs
from sampan.static import builder
from sampan.static.backward import block_of
from sampan.static.operators import BACKWARD, OPTIMIZE, Operator
from sampan.static.program import Block, Program
from sampan.static.scope import global_scope

_TICKET = tensor_type((), dtypes.int64)


def _call(name: str, function: Any, operands: Any, types: Any, **options: Any) -> Any:
    return builder.call(
        name, function, operands, types, has_effects=True, derivative=None, **options
    )


def _rows(averager: Averager, values: Tensor, ids: Tensor) -> list[Tensor]:
    counts = averager.group.gather_objects("all_gather of rows", values._type.shape[0])
    return averager.rows(values, ids, counts)


def _hoist(block: Block, operators: Sequence[Operator]) -> None:
    """Run some operators as soon as what they read is there. Those with effects stay in order."""
    moved, floor = set(operators), -1.0
    places: dict[Operator, float] = {}
    written: dict[Any, float] = {}
    for position, operator in enumerate(block.ops):
        place: float = position
        if operator in moved:
            place = max([written.get(symbol, -1) for symbol in operator.reads()])
            if operator.has_effects:
                place = floor = max(place, floor)
        places[operator] = place
        written.update(dict.fromkeys(operator.writes(), place))
    block.ops.sort(key=places.__getitem__)
    block.program.edits += 1


def _average_dense(averager: Averager, block: Block, pairs: Sequence[tuple[Any, Any]]) -> None:
    params, grads = [p for p, _ in pairs], [g for _, g in pairs]
    symbols = {builder.symbol_in(block, g) for g in grads}
    # The backward pass ends with a copy of each gradient, which would hold its bucket back.
    early = [x for x in block.ops if x.function is assign and symbols.issuperset(x.outputs)]
    runs, tickets = averager.buckets(params, [g.dtype for g in grads]), []
    for number, run in enumerate(runs):
        begin = functools.partial(averager.begin, number)
        tickets += _call("all_reduce_begin", begin, [grads[i] for i in run], [_TICKET])
        early.append(block.ops[-1])
    for number, run in enumerate(runs):
        types = [tensor_type(params[i]._type.shape, grads[i].dtype) for i in run]
        end = functools.partial(averager.end, number, types)
        _call("all_reduce_end", end, [tickets[number]], types, into=[grads[i] for i in run])
    _hoist(block, early)


def average_gradients(pairs: Pairs, options: Options) -> Pairs:
    """Append the averaging of gradients. Dense ones are written over, and sparse ones are new."""
    given = [(p, g) for p, g in pairs if g is not None]
    if not given:
        return pairs
    averager, block = Averager(channel_of(None), options), block_of("minimize", given[0][1])
    joined = {}
    with builder.appending_to(block, BACKWARD):
        _average_dense(averager, block, [x for x in given if type(x[1]) is not RowGradient])
        for param, grad in given:
            if type(grad) is RowGradient:
                # Other ranks' feeds decide how many rows there are, so a replay would not do.
                values = tensor_type((UNKNOWN, *param._type.shape[1:]), grad.dtype)
                types = values, tensor_type((UNKNOWN,), dtypes.int64)
                gather = functools.partial(_rows, averager)
                rows = _call("all_gather_rows", gather, [grad, grad.ids], types, replayable=False)
                joined[id(param)] = RowGradient(rows[0], rows[1], grad.table, grad.padding)
    return [(param, joined.get(id(param), grad)) for param, grad in pairs]


def spread_at_startup(main: Program, startup: Program) -> None:
    """End a startup program by giving every rank the first one's parameters."""
    block = startup.global_block()
    written = {symbol for operator in block.ops for symbol in operator.writes()}
    params = [p for p in main.all_parameters() if p._symbol in written]
    with builder.appending_to(block):
        spread_weights(channel_of(None), params)
    real = [symbol.external for symbol in main.externals.values()]
    with builder.dynamic_mode():
        spread_weights(channel_of(None), [x for x in real if x is not None and x.persistable])


def spread_in_scope(caller: str, program: Program) -> None:
    """Give every rank the first one's parameters, after the startup program has run."""
    weights: list[Any] = [global_scope().peek(param.name) for param in program.all_parameters()]
    if any(x is None for x in weights):
        raise RuntimeError(f"{caller}: run the startup program first, in the global scope")
    with builder.dynamic_mode():
        spread_weights(channel_of(None), weights)


def replicated(program: Program, strategy: Any) -> Program:
    """What a `CompiledProgram` for several trainers runs. The first's weights go to all now."""
    environment.require_place("BuildStrategy", strategy.trainer_id, strategy.num_trainers)
    program = program.clone()
    block, params = program.global_block(), program.all_parameters()
    if any(operator.function is sparse_embedding for operator in block.ops):
        raise NotImplementedError(
            "BuildStrategy: with num_trainers, sparse gradients are not supported; use "
            "fleet.distributed_optimizer"
        )
    updates = [i for i, operator in enumerate(block.ops) if operator.role == OPTIMIZE]
    if not updates:
        return program
    spread_in_scope("CompiledProgram", program)
    variables, rest = block.vars, block.ops[updates[0] :]
    del block.ops[updates[0] :]
    average_gradients([(p, variables.get(f"{p.name}@GRAD")) for p in params], Options.of(strategy))
    block.ops += rest
    return program
