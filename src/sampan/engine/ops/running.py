"""The running statistics of batch norm."""

from __future__ import annotations

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node
from sampan.engine.ops import rules
from sampan.engine.ops.operation import operation


@operation(lambda mean, variance, *_: (rules.same_type(mean), rules.same_type(variance)))
def running_moments(
    old_mean: Node, old_variance: Node, mean: Node, variance: Node, momentum: Node
) -> tuple[Node, Node]:
    """The old values weighted by `momentum`, plus the new ones weighted by the rest."""

    def blend(old: Node, new: Node) -> Node:
        new = build.reshape(new, old.shape).cast(old.dtype)
        return old * momentum.cast(old.dtype) + new * (1 - momentum).cast(old.dtype)

    return blend(old_mean, mean), blend(old_variance, variance)
