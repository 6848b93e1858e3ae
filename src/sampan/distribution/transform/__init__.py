"""Functions of random variables, with their inverses and the logarithms of their Jacobians."""

from sampan.distribution.transform.base import Transform, Type
from sampan.distribution.transform.basic import (
    AbsTransform,
    AffineTransform,
    ExpTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StickBreakingTransform,
    TanhTransform,
)
from sampan.distribution.transform.composed import (
    ChainTransform,
    IndependentTransform,
    StackTransform,
)

__all__ = [
    "AbsTransform", "AffineTransform", "ChainTransform", "ExpTransform", "IndependentTransform",
    "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform", "StackTransform",
    "StickBreakingTransform", "TanhTransform", "Transform",
]  # fmt: skip
