"""Triangular and diagonal matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.eager.inplace import modify
from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import TensorType
from sampan.engine.ir.views import inverse
from sampan.engine.ops import creation, elementwise, movement, rules
from sampan.tensor.arguments import IntLike, Number, as_int
from sampan.tensor.misuse import clarified
from sampan.tensor.options import creates, delivered, new_type
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased


def diagonal_numbers(like: Tensor | TensorType) -> Tensor:
    """For each place in a matrix, how far above the main diagonal it lies."""
    return creation.coordinates(like, axis=-1) - creation.coordinates(like, axis=-2)


def _triangle(caller: str, x: Tensor, keeps: Any, diagonal: int) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"{caller}: expected 2 or more dimensions, but got shape {list(x.shape)}")
    return elementwise.where(keeps(diagonal_numbers(x), as_int(diagonal)), x, False)


@aliased
def tril(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Matrices with zeros above a diagonal."""
    return delivered(_triangle("tril", x, elementwise.less_equal, diagonal), out)


@aliased
def triu(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Matrices with zeros below a diagonal."""
    return delivered(_triangle("triu", x, elementwise.greater_equal, diagonal), out)


@clarified
def tril_(x: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """`tril` in place."""
    return modify(x, tril, diagonal)


@clarified
def triu_(x: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """`triu` in place."""
    return modify(x, triu, diagonal)


def _positions(find: Any, row: IntLike, col: IntLike | None, offset: int, dtype: Any) -> Tensor:
    like = new_type(find.__name__, (row, row if col is None else col), dtype)
    return upload(np.stack(find(like.shape[0], as_int(offset), like.shape[1])), like.dtype)


@creates
@postponable
def tril_indices(row: int, col: int, offset: int = 0, dtype: Any = "int64") -> Tensor:
    """The rows and the columns of what `tril` keeps."""
    return _positions(np.tril_indices, row, col, offset, dtype or dtypes.int64)


@creates
@postponable
def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: Any = "int64") -> Tensor:
    """The rows and the columns of what `triu` keeps."""
    return _positions(np.triu_indices, row, col, offset, dtype or dtypes.int64)


def _on_diagonal(x: Tensor, offset: int, elsewhere: Any) -> Tensor:
    """Matrices with the last axis of `x` along a diagonal."""
    widths = ((0, 0),) * (x.ndim - 1) + ((max(offset, 0), max(-offset, 0)),)
    row = movement.pad(x, 0, widths=widths)  # each value now stands in its own column
    columns = creation.coordinates(row, axis=-1)
    chosen = movement.unsqueeze(columns, axes=(-2,)) - movement.unsqueeze(columns, axes=(-1,))
    return elementwise.where(chosen == offset, movement.unsqueeze(row, axes=(-2,)), elsewhere)


@aliased
def diag(x: Tensor, offset: int = 0, padding_value: Number = 0, name: str | None = None) -> Tensor:
    """The matrix with a vector on a diagonal, or that diagonal of a matrix."""
    if x.ndim > 2:
        raise ValueError(f"diag: expected a vector or a matrix, but got shape {list(x.shape)}")
    if x.ndim < 2:
        padding = creation.full(padding_value, shape=(), dtype=x.dtype)
        return _on_diagonal(movement.reshape(x, shape=(-1,)), offset, padding)
    rows, columns = known(x.shape)
    top, left = max(-offset, 0), max(offset, 0)
    start, count = top * columns + left, max(min(rows - top, columns - left), 0)
    steps = (start, start + count * (columns + 1), columns + 1)
    return elementwise.assign(movement.slice_(movement.reshape(x, shape=(-1,)), index=(steps,)))


def diagflat(x: Tensor, offset: int = 0, name: str | None = None) -> Tensor:
    """The matrix with all elements of `x` on a diagonal."""
    return _on_diagonal(movement.reshape(x, shape=(-1,)), offset, False)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices, along the axes `dim1` and `dim2`, with the last axis of `input` on a diagonal."""
    if isinstance(input, np.ndarray):
        input = upload(input)
    ndim = input.ndim + 1
    pair = rules.axis_index(dim1, ndim), rules.axis_index(dim2, ndim)
    if pair[0] == pair[1]:
        raise ValueError(f"diag_embed: dim1 {dim1} and dim2 {dim2} are the same axis")
    homes = (*(axis for axis in range(ndim) if axis not in pair), *pair)
    return movement.transpose(_on_diagonal(input, offset, False), axes=inverse(homes))
