"""Finding, choosing and ordering elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ops import elementwise, movement, reduction
from sampan.engine.ops.operation import Operation
from sampan.tensor.manipulation import or_flattened
from sampan.tensor.variants import aliased, with_out

__all__ = ["argmax", "argmin", "nonzero", "where"]


def _index_dtype(dtype: Any, caller: str) -> DType:
    found = dtypes.as_dtype(dtype)
    if found is not dtypes.int64 and found is not dtypes.int32:
        raise ValueError(f"{caller}: dtype must be int32 or int64, not {found.label}")
    return found


def _arg_extreme(op: Operation, which: str) -> Callable[..., Tensor]:
    def function(
        x: Tensor,
        axis: int | None = None,
        keepdim: bool = False,
        dtype: Any = "int64",
        name: str | None = None,
    ) -> Tensor:
        source, along = or_flattened(x, axis)
        result = op(source, axis=along, keepdim=bool(keepdim), dtype=_index_dtype(dtype, op.name))
        return movement.reshape(result, shape=(1,) * x.ndim) if keepdim and axis is None else result

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = f"Where the {which} element, or a NaN, first stands along an axis."
    return aliased(function)


argmax = _arg_extreme(reduction.argmax, "largest")
argmin = _arg_extreme(reduction.argmin, "smallest")


@with_out
def where(condition: Tensor, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """`x` where the condition holds and `y` elsewhere; without them, where it holds."""
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise ValueError("where: give both x and y, or neither")
    if isinstance(condition, Tensor) and condition.dtype is not dtypes.bool_:
        raise ValueError(f"where: the condition must be bool, but is {condition.dtype.label}")
    return elementwise.where(condition, x, y)


@with_out
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """The positions of the non-zero elements: one row for each, or one vector for each axis."""
    if x.ndim == 0:
        raise ValueError("nonzero: a 0-d tensor has no positions")
    found = np.nonzero(host_array(x))
    return tuple(map(upload, found)) if as_tuple else upload(np.stack(found, 1))
