"""The running statistics of batch norm."""

from __future__ import annotations

import math

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import Shape, TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.normalization import normalize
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


def _infer_normalize_by_running(
    x: TensorType, *vectors: TensorType | None, shape: Shape, epsilon: float
) -> TensorType:
    names = ("the running mean", "the running variance", "the weight", "the bias")
    for name, vector in zip(names, vectors, strict=True):
        if vector is not None and vector.size != math.prod(shape):
            raise ValueError(
                f"{name} must have {math.prod(shape)} elements, but has shape {list(vector.shape)}"
            )
    return rules.float_only(x)


@operation(_infer_normalize_by_running, name="batch_norm_infer")
def normalize_by_running(
    x: Node,
    mean: Node,
    variance: Node,
    scale: Node | None,
    bias: Node | None,
    *,
    shape: Shape,
    epsilon: float,
) -> Node:
    """`normalize` by vectors that take on `shape`, with no gradient and no views to record."""
    shaped = (z and build.reshape(z, shape) for z in (mean, variance, scale, bias))
    return normalize.lower(x, *shaped, epsilon=epsilon)
