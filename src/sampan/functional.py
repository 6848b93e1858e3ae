"""Functions on tensors, under the names of `paddle.functional`."""

from sampan.compat import split
from sampan.tensor import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_shapes,
    einsum,
    meshgrid,
    norm,
    unique_consecutive,
)

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "einsum", "meshgrid", "norm",
    "split", "unique_consecutive",
]  # fmt: skip
