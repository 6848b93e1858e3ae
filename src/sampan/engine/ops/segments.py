"""The extremes of the rows that share an id."""

from __future__ import annotations

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node
from sampan.engine.ops import rules
from sampan.engine.ops.elementwise import equal, where
from sampan.engine.ops.indexing import Bounds, in_bounds, take
from sampan.engine.ops.operation import Value, operation


@operation(rules.same_type)
def segment_extreme(empty: Node, ids: Node, x: Node, *, kind: str, bounds: Bounds) -> Node:
    """`empty`, with each row that `ids` name set to the "max" or "min" of its rows of `x`."""
    ids = in_bounds(ids, empty.shape[0], bounds)
    ids = build.reshape(ids, (ids.size, *(1,) * (x.ndim - 1)))
    return build.scatter(build.scatter(empty, ids, x, 0, "set"), ids, x, 0, kind)


def _gradient(g: Value, ids: Value, x: Value, out: Value, bounds: Bounds) -> Value:
    """As in Paddle, each of several equal extremes gets the whole gradient."""
    chosen = equal(x, take(out, ids, axis=0, bounds=bounds))
    return where(chosen, take(g, ids, axis=0, bounds=bounds), 0)


segment_extreme.derive(x=_gradient)
