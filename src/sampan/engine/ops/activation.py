"""Activations that have a cheaper or more stable derivative than their composition."""

from __future__ import annotations

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node
from sampan.engine.ops import rules
from sampan.engine.ops.elementwise import where
from sampan.engine.ops.operation import operation


@operation(rules.same_type)
def relu(x: Node) -> Node:
    return build.select(x < 0, 0, x)  # passes NaN through


relu.derive(x=lambda g, out: where(out > 0, g, 0))


@operation(rules.floating)
def sigmoid(x: Node) -> Node:
    return 1 / (1 + build.exp(-x.cast(rules.floating(x).dtype)))


sigmoid.derive(x=lambda g, out: g * out * (1 - out))
