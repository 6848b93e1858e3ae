"""Changes of shape, axis order and dtype. Most are views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.tape import base_of
from sampan.engine.eager.tensor import Tensor, on_storage
from sampan.engine.ir import dtypes
from sampan.engine.ir.views import View
from sampan.engine.ops import complex as parts
from sampan.engine.ops import elementwise, movement, rearrangement, rules
from sampan.tensor.arguments import AxesLike, IntLike, ShapeLike, as_axes, as_int, as_ints
from sampan.tensor.misuse import clarified
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import (
    aliased,
    also_from_siblings,
    overloaded,
    packing,
    rebinding,
    with_out,
)

__all__ = [
    "as_complex", "as_real", "as_strided", "atleast_1d", "atleast_2d", "atleast_3d",
    "broadcast_tensors", "broadcast_to", "cast", "cast_", "crop", "diagonal", "diagonal_scatter",
    "expand", "expand_as", "flatten", "flatten_", "flip", "moveaxis", "narrow", "permute", "ravel",
    "repeat", "reshape", "reshape_", "reverse", "roll", "rot90", "select_scatter", "slice",
    "slice_scatter", "squeeze", "squeeze_", "strided_slice", "swapaxes", "swapdims", "tile",
    "tolist", "transpose", "transpose_", "unflatten", "unfold", "unsqueeze", "unsqueeze_", "view",
    "view_as", "view_as_complex", "view_as_real",
]  # fmt: skip
__getattr__ = also_from_siblings(__name__)

_WHOLE = (None, None, None)


def index_along(ndim: int, axis: int, entry: Any) -> movement.Index:
    """The index that applies `entry` to one axis and keeps the others whole."""
    return (*(_WHOLE,) * rules.axis_index(axis, ndim), entry)


def along(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    """A view of x[start:stop] along an axis."""
    return movement.slice_(x, index=index_along(x.ndim, axis, (start, stop, None)))


def known_extent(x: Tensor, axis: int) -> int:
    """The extent of an axis, to compute with."""
    return known([x._type.shape[rules.axis_index(axis, x.ndim)]])[0]


def or_flattened(x: Tensor, axis: IntLike | None) -> tuple[Tensor, int]:
    """A tensor and its axis, where None stands for the one axis of the flattened tensor."""
    return (ravel(x), 0) if axis is None else (x, as_int(axis, "an axis"))


def cast(x: Tensor, dtype: Any) -> Tensor:
    """A copy of `x` in another dtype."""
    return elementwise.cast(x, dtype=dtypes.as_dtype(dtype))


@packing
@aliased
def reshape(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """The same elements in another shape, where -1 takes what is left and 0 keeps an extent."""
    return movement.reshape(x, shape=as_ints(shape))


@packing
@aliased
def view(x: Tensor, shape_or_dtype: Any, name: str | None = None) -> Tensor:
    """`x` in another shape, or its bits read as another dtype."""
    if isinstance(shape_or_dtype, list | tuple | int | Tensor):
        return movement.reshape(x, shape=as_ints(shape_or_dtype))
    dtype = dtypes.as_dtype(shape_or_dtype)
    return x if dtype is x.dtype else rearrangement.reinterpret(x, dtype=dtype)


@postponable
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """`x` in the shape of `other`."""
    return movement.reshape(x, shape=known(other._type.shape))


@aliased
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """`x` with a run of axes merged into one."""
    return movement.flatten(x, first=as_int(start_axis), last=as_int(stop_axis))


def ravel(input: Tensor) -> Tensor:
    """All elements along one axis."""
    return movement.flatten(input, first=0, last=-1)


@aliased
def unflatten(x: Tensor, axis: int, shape: ShapeLike, name: str | None = None) -> Tensor:
    """`x` with one axis divided into several."""
    axis, extents = rules.axis_index(axis, x.ndim), known(x._type.shape)
    if isinstance(shape, Tensor):  # entry by entry, so that a program knows the other extents
        shape = [shape[i] for i in range(known_extent(shape, 0))]
    entries = shape if isinstance(shape, list | tuple) else as_ints(shape)
    return reshape(x, [*extents[:axis], *entries, *extents[axis + 1 :]])


@aliased
def squeeze(x: Tensor, axis: AxesLike = None, name: str | None = None) -> Tensor:
    """`x` without those of the given axes, or of all, that have one element."""
    return movement.squeeze(x, axes=as_axes(axis))


@aliased
def unsqueeze(x: Tensor, axis: ShapeLike, name: str | None = None) -> Tensor:
    """`x` with axes of one element inserted, one after the other."""
    return movement.unsqueeze(x, axes=as_ints(axis))


def _at_least(inputs: Sequence[Any], new_axes: Sequence[tuple[int, ...]]) -> Any:
    from sampan.tensor.creation import to_tensor

    tensors = [x if isinstance(x, Tensor) else to_tensor(x) for x in inputs]
    results = [unsqueeze(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in tensors]
    return results[0] if len(results) == 1 else results


def atleast_1d(*inputs: Any, name: str | None = None) -> Any:
    """Each input with at least one axis."""
    return _at_least(inputs, [(0,)])


def atleast_2d(*inputs: Any, name: str | None = None) -> Any:
    """Each input with at least two axes; a vector becomes a row."""
    return _at_least(inputs, [(0, 0), (0,)])


def atleast_3d(*inputs: Any, name: str | None = None) -> Any:
    """Each input with at least three axes; a vector becomes the middle one."""
    return _at_least(inputs, [(0, 0, 0), (0, 2), (2,)])


def swapped(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two axes exchanged."""
    order = list(range(input.ndim))
    first, second = rules.axis_index(dim0, input.ndim), rules.axis_index(dim1, input.ndim)
    if order:
        order[first], order[second] = second, first
    return movement.transpose(input, axes=tuple(order))


