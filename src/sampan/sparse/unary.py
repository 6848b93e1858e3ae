"""Functions of one sparse tensor."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops import movement, rules
from sampan.geometric.math import rows_at
from sampan.sparse._positions import column, coordinates_of, merged
from sampan.sparse.tensor import (
    SparseTensor,
    from_keys,
    in_format_of,
    sparse_only,
    without_dense_axes,
)
from sampan.tensor.arguments import AxesLike, ShapeLike, as_axes, as_ints


def on_values(label: str, function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    """The sparse form of an elementwise function that keeps zeros."""

    def call(x: Tensor, name: str | None = None) -> Tensor:
        x = sparse_only(f"sparse.{label}", x)
        return x._with(function(x._values))

    call.__name__ = call.__qualname__ = label
    call.__doc__ = f"`{label}` of each stored value."
    return call


abs = on_values("abs", T.abs)
asin = on_values("asin", T.asin)
asinh = on_values("asinh", T.asinh)
atan = on_values("atan", T.atan)
atanh = on_values("atanh", T.atanh)
deg2rad = on_values("deg2rad", T.deg2rad)
expm1 = on_values("expm1", T.expm1)
isnan = on_values("isnan", T.isnan)
log1p = on_values("log1p", T.log1p)
neg = on_values("neg", T.neg)
rad2deg = on_values("rad2deg", T.rad2deg)
sin = on_values("sin", T.sin)
sinh = on_values("sinh", T.sinh)
sqrt = on_values("sqrt", T.sqrt)
square = on_values("square", T.square)
tan = on_values("tan", T.tan)
tanh = on_values("tanh", T.tanh)


def pow(x: Tensor, factor: float, name: str | None = None) -> Tensor:
    """Each stored value to the power `factor`."""
    x = sparse_only("sparse.pow", x)
    return x._with(x._values**factor)


def cast(
    x: Tensor, index_dtype: Any = None, value_dtype: Any = None, name: str | None = None
) -> Tensor:
    """A copy with other dtypes; None keeps one."""
    x = sparse_only("sparse.cast", x)
    indices = x._indices.astype(index_dtype or x._indices.dtype)
    rules.require_kind(indices._type, "ui", "sparse.cast: the indices")
    return x._with(x._values.to(dtype=value_dtype, copy=True), indices)


def transpose(x: Tensor, perm: Sequence[int], name: str | None = None) -> Tensor:
    """`x` with its axes in the order `perm`."""
    x, perm = sparse_only("sparse.transpose", x), as_ints(perm)
    shape = movement.transpose.infer(tensor_type(x._shape, x.dtype), axes=perm).shape
    order, rank = [axis % x.ndim for axis in perm], len(x._extents)
    if max(order[:rank]) >= rank:
        x, rank = without_dense_axes(x), x.ndim
    values = x._values.transpose([0, *(axis - rank + 1 for axis in order[rank:])]).clone()
    return in_format_of(x, SparseTensor(x._indices[order[:rank]], values, shape))


def reshape(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """`x` in another shape, where a -1 takes what is left and a 0 keeps an extent."""
    x = sparse_only("sparse.reshape", x)
    shape = movement.reshape.infer(tensor_type(x._shape, x.dtype), shape=as_ints(shape)).shape
    rank = len(shape) - x.dense_dim()
    if rank < 1 or list(shape[rank:]) != x._values.shape[1:]:
        x, rank = without_dense_axes(x), len(shape)
    indices = coordinates_of(x._keys(), shape[:rank]).astype(x._indices.dtype)
    return in_format_of(x, SparseTensor(indices, x._values.clone(), shape, False, x._coalesced))


def slice(
    x: Tensor, axes: ShapeLike, starts: ShapeLike, ends: ShapeLike, name: str | None = None
) -> Tensor:
    """The block from `starts` up to `ends` along `axes`."""
    x = sparse_only("sparse.slice", x)
    axes, starts, ends = as_ints(axes), as_ints(starts), as_ints(ends)
    if not len(axes) == len(starts) == len(ends):
        raise ValueError(f"sparse.slice: {starts} and {ends} do not pair with the axes {axes}")
    spans, rank = [range(n) for n in x._shape], len(x._extents)
    for axis, start, end in zip(axes, starts, ends, strict=True):
        spans[rules.axis_index(axis, x.ndim)] = range(x._shape[axis])[start:end]
    shape = [len(span) for span in spans]
    indices = x._indices.astype("int64") - column([span.start for span in spans[:rank]])
    kept = ((indices >= 0) & (indices < column(shape[:rank]))).all(0).nonzero().flatten()
    block = (builtins.slice(span.start, span.stop) for span in spans[rank:])
    values = rows_at("sparse.slice", x._values[(..., *block)], kept)
    indices = indices.index_select(kept, 1).astype(x._indices.dtype)
    return SparseTensor(indices, values, shape, x._is_csr, x._coalesced)


def sum(
    x: Tensor,
    axis: AxesLike = None,
    dtype: Any = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The sum along `axis`, as a sparse tensor: so one sparse axis stays, or two if CSR."""
    x = sparse_only("sparse.sum", x)
    summed, rank = rules.axis_indices(as_axes(axis), x.ndim), len(x._extents)
    # Summed over an axis of one element, the values take the dtype that a sum has.
    inner = [-1, *(a - rank + 1 for a in summed if a >= rank)]
    values = x._values.unsqueeze(-1).sum(inner, dtype, keepdim=True).squeeze(-1)
    left = [a for a in range(rank) if a not in summed]
    extents = [n if a in left else 1 for a, n in enumerate(x._extents)]
    result: Any = from_keys(*merged(x._keys(left), values), extents, x._indices.dtype)
    if not keepdim:
        shape = [n for a, n in enumerate(x._shape) if a not in summed]
        if x._is_csr and len(shape) < 2:
            shape = result.shape if x.ndim == 2 else [math.prod(shape), 1]
        result = reshape(result, shape if left or x._is_csr else [1, *shape])
    return in_format_of(x, result)
