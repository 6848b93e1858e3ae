"""Making complex numbers from their parts, which stays exact for infinities and NaNs."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.complex import imag, real
from sampan.engine.ops.operation import operation


def _infer(x: TensorType | Node, y: TensorType | Node) -> TensorType:
    if not (x.dtype.is_float and y.dtype.is_float):
        raise TypeError(f"the parts must be floats, but are {x.dtype.label} and {y.dtype.label}")
    dtype = dtypes.common_dtype(dtypes.complex64, rules.promoted(x, y))
    return tensor_type(rules.broadcast_shape(x.shape, y.shape), dtype)


@operation(_infer, name="complex", holomorphic=False)
def from_parts(x: Node, y: Node) -> Node:
    type_ = _infer(x, y)

    def joined(real_part: Any, imaginary_part: Any) -> Any:
        result = np.empty(type_.shape, type_.dtype.numpy)
        result.real, result.imag = real_part, imaginary_part
        return result

    return build.host("complex", joined, [x, y], [type_])[0]


from_parts.derive(x=lambda g: real(g), y=lambda g: imag(g))
