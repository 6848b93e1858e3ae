"""What makes a graph legal, and how one is printed."""

from __future__ import annotations

from sampan.engine.ir import dtypes
from sampan.engine.ir.graph import ELEMENTWISE, PRIMITIVES, Graph, Node, broadcast_shapes


def _fault(node: Node) -> str:
    if node.op not in PRIMITIVES:
        return "is no primitive"
    if node.op in ELEMENTWISE:
        for x in node.inputs:
            pairs = zip(reversed(x.shape), reversed(node.shape), strict=False)
            if x.ndim > node.ndim or any(own not in (1, full) for own, full in pairs):
                return f"cannot broadcast {list(x.shape)}"
        values = node.inputs[1:] if node.op == "select" else node.inputs
        if len({x.dtype for x in values}) > 1:
            return "mixes dtypes"
    if node.op in ("select", "check") and node.inputs[node.op == "check"].dtype is not dtypes.bool_:
        return "needs a bool condition"
    if node.op in ("view", "update") and 0 not in node.attr.view.shape:
        shape, strides, offset = node.attr.view
        reaches = [(n - 1) * s for n, s in zip(shape, strides, strict=True)]
        low = offset + sum(r for r in reaches if r < 0)
        high = offset + sum(r for r in reaches if r > 0)
        moves = node.inputs[-1].op == "scalar" and len(node.inputs) > 1 + (node.op == "update")
        if not moves and (low < 0 or high >= node.inputs[0].size):
            return "reaches outside its base"
    if node.op == "contract":
        a, b = node.inputs
        if a.dtype is not b.dtype or dtypes.widened(a.dtype) is not node.dtype:
            return "mixes dtypes"
    if node.op in ("update", "scatter"):
        value = node.inputs[2 if node.op == "scatter" else 1]
        if value.dtype is not node.dtype:
            return "mixes dtypes"
    if node.op in ("gather", "scatter"):
        base, index = node.inputs[:2]
        axis = node.attr if node.op == "gather" else node.attr[0]
        walked = node.shape if node.op == "gather" else node.inputs[2].shape
        others = (*base.shape[:axis], 1, *base.shape[axis + 1 :])
        if index.ndim != base.ndim or broadcast_shapes((others, index.shape, walked)) != walked:
            return "has an index that does not fit"
    return ""


def verify(graph: Graph) -> None:
    """Raise an AssertionError that shows the graph if any node of it is ill-formed."""
    seen: set[Node] = set()
    for number, node in enumerate(graph.nodes):
        fault = _fault(node) if seen.issuperset(node.inputs) else "precedes an input"
        if fault:
            raise AssertionError(f"node %{number} {fault}:\n{format_graph(graph)}")
        seen.add(node)


def format_graph(graph: Graph) -> str:
    """One line for each node."""
    names = {node: f"%{number}" for number, node in enumerate(graph.nodes)}
    lines = [
        f"{names[node]}: {node.dtype.label}{list(node.shape)} = {node.op}"
        f"({', '.join(names.get(x, '?') for x in node.inputs)})"
        + ("" if node.attr is None else f" {node.attr}")
        for node in graph.nodes
    ]
    return "\n".join([*lines, "return " + ", ".join(names.get(x, "?") for x in graph.outputs)])
