"""Which values are computed inside the expressions that use them, and which stand alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from sampan.engine.compiler.layout import Layout
from sampan.engine.ir.graph import ELEMENTWISE, FLOAT_FUNCTIONS, Node

MAX_REPEATED_COST = 8  # work that is done again for each user rather than stored
MAX_EXPRESSION = 96  # nodes
MAX_LEAVES = 16

# Roughly, the instructions that a primitive takes, if not one.
COSTS = {
    **dict.fromkeys((*FLOAT_FUNCTIONS, "pow", "atan2", "rem"), 16),
    **dict.fromkeys(("div", "sqrt", "gather"), 4),
    **dict.fromkeys(("const", "copy"), 0),
}


def streamed(node: Node) -> tuple[Node, ...]:
    """The inputs whose values a node takes element by element, rather than by address."""
    if node.op in ("view", "contract", "host", "result"):
        return ()
    if node.op in ("gather", "update"):
        return node.inputs[1:2]
    return node.inputs[1:] if node.op == "scatter" else node.inputs


def _uses(layout: Layout) -> tuple[set[Node], set[Node], set[Node]]:
    """The values that must lie in memory, that have several users, and that a user repeats."""
    used: list[Node] = []
    broadcast: set[Node] = set()
    in_memory = {layout.access[node].owner for node in layout.outputs}
    gathered = {layout.access[x.inputs[0]].owner for x in layout.nodes if x.op == "gather"}
    for node in layout.nodes:
        inputs, size = node.inputs, node.size
        if node.op not in ELEMENTWISE:
            inputs = streamed(node)
            if len(inputs) < len(node.inputs):
                in_memory.update(node.inputs[:1] if inputs else node.inputs)
            if node.op == "scatter":
                size = node.inputs[2].size
                if node.inputs[0] in gathered:
                    # Read the old rows in an earlier step, so the new ones can be written in place.
                    in_memory.add(node.inputs[2])
            elif node.op != "gather":
                size = 1
        if size > 1:
            for x in inputs:
                if x.size != size:
                    broadcast.add(x)
        # A user that takes a value twice still computes it once.
        used += inputs if len(inputs) < 2 else set(inputs)
    return in_memory, {x for x, count in Counter(used).items() if count > 1}, broadcast


def choose_inlined(layout: Layout) -> dict[Node, tuple[Node, ...]]:
    """The inlined nodes, each with the leaves of its expression: values in memory, and gathers."""
    in_memory, shared, broadcast = _uses(layout)
    leaves: dict[Node, tuple[Node, ...]] = {}
    totals: dict[Node, tuple[int, int]] = {}  # its work for each element, and its count of nodes
    for node in layout.nodes:
        op, inputs = node.op, node.inputs
        found: tuple[Node, ...] = ()
        if op == "gather":
            found, inputs = (node,), inputs[1:]
        elif op not in ELEMENTWISE:
            continue
        if node in in_memory:
            continue
        work, count = COSTS.get(op, 1), 1
        for x in inputs:
            if x in leaves:
                more, (its_work, its_count) = leaves[x], totals[x]
                work, count = work + its_work, count + its_count
            else:
                more = () if x.op in ("scalar", "extent") else (x,)
            if more:
                found = tuple(dict.fromkeys(found + more)) if found else more
        if count > MAX_EXPRESSION or len(found) > MAX_LEAVES:
            continue
        if node.size > 1:
            if node in broadcast and (found or work > 4 * MAX_REPEATED_COST):
                continue
            if node in shared and (work > MAX_REPEATED_COST or _large(layout, node, found) > 1):
                continue
        # One element is computed before the loops.
        leaves[node], totals[node] = found, (work if node.size > 1 else 0, count)
    return leaves


def _large(layout: Layout, node: Node, leaves: Iterable[Node]) -> int:
    """How many of its leaves cost about as much to read as the node itself would."""
    return sum(2 * min(x.size, layout.access[x].owner.size) > node.size for x in leaves)
