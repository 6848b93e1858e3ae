"""Arithmetic and products of two tensors, one or both of them sparse."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan import tensor as T
from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.geometric.math import reduce_rows, rows_at
from sampan.geometric.sampling import places_in_runs
from sampan.sparse._positions import counting, merged
from sampan.sparse.tensor import (
    SparseTensor,
    as_coo,
    from_keys,
    in_format_of,
    sparse_only,
    without_dense_axes,
)
from sampan.sparse.unary import transpose
from sampan.tensor.postponing import postponable


def _pair(caller: str, x: Tensor, y: Tensor) -> tuple[SparseTensor, SparseTensor]:
    x = sparse_only(caller, x)
    y = sparse_only(caller, y, x._is_csr)
    if x.shape != y.shape:
        raise ValueError(f"{caller}: the shapes {list(x.shape)} and {list(y.shape)} must be equal")
    return (x, y) if x._extents == y._extents else (without_dense_axes(x), without_dense_axes(y))


def _on_union(
    caller: str, function: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor
) -> Tensor:
    """`function` at each place where either tensor stores a value."""
    x, y = _pair(caller, x, y)
    a, b = x._values, y._values.astype(x.dtype)
    if x._indices is y._indices and x._coalesced:
        return x._with(function(a, b))
    both = T.concat([T.stack([a, T.zeros_like(a)], 1), T.stack([T.zeros_like(b), b], 1)])
    keys, both = merged(T.concat([x._keys(), y._keys()]), both)
    values = function(both[:, 0], both[:, 1])
    return in_format_of(x, from_keys(keys, values, x._extents, x._indices.dtype))


def add(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x + y. A dense `y`, such as a bias, is added to the stored values alone."""
    if isinstance(y, SparseTensor):
        return _on_union("sparse.add", T.add, x, y)
    x = sparse_only("sparse.add", x)
    if (values := x._values + y).shape != x._values.shape:
        raise ValueError(f"sparse.add: a dense {list(y.shape)} does not fit the stored values")
    return x._with(values)


def subtract(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x - y"""
    return _on_union("sparse.subtract", T.subtract, x, y)


def multiply(x: Tensor, y: Any, name: str | None = None) -> Tensor:
    """x * y, for a sparse `y` or a number."""
    if isinstance(y, Tensor):
        return _on_union("sparse.multiply", T.multiply, x, y)
    x = sparse_only("sparse.multiply", x)
    return x._with(x._values * y)


def divide(x: Tensor, y: Any, name: str | None = None) -> Tensor:
    """x / y, for a number or a sparse `y`. With that every place is stored, since 0 / 0 is NaN."""
    x = sparse_only("sparse.divide", x)
    if not isinstance(y, Tensor):
        return x._with(x._values / y)
    x, y = _pair("sparse.divide", x, y)
    values = (x.to_dense() / y.to_dense()).flatten(0, len(x._extents) - 1)
    keys = counting(math.prod(x._extents))
    return in_format_of(x, from_keys(keys, values, x._extents, x._indices.dtype))


def mask_as(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The elements of a dense `x` at the places that `mask` stores."""
    mask = sparse_only("sparse.mask_as", mask)
    return mask._with(mask._sampled(x))


def _product_shape(caller: str, x: Tensor, y: Tensor) -> list[int]:
    if min(x.ndim, y.ndim) < 2 or y.shape[:-1] != [*x.shape[:-2], x.shape[-1]]:
        raise ValueError(f"{caller}: cannot multiply shapes {list(x.shape)} and {list(y.shape)}")
    return [*x.shape[:-1], y.shape[-1]]


def _row_keys(x: SparseTensor) -> Tensor:
    return x._keys(range(x.ndim - 1))


def _column_keys(x: SparseTensor) -> Tensor:
    return x._keys([*range(x.ndim - 2), x.ndim - 1])


@postponable
def _equal_pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """All i and j for which a[i] equals b[j]."""
    wanted, order = host_array(a), np.argsort(host_array(b), kind="stable")
    first, last = (
        np.searchsorted(host_array(b)[order], wanted, side) for side in ("left", "right")
    )
    i, places = places_in_runs(last - first)
    return upload_beside(a, i), upload_beside(a, order[first[i] + places])


def matmul(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The product of matrices, or of batches of one shape. It is sparse if both are."""
    caller = "sparse.matmul"
    shape = _product_shape(caller, x, y)
    if not isinstance(x, SparseTensor):
        flipped = transpose(as_coo(sparse_only(caller, y)), [*range(y.ndim - 2), -1, -2])
        return matmul(flipped, x.mT).mT
    x = without_dense_axes(x)
    if isinstance(y, SparseTensor):
        y = without_dense_axes(y)
        i, j = _equal_pairs(_column_keys(x), _row_keys(y))
        keys = _row_keys(x)[i] * shape[-1] + y._keys([y.ndim - 1])[j]
        products = merged(keys, x._values[i] * y._values[j])
        return in_format_of(x, from_keys(*products, shape, x._indices.dtype))
    terms = x._values.unsqueeze(1) * rows_at(caller, y.flatten(0, -2), _column_keys(x))
    return reduce_rows(caller, terms, _row_keys(x), math.prod(shape[:-1])).reshape(shape)


def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """The product of a sparse matrix and a dense vector."""
    if vec.ndim != 1:
        raise ValueError(f"sparse.mv: vec must be a vector, but has the shape {list(vec.shape)}")
    return matmul(x, vec.unsqueeze(1)).squeeze(1)


def masked_matmul(x: Tensor, y: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The product of dense matrices, computed only at the places that `mask` stores."""
    caller = "sparse.masked_matmul"
    mask = without_dense_axes(sparse_only(caller, mask))
    if (shape := _product_shape(caller, x, y)) != mask.shape:
        raise ValueError(f"{caller}: the product has the shape {shape}, not {list(mask.shape)}")
    rows = rows_at(caller, x.flatten(0, -2), _row_keys(mask))
    return mask._with((rows * rows_at(caller, y.mT.flatten(0, -2), _column_keys(mask))).sum(1))