@overloaded(swapped, "dim1")
def transpose(x: Tensor, perm: Sequence[int], name: str | None = None) -> Tensor:
    """A view with the axes in the order `perm`; `transpose(x, a, b)` exchanges two."""
    return movement.transpose(x, axes=as_ints(perm))


@packing
def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """A view with the axes in the order `dims`."""
    return movement.transpose(input, axes=as_ints(dims))


@aliased
def moveaxis(
    x: Tensor, source: ShapeLike, destination: ShapeLike, name: str | None = None
) -> Tensor:
    """A view with some axes moved to new places, and the others in their old order."""
    old, new = ([rules.axis_index(a, x.ndim) for a in as_ints(z)] for z in (source, destination))
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise ValueError(f"moveaxis: {old} and {new} must pair distinct axes")
    order = [axis for axis in range(x.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return movement.transpose(x, axes=tuple(order))


@packing
@aliased
def expand(x: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """`x` broadcast to a shape, in which -1 keeps an extent."""
    return movement.expand(x, shape=as_ints(shape))


@with_out
def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x` broadcast to the shape of `y`."""
    return movement.expand_like(x, y)


@postponable
def broadcast_tensors(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """The tensors, all broadcast to one shape."""
    if not input:
        raise ValueError("broadcast_tensors: expected at least one tensor")
    shape = rules.broadcast_shape(*(known(x._type.shape) for x in input))
    return [movement.expand(x, shape=shape) for x in input]


def repeated(x: Tensor, axis: int, times: int, interleave: bool) -> Tensor:
    """`x` repeated along an axis, as a whole or element by element."""
    new = axis + interleave
    shape = rules.with_extent((-1,) * (x.ndim + 1), new, times)
    copies = movement.expand(movement.unsqueeze(x, axes=(new,)), shape=shape)
    return movement.flatten(copies, first=axis, last=axis + 1)


@aliased
def tile(x: Tensor, repeat_times: ShapeLike, name: str | None = None) -> Tensor:
    """`x` repeated whole along its last axes, and along new leading ones."""
    counts = as_ints(repeat_times)
    if min(counts, default=0) < 0:
        raise ValueError(f"tile: repeat_times cannot be negative, but got {list(counts)}")
    result = x if len(counts) <= x.ndim else unsqueeze(x, (0,) * (len(counts) - x.ndim))
    for axis, times in enumerate(counts, result.ndim - len(counts)):
        if times != 1:
            result = repeated(result, axis, times, interleave=False)
    return elementwise.assign(result) if set(counts) <= {1} else result


@packing
def repeat(input: Tensor, repeats: ShapeLike) -> Tensor:
    """The same as `tile`."""
    return tile(input, repeats)


def _ranges(ndim: int, axes: Any, starts: Any, ends: Any, strides: Any = None) -> movement.Index:
    lists = [as_ints(axes), as_ints(starts), as_ints(ends)]
    lists.append((1,) * len(lists[0]) if strides is None else as_ints(strides))
    if len(set(map(len, lists))) > 1:
        raise ValueError(f"slice: axes, starts, ends and strides differ in length: {lists}")
    index: list[Any] = [_WHOLE] * ndim
    for axis, *entry in zip(*lists, strict=True):
        index[rules.axis_index(axis, ndim)] = tuple(entry)
    return tuple(index)


@postponable
def slice(input: Tensor, axes: Sequence[int], starts: ShapeLike, ends: ShapeLike) -> Tensor:
    """A view of a range along each of some axes."""
    return movement.slice_(input, index=_ranges(input.ndim, axes, starts, ends))


@postponable
def strided_slice(
    x: Tensor,
    axes: Sequence[int],
    starts: ShapeLike,
    ends: ShapeLike,
    strides: ShapeLike,
    name: str | None = None,
) -> Tensor:
    """A view of a range with a step along each of some axes."""
    return movement.slice_(x, index=_ranges(x.ndim, axes, starts, ends, strides))


@postponable
def slice_scatter(
    x: Tensor,
    value: Tensor,
    axes: Sequence[int],
    starts: ShapeLike,
    ends: ShapeLike,
    strides: ShapeLike,
    name: str | None = None,
) -> Tensor:
    """A copy of `x` with a strided slice replaced."""
    return movement.set_slice(x, value, index=_ranges(x.ndim, axes, starts, ends, strides))


@postponable
def select_scatter(
    x: Tensor, values: Tensor, axis: int, index: int, name: str | None = None
) -> Tensor:
    """A copy of `x` with one position along an axis replaced."""
    return movement.set_slice(x, values, index=index_along(x.ndim, axis, as_int(index)))


@postponable
def narrow(input: Tensor, dim: int, start: IntLike, length: int) -> Tensor:
    """A view of `length` positions along an axis."""
    extent, first = known_extent(input, dim), as_int(start)
    if not -extent <= first <= extent:
        raise IndexError(f"narrow: start {first} is out of range for an axis of size {extent}")
    first += extent if first < 0 else 0
    if not 0 <= length <= extent - first:
        raise ValueError(f"narrow: {length} elements from {first} exceed an axis of size {extent}")
    return along(input, dim, first, first + length)


@postponable
def crop(
    x: Tensor,
    shape: ShapeLike | None = None,
    offsets: ShapeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A copy of the block of a given shape that starts at `offsets`; -1 runs to the end."""
    sizes = (-1,) * x.ndim if shape is None else as_ints(shape)
    starts = (0,) * x.ndim if offsets is None else as_ints(offsets)
    if not len(sizes) == len(starts) == x.ndim:
        raise ValueError(f"crop: {list(sizes)} at {list(starts)} does not fit {x.ndim} dimensions")
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        x = along(x, axis, start, None) if size == -1 else narrow(x, axis, start, size)
    return elementwise.assign(x)


@aliased
def flip(x: Tensor, axis: ShapeLike, name: str | None = None) -> Tensor:
    """A copy with some axes reversed."""
    axes = rules.axis_indices(as_ints(axis), x.ndim)
    index = tuple((None, None, -1) if a in axes else _WHOLE for a in range(x.ndim))
    return elementwise.assign(movement.slice_(x, index=index))


def rot90(x: Tensor, k: int = 1, axes: Sequence[int] = [0, 1], name: str | None = None) -> Tensor:
    """`x` turned by `k` right angles, from the first of two axes towards the second."""
    if len(axes) != 2 or len(rules.axis_indices(axes, x.ndim)) != 2:
        raise ValueError(f"rot90: expected two axes of {x.ndim} dimensions, but got {list(axes)}")
    flipped = flip(x, [[], axes[1:], axes, axes[:1]][k % 4])
    return swapped(flipped, *axes) if k % 2 else flipped


@with_out
def roll(x: Tensor, shifts: ShapeLike, axis: AxesLike = None, name: str | None = None) -> Tensor:
    """`x` shifted in a circle along some axes, or as if it were flat."""
    amounts, axes = as_ints(shifts), as_axes(axis)
    if axes is None:
        return movement.reshape_like(roll(ravel(x), amounts, 0), x)
    if len(amounts) != len(axes):
        raise ValueError(f"roll: the shifts {list(amounts)} do not pair with the axes {list(axes)}")
    for amount, a in zip(amounts, axes, strict=True):
        extent = known_extent(x, a)
        cut = -(amount % extent) if extent > 0 else -amount
        x = movement.concat(along(x, a, cut, None), along(x, a, 0, cut), axis=a)
    return x


@with_out
def diagonal(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """A view of a diagonal of two axes, which becomes the last axis."""
    return rearrangement.diagonal(x, offset=offset, axes=(axis1, axis2))


def diagonal_scatter(
    x: Tensor, y: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """A copy of `x` with a diagonal replaced by `y`."""
    return rearrangement.set_diagonal(x, y, offset=offset, axes=(axis1, axis2))


@aliased
def unfold(x: Tensor, axis: int, size: int, step: int, name: str | None = None) -> Tensor:
    """A view of sliding windows along an axis; a new last axis runs through each."""
    return rearrangement.sliding_windows(x, axis=axis, size=size, step=step)


@clarified
def as_strided(
    x: Tensor, shape: ShapeLike, stride: ShapeLike, offset: int = 0, name: str | None = None
) -> Tensor:
    """A view of all the memory under `x`, with strides in elements and an offset in bytes."""
    start, rest = divmod(offset, x.dtype.itemsize)
    if rest:
        raise ValueError(f"as_strided: {offset} bytes are no whole number of {x.dtype.label}")
    if x._view is not None:
        base = base_of(x)
        if base is None and not x.stop_gradient:
            raise NotImplementedError("as_strided: this view has no base to take its gradient")
        x = on_storage(x._storage, x._storage.type) if base is None else base
    return rearrangement.as_strided(x, region=View(as_ints(shape), as_ints(stride), start))


@postponable
def as_complex(x: Tensor, name: str | None = None) -> Tensor:
    """Complex numbers from pairs along the last axis."""
    if known(x._type.shape[-1:]) != (2,) or not x.dtype.is_float:
        raise ValueError(f"as_complex: expected pairs of floats, but got {x._type}")
    real, imag = (movement.slice_(x, index=index_along(x.ndim, -1, i)) for i in (0, 1))
    return rearrangement.from_parts(real, imag)


@clarified
def as_real(x: Tensor, name: str | None = None) -> Tensor:
    """The real and imaginary parts, along a new last axis."""
    rules.require_kind(x._type, "c", "as_real: the input")
    column = unsqueeze(x, -1)
    return movement.concat(parts.real(column), parts.imag(column), axis=-1)


def tolist(x: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return x.tolist()


def view_as_complex(input: Tensor) -> Tensor:
    """The same as `as_complex`."""
    return as_complex(input)


@clarified
def view_as_real(input: Tensor) -> Tensor:
    """The same as `as_real`."""
    return as_real(input)


cast_ = rebinding(cast)
flatten_ = rebinding(flatten)
reshape_ = rebinding(reshape)
squeeze_ = rebinding(squeeze)
transpose_ = rebinding(transpose)
unsqueeze_ = rebinding(unsqueeze)

broadcast_to = expand
reverse = flip
swapaxes = swapdims = transpose
