"""Operators on the tape, so that the ordinary backward pass can append their derivatives."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from sampan.engine.eager import backward, tape
from sampan.engine.eager.recorder import Live, this_thread
from sampan.engine.eager.tape import Edge, GradMode, GradNode, Saved, edge_of
from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ir.types import BOOL_SCALAR, FLOAT_SCALAR, INT_SCALAR, TensorType
from sampan.engine.ops.creation import zeros_like
from sampan.engine.ops.elementwise import assign
from sampan.engine.ops.movement import write_back
from sampan.engine.ops.operation import Operation, Signature
from sampan.static.operators import Operator
from sampan.static.variable import Symbol, plain

if TYPE_CHECKING:
    from sampan.static.program import Block, Program

# Called in static mode as rule(operator, inputs, results, grads, wanted). `inputs` are the operands
# and then the outer variables that its blocks read; `grads` has None for an unused result; `wanted`
# lists positions in `inputs`. It appends operators, and returns a gradient or None for each.
Rule = Callable[
    [Operator, Sequence[Any], Sequence[Tensor], Sequence[Tensor | None], list[int]], Sequence[Any]
]

_NUMBERS = {bool: BOOL_SCALAR, int: INT_SCALAR, float: FLOAT_SCALAR}


def _type_of(x: Any) -> TensorType | None:
    if isinstance(x, Tensor):
        return x._type
    if x is None or isinstance(x, TensorType):
        return x
    return x.type if type(x) is Live else _NUMBERS[type(x)]


def signature_for(op: Operation, operands: Sequence[Any], attrs: dict[str, Any]) -> Signature:
    """An operation's signature for operands that may have unknown extents."""
    return op.signature([t and plain(t) for t in map(_type_of, operands)], attrs)


def link_operation(operator: Operator, operands: Sequence[Any], results: Sequence[Tensor]) -> None:
    """Put an operation on the tape, with types that tell its rules whose shapes they are."""
    assert isinstance(operator.function, Operation)
    if operator.tracked and any(isinstance(x, Tensor) and not x.stop_gradient for x in operands):
        own = copy.copy(signature_for(operator.function, operands, operator.attrs))
        own.types, own.results = tuple(map(_type_of, operands)), tuple(x._type for x in results)
        own.memo = {}
        if own.differentiable:
            tape.link(own, operands, results)


def _tensor_for(block: Block, symbol: Symbol) -> Any:
    return block.find(symbol) if symbol.external is None else symbol.external


class _CallNode(GradNode):
    """The derivative of an operator that calls a function."""

    def __init__(self, operator: Operator, inputs: list[Any], results: Sequence[Tensor]) -> None:
        super().__init__([edge_of(x) for x in inputs], [x._type for x in results])
        self.name, self.operator = operator.type, operator
        self.inputs = [Saved.of(x) if isinstance(x, Tensor) else x for x in inputs]
        self.outputs = [Saved.of(x) for x in results]

    def backward(self, grads: list[Tensor | None], needed: Sequence[Edge]) -> Sequence[Any]:
        assert self.operator.derivative is not None
        pairs = zip(self.inputs, self.edges, strict=True)
        inputs = [x.restore(self.name, edge) if type(x) is Saved else x for x, edge in pairs]
        results = [x.restore(self.name, (self, i)) for i, x in enumerate(self.outputs)]
        wanted = [i for i, edge in enumerate(needed) if edge is not None]
        found = self.operator.derivative(self.operator, inputs, results, grads, wanted)
        by_position = dict(zip(wanted, found, strict=True))
        return [by_position.get(i) for i in range(len(needed))]


def link_call(operator: Operator, operands: Sequence[Any], results: Sequence[Tensor]) -> None:
    """Put an operator that calls a function on the tape."""
    inputs = [*operands, *(_tensor_for(operator.block, s) for s in operator.outer_reads)]
    if operator.tracked and operator.derivative and any(edge_of(x) is not None for x in inputs):
        node = _CallNode(operator, inputs, results)
        for index, result in enumerate(results):
            if result.dtype.kind in "fc":
                node.adopt(result, index)


def _tracked(x: Tensor) -> Tensor:
    """A tensor of its own on the tape, connected to `x` if that is on it."""
    own = detached(x) if x.stop_gradient else assign(x)
    own.stop_gradient = False
    return own


def recomputed(
    operator: Operator,
    inputs: Sequence[Any],
    results: Sequence[Tensor],
    grads: Sequence[Tensor | None],
    wanted: list[int],
) -> Sequence[Any]:
    """The rule that runs the function again, on the tape and without its writes."""
    from sampan.static.builder import call, current_block

    if operator.mutates:
        raise NotImplementedError(
            f"to_static: with full_graph=True, paddle.grad cannot go through the {operator.type} "
            f"at {operator.line}, which changes '{operator.mutates[0].name}' in place; call it "
            "outside the function, or use full_graph=False"
        )
    count, given = len(operator.operands), len(inputs)
    blocks = [current_block().program.blocks[block.idx] for block in operator.blocks]

    def differentiate(*arguments: Any) -> list[Tensor]:
        runners, rest = arguments[: len(blocks)], arguments[len(blocks) :]
        values, seeds, higher = list(rest[:given]), rest[given:], this_thread.trace.grad_enabled
        with GradMode(True):
            for position in wanted:
                values[position] = _tracked(values[position])
            outer = dict(zip(operator.outer_reads, values[count:], strict=True))
            outcome = operator.function(*(run.using(outer) for run in runners), *values[:count])
        outputs = [outcome] if isinstance(outcome, Tensor) else outcome
        used = [i for i, seed in enumerate(seeds) if seed is not None]
        sources = [values[position] for position in wanted]
        found = backward.gradients(
            [outputs[i] for i in used], sources, [seeds[i] for i in used], True, higher
        )
        return [
            zeros_like(x._type) if g is None else g for x, g in zip(sources, found, strict=True)
        ]

    found = call(
        f"{operator.type}_grad",
        differentiate,
        [*inputs, *grads],
        [inputs[position]._type for position in wanted],
        blocks=blocks,
        replayable=operator.replayable,
    )
    appended = current_block().ops[-1]
    appended.outer_writes, appended.has_effects = (), False
    return found


def retrace(program: Program) -> None:
    """Make the tape of a clone anew, from the operators that it has."""
    block = program.global_block()
    stopped = {s for s, x in block.variables.items() if x.stop_gradient and not x.is_leaf}
    for operator in block.ops:
        operands = [_tensor_for(block, x) if type(x) is Symbol else x for x in operator.operands]
        for position in operator.detached:
            operands[position] = detached(operands[position])
        results = [block.variables[symbol]._alias(block) for symbol in operator.outputs]
        for result in results:
            result._node, result.stop_gradient = None, True
        if operator.function is write_back:
            edge = None if results[0].persistable else edge_of(operands[0])
            if isinstance(edge, tuple):
                edge[0].adopt(results[0], edge[1])
        elif isinstance(operator.function, Operation):
            link_operation(operator, operands, results)
        else:
            link_call(operator, operands, results)
        for result in results:
            if not result.is_leaf:
                result.stop_gradient = result._symbol in stopped
                block.declare(result)
