"""Recorded operations to one graph of primitives.

Code is a flat sequence in which each entry makes the next few values:

    (None, type, order)      an input, which lies in memory in that order
    (signature, *operands)   an operation's results; an operand is a value's number, or -1 for a
                             Python number (the next scalar), a bare type or None
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from sampan.engine.compiler.simplify import Simplifier
from sampan.engine.ir import build
from sampan.engine.ir.graph import Graph, Node, reachable
from sampan.engine.ir.types import stored_dtype
from sampan.engine.ir.views import Order
from sampan.engine.ops.operation import Signature

Code = Sequence[tuple[Any, ...]]
Evaluators = Callable[[Signature], Callable[[Sequence[Any]], Any]]


class Lowered(NamedTuple):
    """A graph, its inputs with their layouts, and the position in the code that made each node."""

    graph: Graph
    inputs: dict[Node, Order | None]
    origins: dict[Node, int]


def lower(
    code: Code, outputs: Sequence[int], evaluator: Evaluators, unchecked: Container[int] = ()
) -> Lowered:
    """The graph that computes the values `outputs`.

    The entries at the positions `unchecked` are known to fail, and nothing that is wanted needs
    them. An operation that generated code cannot do becomes a call of its `evaluator`.
    """
    nodes = Simplifier()
    inputs: dict[Node, Order | None] = {}
    values: list[Node] = []
    origins: dict[Node, int] = {}
    scalars = 0
    for position, (signature, *operands) in enumerate(code):
        if signature is None:
            type_, order = operands
            values.append(nodes.add("input", (), type_.shape, type_.dtype, len(inputs)))
            inputs[values[-1]] = order
            continue
        graph = _as_host_call(signature, evaluator) if signature.on_host else signature.graph
        sources = {operand: values[ref] for operand, ref in enumerate(operands) if ref >= 0}
        for operand in signature.numbers:
            dtype = stored_dtype(signature.types[operand])
            sources[operand], scalars = nodes.add("scalar", (), (), dtype, scalars), scalars + 1
        known = len(nodes.made)
        values += nodes.splice(graph, sources, position, checked=position not in unchecked)
        origins.update(dict.fromkeys(nodes.made[known:], position))
    return Lowered(nodes.graph([values[number] for number in outputs]), inputs, origins)


def _as_host_call(signature: Signature, evaluator: Evaluators) -> Graph:
    sources = [node for node in signature.graph.nodes if node.op in ("input", "scalar")]
    evaluate = evaluator(signature)

    def call(*arrays: Any) -> Any:
        operands = [None] * len(signature.types)
        for node, array in zip(sources, arrays, strict=True):
            operands[node.attr] = array.item() if node.op == "scalar" else array
        return evaluate(operands)

    results = list(build.host(signature.op.name, call, sources, signature.results))
    return Graph(reachable(results), results)
