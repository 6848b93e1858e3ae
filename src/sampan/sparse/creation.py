"""Sparse tensors from their parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import rules
from sampan.engine.ops.requirements import required
from sampan.framework import in_dynamic_mode
from sampan.sparse._positions import column, coordinates_of
from sampan.sparse.tensor import SparseTensor
from sampan.tensor.arguments import as_ints


def _placed(x: Any, dtype: Any, place: Any) -> Tensor:
    if isinstance(x, Tensor):
        return x.to(device=place, dtype=dtype)
    return T.to_tensor(x, dtype, place)


def _integers(caller: str, what: str, x: Any, ndim: int, place: Any) -> Tensor:
    x = _placed(x, None, place)
    x = x if x.size or x.dtype.is_integer else x.astype("int64")  # an empty list says no dtype
    rules.require_kind(x._type, "i", f"{caller}: {what}")
    if x.ndim != ndim:
        raise ValueError(f"{caller}: {what} must have {ndim} dimensions, not {list(x.shape)}")
    return x


def _stored(values: Any, dtype: Any, place: Any, stop_gradient: bool) -> Tensor:
    """The values of a new tensor. If they are tracked, gradients go on to them."""
    values = _placed(values, dtype, place)
    if not in_dynamic_mode():
        return values.detach() if stop_gradient else values
    if stop_gradient or values.stop_gradient:
        return values.detach().requires_grad_(not stop_gradient)
    values = values.clone()
    values.retain_grads()
    return values


def _checked(caller: str, indices: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    axes, count = indices.shape
    fits = values.ndim and len(shape) == axes + values.ndim - 1
    if not fits or not all(map(rules.agree, values.shape, (count, *shape[axes:]))):
        raise ValueError(
            f"{caller}: {count} coordinates on {axes} axes and values of shape "
            f"{list(values.shape)} do not make a tensor of shape {list(shape)}"
        )
    inside = (indices >= 0) & (indices.astype("int64") < column(shape[:axes]))
    return required(indices, inside, message=f"{caller}: index {{}} is outside {list(shape)}")


def _least_extents(indices: Tensor) -> list[int]:
    return (indices.max(1) + 1).tolist() if indices.size else [0] * indices.shape[0]


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    shape: Sequence[int] | None = None,
    dtype: Any = None,
    place: Any = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A tensor with each of `values` at a column of `indices`; by default, just large enough."""
    indices = _integers("sparse_coo_tensor", "indices", indices, 2, place)
    values = _stored(values, dtype, place, stop_gradient)
    shape = [*_least_extents(indices), *values.shape[1:]] if shape is None else as_ints(shape)
    return SparseTensor(_checked("sparse_coo_tensor", indices, values, shape), values, shape)


def sparse_csr_tensor(
    crows: Any,
    cols: Any,
    values: Any,
    shape: Sequence[int] | None = None,
    dtype: Any = None,
    place: Any = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A matrix whose row `i` has the `values` and `cols` from `crows[i]` up to `crows[i + 1]`.

    For a batch of matrices, each argument joins theirs.
    """
    caller = "sparse_csr_tensor"
    crows, cols = (
        _integers(caller, "crows", crows, 1, place),
        _integers(caller, "cols", cols, 1, place),
    )
    values = _stored(values, dtype, place, stop_gradient)
    if shape is None:
        batch = _batch_of(crows)
        shape = [*batch, len(crows) // math.prod(batch) - 1, *_least_extents(cols.unsqueeze(0))]
    shape = as_ints(shape)
    if len(shape) not in (2, 3) or values.ndim != 1:
        raise ValueError(
            f"{caller}: expected a vector of values, and 2 or 3 extents: {list(shape)}"
        )
    if not rules.agree(crows.shape[0], wanted := math.prod(shape[:-2]) * (shape[-2] + 1)):
        raise ValueError(f"{caller}: {list(shape)} needs {wanted} crows, not {crows.shape[0]}")
    counts = crows.astype("int64").reshape([-1, shape[-2] + 1]).diff().flatten()
    ends = required(counts, counts >= 0, message=f"{caller}: crows give a row {{}} values").cumsum()
    ones = T.ones_like(cols, "int64")
    ends = required(
        ends, counts.sum() == ones.sum(), message=f"{caller}: crows do not count the cols"
    )
    rows = coordinates_of(T.searchsorted(ends, ones.cumsum()), shape[:-1])
    indices = T.concat([rows.astype(cols.dtype), cols.unsqueeze(0)])
    return SparseTensor(_checked(caller, indices, values, shape), values, shape, is_csr=True)


def _batch_of(crows: Tensor) -> list[int]:
    """How many matrices `crows` describes, as far as its falls to zero tell; none for just one."""
    count = int((crows.diff() < 0).sum()) + 1
    return [count] if count > 1 else []
