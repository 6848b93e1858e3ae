"""Finding, choosing and ordering elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sampan.engine.eager import inplace
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ops import elementwise, movement, ordering, reduction, rules
from sampan.engine.ops.operation import Operation
from sampan.tensor.arguments import IntLike, as_int
from sampan.tensor.gathering import select, take_along_axis
from sampan.tensor.manipulation import along, or_flattened, ravel
from sampan.tensor.postponing import postponable
from sampan.tensor.reduction import converted
from sampan.tensor.variants import aliased, also_from_siblings, with_out

__all__ = [
    "argmax", "argmin", "argsort", "argwhere", "bucketize", "cummax", "cummin", "isin", "kthvalue",
    "mode", "msort", "nonzero", "searchsorted", "sort", "topk", "unique", "unique_consecutive",
    "where", "where_",
]  # fmt: skip
__getattr__ = also_from_siblings(__name__)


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
        source, place = or_flattened(x, axis)
        result = op(source, axis=place, keepdim=bool(keepdim), dtype=_index_dtype(dtype, op.name))
        return movement.reshape(result, shape=(1,) * x.ndim) if keepdim and axis is None else result

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = f"Where the {which} element, or a NaN, first stands along an axis."
    return with_out(function)


argmax = _arg_extreme(reduction.argmax, "largest")
argmin = _arg_extreme(reduction.argmin, "smallest")


@with_out
def where(condition: Tensor, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """`x` where the condition holds and `y` elsewhere; without them, where it holds."""
    if x is y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise ValueError("where: only one of the two branches was given")
    if isinstance(condition, Tensor) and condition.dtype is not dtypes.bool_:
        raise ValueError(f"where: the condition must be bool, but is {condition.dtype.label}")
    return elementwise.where(condition, x, y)


@with_out
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """The positions of the non-zero elements: one row for each, or one vector for each axis."""
    if x.ndim == 0:
        raise ValueError("nonzero: a 0-d tensor has no positions")
    found = np.nonzero(host_array(x))
    if as_tuple:
        return tuple(inplace.upload_beside(x, positions) for positions in found)
    return inplace.upload_beside(x, np.stack(found, 1))


def where_(condition: Tensor, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`where`, with `x` changed to the result."""
    if not isinstance(x, Tensor):
        raise ValueError(f"where_: x must be a tensor, but is {x!r}")
    return inplace.modify(x, lambda old, other: where(condition, old, other), y)


@postponable
def argwhere(input: Tensor) -> Tensor:
    """The positions of the non-zero elements, one row for each."""
    return inplace.upload_beside(input, np.argwhere(host_array(input)))


class ValuesAndIndices(NamedTuple):
    """Chosen elements, and where they stand."""

    values: Tensor
    indices: Tensor


def chosen(x: Tensor, positions: Tensor, axis: int, keepdim: bool = True) -> ValuesAndIndices:
    """The elements at some positions along an axis, with those positions."""
    if x.ndim == 0:
        return ValuesAndIndices(elementwise.assign(x), positions)
    pair = take_along_axis(x, positions, axis), positions
    return ValuesAndIndices(
        *(pair if keepdim else (movement.squeeze(z, axes=(axis,)) for z in pair))
    )


