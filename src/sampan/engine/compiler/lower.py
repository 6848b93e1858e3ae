"""Recorded operations to one graph of primitives.

Code is a flat sequence in which each entry makes the next few values:

    (None, type, order)      an input, which lies in memory in that order
    (signature, *operands)   an operation's results; an operand is a value's number, or -1 for a
                             Python number (the next scalar), a bare type or None
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any

from sampan.engine.compiler.simplify import Simplifier
from sampan.engine.ir import build
from sampan.engine.ir.graph import Graph, Node, reachable
from sampan.engine.ir.views import Order
from sampan.engine.ops.operation import Signature

Code = Sequence[tuple[Any, ...]]
Evaluators = Callable[[Signature], Callable[[Sequence[Any]], Any]]


def lower(
    code: Code, outputs: Sequence[int], evaluator: Evaluators, unchecked: Container[int] = ()
) -> tuple[Graph, dict[Node, Order | None]]:
    """The graph that computes the values `outputs`, and its inputs with their layouts.

    The entries at the positions `unchecked` are known to fail, and nothing that is wanted needs
    them. An operation that generated code cannot do becomes a call of its `evaluator`.
    """
    nodes, inputs = Simplifier(), {}
    values: list[Node] = []
    checks: list[Node] = []
    scalars = 0
    for position, (signature, *operands) in enumerate(code):
        if signature is None:
            type_, order = operands
            values.append(nodes.add("input", (), type_.shape, type_.dtype, len(inputs)))
            inputs[values[-1]] = order
            continue
        scalar_numbers = {}
        for operand, type_ in enumerate(signature.types):
            if type_ is not None and type_.weak:
                scalar_numbers[operand], scalars = scalars, scalars + 1
        graph = _as_host_call(signature, evaluator) if signature.on_host else signature.graph
        made: dict[Node, Node] = {}
        for node in graph.nodes:
            op, attr = node.op, node.attr
            if op == "input":
                made[node] = values[operands[attr]]
                continue
            if op == "scalar":
                attr = scalar_numbers[attr]
            elif op in ("check", "host"):
                attr = attr._replace(position=position)
            sources = tuple([made[x] for x in node.inputs])
            made[node] = nodes.add(op, sources, node.shape, node.dtype, attr)
            if op == "check" and position not in unchecked and made[node].op == op:
                checks.append(made[node])
        values += [made[node] for node in graph.outputs]
    results = [values[number] for number in outputs]
    live = set(reachable([*checks, *results]))
    return Graph([node for node in nodes.made if node in live], results), inputs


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
