"""Which values are computed inside the expressions that use them, and which stand alone."""

from __future__ import annotations

from collections.abc import Iterable

from sampan.engine.compiler.layout import Layout
from sampan.engine.ir.graph import ELEMENTWISE, FLOAT_FUNCTIONS, Node

MAX_REPEATED_COST = 8  # work that is done again for each user rather than stored
MAX_EXPRESSION = 96  # nodes
MAX_LEAVES = 16

_COSTS = {
    **dict.fromkeys((*FLOAT_FUNCTIONS, "pow", "atan2", "rem"), 16),
    **dict.fromkeys(("div", "sqrt", "gather"), 4),
    **dict.fromkeys(("const", "copy"), 0),
}


def cost(op: str) -> int:
    """Roughly, the instructions that a primitive takes."""
    return _COSTS.get(op, 1)


def streamed(node: Node) -> tuple[Node, ...]:
    """The inputs whose values a node takes element by element, rather than by address."""
    if node.op in ("view", "contract", "host", "result"):
        return ()
    if node.op in ("gather", "update"):
        return node.inputs[1:2]
    return node.inputs[1:] if node.op == "scatter" else node.inputs


def choose_inlined(layout: Layout) -> dict[Node, tuple[Node, ...]]:
    """The inlined nodes, each with the leaves of its expression: values in memory, and gathers."""
    used: set[Node] = set()
    shared: set[Node] = set()
    broadcast: set[Node] = set()
    in_memory = {layout.access[node].owner for node in layout.outputs}
    gathered = {layout.access[x.inputs[0]].owner for x in layout.nodes if x.op == "gather"}
    for node in layout.nodes:
        if node.op == "scatter" and node.inputs[0] in gathered:
            # Read the old rows in an earlier step, so that the new ones can be written in place.
            in_memory.add(node.inputs[2])
        inputs = node.inputs if node.op in ELEMENTWISE else streamed(node)
        shared.update(used.intersection(inputs))
        used.update(inputs)
        walked = node.inputs[2] if node.op == "scatter" else node
        if node.op in ELEMENTWISE or node.op in ("gather", "scatter"):
            broadcast.update(
                [x for x in inputs if x.shape != walked.shape and x.size != walked.size]
            )
        if len(inputs) < len(node.inputs):
            in_memory.update(node.inputs[:1] if inputs else node.inputs)

    leaves: dict[Node, tuple[Node, ...]] = {}
    costs: dict[Node, int] = {}
    sizes: dict[Node, int] = {}
    for node in layout.nodes:
        if node in in_memory or (node.op not in ELEMENTWISE and node.op != "gather"):
            continue
        found, work, count = {node: None} if node.op == "gather" else {}, cost(node.op), 1
        for x in streamed(node):
            if x in leaves:
                found.update(dict.fromkeys(leaves[x]))
                work += costs[x] if x.size > 1 else 0  # one element is computed before the loops
                count += sizes[x]
            elif x.op not in ("scalar", "extent"):
                found[x] = None
        if count > MAX_EXPRESSION or len(found) > MAX_LEAVES:
            continue
        if node.size > 1:
            if node in broadcast and (found or work > 4 * MAX_REPEATED_COST):
                continue
            if node in shared and (work > MAX_REPEATED_COST or _large(layout, node, found) > 1):
                continue
        leaves[node], costs[node], sizes[node] = tuple(found), work, count
    return leaves


def _large(layout: Layout, node: Node, leaves: Iterable[Node]) -> int:
    """How many of its leaves cost about as much to read as the node itself would."""
    return sum(2 * min(x.size, layout.access[x].owner.size) > node.size for x in leaves)
