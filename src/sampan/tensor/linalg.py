"""Products of vectors and matrices."""

from __future__ import annotations

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import matmul as products
from sampan.engine.ops import movement
from sampan.tensor.variants import with_out

__all__ = ["matmul"]


@with_out
def matmul(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of matrices or stacks of them; a vector is a row on the left, else a column."""
    if x.ndim > 1 and y.ndim > 1:
        return products.matmul(x, y, tx=bool(transpose_x), ty=bool(transpose_y))
    if x.ndim == 0 or y.ndim == 0:
        raise ValueError(f"matmul: shapes {list(x.shape)} and {list(y.shape)} need an axis each")
    added: tuple[int, ...] = ()
    if x.ndim == 1:
        x, transpose_x, added = movement.unsqueeze(x, axes=(0,)), False, (-2,)
    if y.ndim == 1:
        y, transpose_y, added = movement.unsqueeze(y, axes=(1,)), False, (*added, -1)
    return movement.squeeze(matmul(x, y, transpose_x, transpose_y), axes=added)
