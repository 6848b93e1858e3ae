"""Between coordinates, one row for each axis, and keys: positions in row-major order."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes, views
from sampan.engine.ops.creation import arange
from sampan.geometric.math import reduce_rows
from sampan.tensor.creation import copy_of
from sampan.tensor.postponing import known, postponable


def column(numbers: Sequence[int]) -> Tensor:
    """One integer for each row of coordinates."""
    return copy_of(list(numbers), "int64").unsqueeze(1)


def counting(count: int) -> Tensor:
    """0 up to `count`, which like a `column` can join the work of any device."""
    return arange(0, 1, count=count, dtype=dtypes.int64)


def _strides(extents: Sequence[int]) -> Tensor:
    if math.prod(known(extents)) >= 1 << 63:
        raise ValueError(
            f"a sparse tensor of shape {list(extents)} has too many positions to count"
        )
    return column([max(stride, 1) for stride in views.dense_strides(tuple(extents))])


def keys_of(coordinates: Tensor, extents: Sequence[int]) -> Tensor:
    """The key of each column of coordinates."""
    return (coordinates.astype("int64") * _strides(extents)).sum(0)


def coordinates_of(keys: Tensor, extents: Sequence[int]) -> Tensor:
    """The inverse of `keys_of`."""
    return keys // _strides(extents) % column(extents)


@postponable
def merged(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct keys in order, and the sum of each one's values."""
    distinct, which = T.unique(keys, return_inverse=True)
    return distinct, reduce_rows("coalesce", values, which, known(distinct.shape)[0])
