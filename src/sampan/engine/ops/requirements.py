"""A condition on values, checked without reading them on the host."""

from __future__ import annotations

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node
from sampan.engine.ops import rules
from sampan.engine.ops.operation import operation


@operation(rules.same_type)
def required(x: Node, holds: Node, *, message: str) -> Node:
    """`x`, or a ValueError unless `holds` is true for each element; `{}` is the culprit."""
    return build.checked(x, build.broadcast(~holds, x.shape), ValueError, message)


required.derive(x=lambda g: g)
