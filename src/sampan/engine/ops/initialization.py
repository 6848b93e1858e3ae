"""Host work that only initializers need."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.ir import build
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.operation import operation


def _quantiles(probabilities: Any) -> tuple[Any]:
    from scipy.special import ndtri

    return (ndtri(probabilities),)


@operation(rules.float_only)
def normal_quantile(x: Node) -> Node:
    """The inverse of the standard normal distribution function."""
    return build.host("normal_quantile", _quantiles, [x], [tensor_type(x.shape, x.dtype)])[0]


def _orthonormal(matrix: Any) -> tuple[Any]:
    wide = matrix.shape[0] < matrix.shape[1]
    q, r = np.linalg.qr(matrix.T if wide else matrix)
    q = q * np.where(np.diagonal(r) < 0, -1, 1)  # otherwise LAPACK's signs bias the draw
    return (q.T if wide else q,)


@operation(rules.float_only)
def orthonormalize(x: Node) -> Node:
    """A matrix whose rows or columns, whichever are fewer, are made orthonormal."""
    return build.host("orthonormalize", _orthonormal, [x], [tensor_type(x.shape, x.dtype)])[0]