@aliased
def argsort(
    x: Tensor,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The positions that sort an axis. The sort is always stable, and NaN is the largest."""
    return ordering.argsort(x, axis=as_int(axis), descending=bool(descending))


def sort(
    x: Tensor,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The elements in order along an axis."""
    return chosen(x, argsort(x, axis, descending), as_int(axis)).values


@with_out
def msort(input: Tensor) -> Tensor:
    """The elements in order along the first axis."""
    return sort(input, 0)


@with_out
def topk(
    x: Tensor,
    k: IntLike,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
) -> ValuesAndIndices:
    """The `k` largest or smallest elements along an axis, always in order."""
    k, axis = as_int(k, "topk: k"), -1 if axis is None else as_int(axis)
    if k == 1 and largest:
        return chosen(x, argmax(x, axis, keepdim=True), axis)
    return chosen(x, ordering.top_positions(x, k=k, axis=axis, largest=bool(largest)), axis)


@aliased
def kthvalue(
    x: Tensor, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> ValuesAndIndices:
    """The element that comes `k`th in ascending order along an axis, counting from 1."""
    axis = -1 if axis is None else axis
    positions = ordering.top_positions(x, k=k, axis=axis, largest=False)
    return chosen(x, along(positions, axis, -1, None) if x.ndim else positions, axis, keepdim)


@aliased
def mode(
    x: Tensor, axis: int = -1, keepdim: bool = False, name: str | None = None
) -> ValuesAndIndices:
    """The most frequent element along an axis."""
    return chosen(x, ordering.mode_position(x, axis=axis), axis, keepdim)


def _running_extreme(label: str, largest: bool) -> Callable[..., ValuesAndIndices]:
    def function(
        x: Tensor, axis: int | None = None, dtype: Any = "int64", name: str | None = None
    ) -> ValuesAndIndices:
        x, axis = or_flattened(x, axis)
        positions = ordering.running_extreme_positions(x, axis=axis, largest=largest)
        return chosen(x, converted(positions, _index_dtype(dtype, label)), axis)

    function.__name__ = function.__qualname__ = label
    function.__doc__ = f"The running {label[3:]}imum along an axis, and where it last stood."
    return aliased(function)


cummax = _running_extreme("cummax", largest=True)
cummin = _running_extreme("cummin", largest=False)


@with_out
def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in a sorted last axis: before its equals, or after them."""
    if side not in (None, "left", "right"):
        raise ValueError(f"searchsorted: side must be left or right, not {side!r}")
    if sorter is not None:
        sorted_sequence = take_along_axis(sorted_sequence, sorter, -1)
    found = ordering.searchsorted(sorted_sequence, values, right=bool(right) or side == "right")
    return converted(found, dtypes.int32 if out_int32 else None)


@with_out
def bucketize(
    x: Tensor,
    sorted_sequence: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
) -> Tensor:
    """The bucket of each element, given a sorted vector of boundaries."""
    if sorted_sequence.ndim != 1:
        raise ValueError(f"bucketize: the boundaries have shape {list(sorted_sequence.shape)}")
    return searchsorted(sorted_sequence, x, out_int32, right)


@aliased
def isin(
    x: Tensor,
    test_x: Tensor,
    assume_unique: bool = False,
    invert: bool = False,
    name: str | None = None,
) -> Tensor:
    """Which elements of `x` occur in `test_x`."""
    found = ordering.isin(x, test_x)
    return ~found if invert else found


def _with_extras(values: Tensor, extras: list[tuple[bool, Any]], dtype: DType) -> Any:
    wanted = [
        inplace.upload_beside(values, np.ravel(array), dtype) for asked, array in extras if asked
    ]
    return (values, *wanted) if wanted else values


@aliased
def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: Any = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:
    """The distinct elements or slices, in order; on request also places, labels and counts."""
    x, axis = or_flattened(x if x.ndim else ravel(x), axis)
    axis = rules.axis_index(axis, x.ndim)
    array = host_array(elementwise.widen(x))
    _, *found = np.unique(array, True, True, True, axis if x.ndim > 1 else None, equal_nan=False)
    extras = list(zip((return_index, return_inverse, return_counts), found, strict=True))
    return _with_extras(select(x, found[0], axis), extras, _index_dtype(dtype, "unique"))


@aliased
def unique_consecutive(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: Any = "int64",
    name: str | None = None,
) -> Any:
    """The first of each run of equal elements or slices; on request also labels and counts."""
    x, axis = or_flattened(x if x.ndim else ravel(x), axis)
    array = np.moveaxis(host_array(x), rules.axis_index(axis, x.ndim), 0)
    begins = np.ones(len(array), bool)
    begins[1:] = (array[1:] != array[:-1]).any(tuple(range(1, x.ndim)))
    starts = np.flatnonzero(begins)
    counts = np.diff(starts, append=len(array))
    extras = [(return_inverse, np.cumsum(begins) - 1), (return_counts, counts)]
    return _with_extras(select(x, starts, axis), extras, _index_dtype(dtype, "unique_consecutive"))
