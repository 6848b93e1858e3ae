"""Pieces, diagonals and sliding windows of a tensor, and other readings of its bytes."""

from __future__ import annotations

import numpy as np

from sampan.engine.ir import build, dtypes, views
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Node
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType, tensor_type
from sampan.engine.ir.views import View
from sampan.engine.ops import rules
from sampan.engine.ops.complex import imag, real
from sampan.engine.ops.creation import coordinates, full, zeros_like
from sampan.engine.ops.indexing import Bounds, put
from sampan.engine.ops.movement import _viewing, concat, reshape, reshape_like, transpose
from sampan.engine.ops.operation import Value, operation


@operation(rules.same_type, widens=False)
def stop_gradient(x: Node) -> Node:
    """The same values, as a constant for autograd."""
    return x


def _piece_extents(extent: int, sections: int | Shape) -> Shape:
    if isinstance(sections, int):
        if sections < 1 or (extent != UNKNOWN and extent % sections):
            raise ValueError(f"an axis of size {extent} has no {sections} equal parts")
        return (UNKNOWN if extent == UNKNOWN else extent // sections,) * sections
    if min(sections, default=-2) < -1 or sections.count(-1) > 1:
        raise ValueError(f"the sections {list(sections)} must be sizes, with at most one -1")
    if extent == UNKNOWN:
        return sections
    rest = extent - sum(n for n in sections if n != -1)
    if rest < 0 or (rest and -1 not in sections):
        raise ValueError(f"the sections {list(sections)} do not add up to {extent}")
    return tuple(rest if n == -1 else n for n in sections)


def _infer_split(x: TensorType, *, sections: int | Shape, axis: int) -> tuple[TensorType, ...]:
    if x.ndim == 0:
        raise ValueError("a 0-d tensor cannot be split")
    axis = rules.axis_index(axis, x.ndim)
    extents = _piece_extents(x.shape[axis], sections)
    return tuple(x.with_shape(rules.with_extent(x.shape, axis, n)) for n in extents)


@operation(_infer_split, widens=False)
def split(x: Node, *, sections: int | Shape, axis: int) -> tuple[Node, ...]:
    """Copies of a number of equal pieces, or of pieces of given sizes."""
    axis = rules.axis_index(axis, x.ndim)
    extents, whole = _piece_extents(x.shape[axis], sections), views.whole(x.shape)
    return tuple(
        build.view(x, views.narrowed(whole, axis, sum(extents[:i]), n))
        for i, n in enumerate(extents)
    )


def _rejoin(g: tuple[Value, ...], x_like: Value, sections: int | Shape, axis: int) -> Value:
    if any(piece is None for piece in g):
        zeros = split(zeros_like(x_like), sections=sections, axis=axis)
        g = tuple(zero if piece is None else piece for piece, zero in zip(g, zeros, strict=True))
    return concat(*g, axis=axis)


split.derive(x=_rejoin)


def _infer_diagonal(x: TensorType | Node, *, offset: int, axes: Shape) -> TensorType:
    if x.ndim < 2:
        raise ValueError(f"a tensor of shape {list(x.shape)} has no diagonal")
    chosen = rules.axis_indices(axes, x.ndim)
    rows, columns = (x.shape[axis] for axis in axes)
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    others = [n for axis, n in enumerate(x.shape) if axis not in chosen]
    return tensor_type((*others, UNKNOWN if UNKNOWN in (rows, columns) else length), x.dtype)


def _diagonal(view: View, shape: Shape, *, offset: int, axes: Shape) -> View:
    chosen = rules.axis_indices(axes, len(view.shape))
    down, across = (view.strides[axis] for axis in axes)
    others = [s for axis, s in enumerate(view.strides) if axis not in chosen]
    start = view.offset + (offset * across if offset > 0 else -offset * down)
    return View(shape, (*others, down + across), 0 if 0 in shape else start)


def _infer_set_diagonal(
    x: TensorType, value: TensorType, *, offset: int, axes: Shape
) -> TensorType:
    shape = _infer_diagonal(x, offset=offset, axes=axes).shape
    rules.require_broadcast(value.shape, shape, "a value")
    return rules.same_type(x)


@operation(_infer_set_diagonal, name="diagonal_scatter", widens=False)
def set_diagonal(x: Node, value: Node, *, offset: int, axes: Shape) -> Node:
    """`x` with a diagonal replaced."""
    shape = _infer_diagonal(x, offset=offset, axes=axes).shape
    region = _diagonal(views.whole(x.shape), shape, offset=offset, axes=axes)
    return build.update(x, region, value.cast(x.dtype))


diagonal = _viewing("diagonal", _infer_diagonal, _diagonal)
diagonal.derive(
    x=lambda g, x_like, offset, axes: set_diagonal(zeros_like(x_like), g, offset=offset, axes=axes)
)
set_diagonal.derive(
    x=lambda g, offset, axes: set_diagonal(g, 0, offset=offset, axes=axes),
    value=lambda g, offset, axes: diagonal(g, offset=offset, axes=axes),
)


def _infer_windows(x: TensorType, *, axis: int, size: int, step: int) -> TensorType:
    axis = rules.axis_index(axis, x.ndim)
    extent = x.shape[axis] if x.ndim else 0
    if step < 1 or size < 1 or (extent != UNKNOWN and size > extent):
        raise ValueError(f"windows of size {size} and step {step} do not fit an axis of {extent}")
    count = UNKNOWN if extent == UNKNOWN else (extent - size) // step + 1
    return x.with_shape((*rules.with_extent(x.shape, axis, count), size))


def _windows(view: View, shape: Shape, *, axis: int, size: int, step: int) -> View:
    stride = view.strides[axis]
    strides = rules.with_extent(view.strides, axis % len(view.shape), stride * step)
    return View(shape, (*strides, stride), view.offset)


def _overlap_add(g: Value, x_like: Value, axis: int, step: int) -> Value:
    last = x_like.ndim
    axis %= last
    g = transpose(g, axes=(*range(axis + 1), last, *range(axis + 1, last)))
    starts = reshape(coordinates(g, axis=axis), shape=(-1, 1)) * step
    index = starts + reshape(coordinates(g, axis=axis + 1), shape=(-1,))
    return put(zeros_like(x_like), index, g, axis=axis, combine="add", bounds=Bounds("unfold"))


sliding_windows = _viewing("tensor_unfold", _infer_windows, _windows)
sliding_windows.derive(x=_overlap_add)


def _infer_strided(x: TensorType, *, region: View) -> TensorType:
    shape, strides, offset = region.shape, region.strides, region.offset
    fits = len(shape) == len(strides) and min((*shape, offset)) >= 0
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=False)]
    low, high = (offset + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
    if not fits or (0 not in shape and (low < 0 or high >= x.size)):
        raise ValueError(
            f"shape {list(shape)} with strides {list(strides)} from element {offset} does not lie "
            f"within {x.size} elements"
        )
    return x.with_shape(shape)


def _add_back(g: Value, x_like: Value, region: View) -> Value:
    index = full(region.offset, shape=(), dtype=dtypes.int64)
    for axis, stride in enumerate(region.strides):
        index = index + coordinates(g, axis=axis) * stride
    flat = reshape(zeros_like(x_like), shape=(-1,))
    return reshape_like(
        put(flat, index, g, axis=0, combine="add", bounds=Bounds("as_strided")), x_like
    )


as_strided = _viewing("as_strided", _infer_strided, lambda view, shape, *, region: region)
as_strided.derive(x=_add_back)


def _infer_reinterpret(x: TensorType | Node, *, dtype: DType) -> TensorType:
    if dtype.itemsize == x.dtype.itemsize:
        return tensor_type(x.shape, dtype)
    last = x.shape[-1] if x.ndim else None
    if last is None or (last != UNKNOWN and last * x.dtype.itemsize % dtype.itemsize):
        raise ValueError(f"{x.dtype.label}{list(x.shape)} does not divide into {dtype.label}")
    count = UNKNOWN if last == UNKNOWN else last * x.dtype.itemsize // dtype.itemsize
    return tensor_type((*x.shape[:-1], count), dtype)


@operation(_infer_reinterpret, name="view_dtype", widens=False)
def reinterpret(x: Node, *, dtype: DType) -> Node:
    """The same bytes as another dtype; the last axis makes up for a change of width."""
    if dtype.itemsize == x.dtype.itemsize and not {dtype.kind, x.dtype.kind} & {"b", "c"}:
        return build.bitcast(x, dtype)
    result = _infer_reinterpret(x, dtype=dtype)
    return build.host("view", lambda a: np.ravel(a).view(dtype.numpy), [x], [result])[0]


def _infer_from_parts(x: TensorType | Node, y: TensorType | Node) -> TensorType:
    return tensor_type(x.shape, dtypes.common_dtype(x.dtype, dtypes.complex64))


@operation(_infer_from_parts, name="as_complex", holomorphic=False)
def from_parts(x: Node, y: Node) -> Node:
    """x + iy for operands of one type, without the NaN that multiplying infinity by i gives."""
    result = _infer_from_parts(x, y)
    pair = np.dtype(result.dtype.numpy)
    return build.host("as_complex", lambda *z: np.stack(z, -1).view(pair), [x, y], [result])[0]


from_parts.derive(x=lambda g: real(g), y=lambda g: imag(g))
