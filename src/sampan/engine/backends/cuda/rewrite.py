"""The changes that a graph needs for a GPU, before it is laid out."""

from __future__ import annotations

from sampan.engine.ir import build, dtypes, views
from sampan.engine.ir.graph import Graph, Node, const


def _reordered(graph: Graph) -> Graph:
    """A graph whose nodes have been given new inputs: with those, and without what is now dead."""
    placed: dict[Node, None] = {}

    def place(node: Node) -> None:
        for x in node.inputs:
            if x not in placed:
                place(x)
        placed[node] = None

    for node in graph.nodes:
        place(node)
    live = {*graph.outputs, *(node for node in placed if node.op == "check")}
    for node in reversed(placed):
        if node in live:
            live.update(node.inputs)
    return Graph([node for node in placed if node in live], graph.outputs)


def widen_bfloat16_products(graph: Graph) -> Graph:
    """For GPUs before Ampere, on which cuBLAS has no bfloat16."""
    for node in graph.nodes:
        if node.op == "contract" and node.inputs[0].dtype is dtypes.bfloat16:
            node.inputs = tuple(map(_widened, node.inputs))
    return _reordered(graph)


def _widened(x: Node) -> Node:
    if x.op == "view":  # windows repeat elements, so convert what they look at
        return Node("view", (_widened(x.inputs[0]), *x.inputs[1:]), x.shape, dtypes.float32, x.attr)
    return x.cast(dtypes.float32)


def _only_last(base: Node, index: Node, value: Node, axis: int) -> Node:
    """An index with -1 wherever a later position would set the same element."""
    index = build.reshape(index, (1,) * (base.ndim - index.ndim) + index.shape)
    meeting = [d == axis or index.shape[d] > 1 or base.shape[d] == 1 for d in range(base.ndim)]
    shape, targets = (
        tuple([n if meets else 1 for n, meets in zip(x.shape, meeting, strict=True)])
        for x in (value, base)
    )
    turn = build.iota(shape, views.dense_strides(shape))
    if turn.size == 1:
        return index
    turn = turn.cast(dtypes.int32 if turn.size < 1 << 31 else dtypes.int64)
    # Only the elements that are named are touched, so a large table costs no time.
    cleared = build.scatter(
        build.empty(targets, turn.dtype), index, const(-1, turn.dtype, shape), axis, "set"
    )
    last = build.scatter(cleared, index, turn, axis, "max")
    return build.select(build.gather(last, index, axis).eq(turn), index, -1)


def order_scatters(graph: Graph) -> Graph:
    """Let the last of repeated indices win, although all threads run at once."""
    scatters = [node for node in graph.nodes if node.op == "scatter" and node.attr[1] == "set"]
    for node in scatters:
        base, index, value = node.inputs
        if value.op != "const":
            node.inputs = base, _only_last(base, index, value, node.attr[0]), value
    return _reordered(graph) if scatters else graph
