"""The parts of complex numbers. Like all complex arithmetic, these run in NumPy."""

from __future__ import annotations

import numpy as np

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node, const
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.operation import operation


def _infer_part(x: TensorType | Node) -> TensorType:
    return tensor_type(x.shape, dtypes.real_part(x.dtype))


@operation(rules.same_type, holomorphic=False, widens=False)
def conj(x: Node) -> Node:
    if not x.dtype.is_complex:
        return x
    return build.host("conj", np.conj, [x], [tensor_type(x.shape, x.dtype)])[0]


@operation(_infer_part, holomorphic=False, widens=False)
def real(x: Node) -> Node:
    return x


@operation(_infer_part, holomorphic=False, widens=False)
def imag(x: Node) -> Node:
    if not x.dtype.is_complex:
        return const(0, x.dtype, x.shape)
    return build.host("imag", np.imag, [x], [_infer_part(x)])[0]


conj.derive(x=lambda g: conj(g))
real.derive(x=lambda g: g)
imag.derive(x=lambda g: g * 1j)
