"""Strided views, and the arithmetic that carries one through a layout or another view.

A view counts in its base's logical, row-major element numbers. Only the compiler and the storage
know how the base lies in memory; `restride` translates between the two.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from sampan.engine.ir.types import Shape

Order = tuple[int, ...]  # a dense layout: the axes from the outermost to the innermost


class View(NamedTuple):
    """Element `i` of the view is element `offset + sum(i * strides)` of its base."""

    shape: Shape
    strides: Shape
    offset: int = 0


@functools.lru_cache(maxsize=1 << 12)
def dense_strides(shape: Shape, order: Order | None = None) -> Shape:
    """The strides of a dense array in `order`, by default row-major."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


@functools.lru_cache(maxsize=1 << 12)
def dense(shape: Shape, order: Order | None) -> View:
    """Where the elements of a dense array in `order` lie."""
    return View(shape, dense_strides(shape, order))


def whole(shape: Shape) -> View:
    """The view of all of a base."""
    return dense(shape, None)


def same_strides(shape: Shape, a: Shape, b: Shape) -> bool:
    """Whether two sets of strides differ only along axes of one element."""
    return a == b or all(n == 1 or x == y for n, x, y in zip(shape, a, b, strict=True))


def is_row_major(shape: Shape, strides: Shape) -> bool:
    """Whether the elements follow one another in logical order."""
    return 0 in shape or same_strides(shape, strides, dense_strides(shape))


@functools.lru_cache(maxsize=1 << 12)
def order_of(shape: Shape, strides: Shape) -> Order | None:
    """The dense layout that is closest to `strides`; None for row-major."""
    moving = [axis for axis, n in enumerate(shape) if n > 1]
    ranked = sorted(moving, key=lambda axis: -abs(strides[axis]))
    if ranked == moving:
        return None
    return (*(axis for axis, n in enumerate(shape) if n <= 1), *ranked)


def inverse(permutation: Order) -> Order:
    """The permutation that undoes `permutation`."""
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def permuted(view: View, axes: Order) -> View:
    """The view with its axes in another order."""
    shape, strides, offset = view
    return View(tuple(shape[a] for a in axes), tuple(strides[a] for a in axes), offset)


def broadcast(view: View, shape: Shape) -> View:
    """The view repeated along new and one-element axes to fill `shape`."""
    own = tuple(0 if n == 1 else s for n, s in zip(view.shape, view.strides, strict=True))
    return View(shape, (0,) * (len(shape) - len(own)) + own, view.offset)


def narrowed(view: View, axis: int, start: int, count: int, step: int = 1) -> View:
    """The part of a view that takes `count` steps from `start` along one axis."""
    shape, strides = list(view.shape), list(view.strides)
    offset = view.offset + (start * strides[axis] if count else 0)
    shape[axis], strides[axis] = count, strides[axis] * step
    return View(tuple(shape), tuple(strides), offset)


def physical_offset(element: int, shape: Shape, strides: Shape) -> int:
    """Where the base's logical element number `element` lies."""
    offset = 0
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        element, index = divmod(element, extent)
        offset += index * stride
    return offset


@functools.lru_cache(maxsize=1 << 12)
def merged(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """The same elements in the same order, with as few axes as possible."""
    extents: list[int] = []
    steps: list[int] = []
    for extent, stride in zip(shape, strides, strict=True):
        if extent == 1:
            continue
        if steps and steps[-1] == extent * stride:
            extents[-1] *= extent
            steps[-1] = stride
        else:
            extents.append(extent)
            steps.append(stride)
    return tuple(extents), tuple(steps)


def stays_in_axes(view: View, shape: Shape) -> bool:
    """Whether walking the view never carries from one axis of the base into the next."""
    size = math.prod(shape)
    moves = [(n - 1, s) for n, s in zip(view.shape, view.strides, strict=True) if n > 1]
    if any(abs(stride) >= size for _, stride in moves):
        return False
    for extent, unit in zip(shape, dense_strides(shape), strict=True):
        low = high = view.offset // unit % extent
        for count, stride in moves:
            reach = count * (abs(stride) // unit % extent)
            low, high = (low - reach, high) if stride < 0 else (low, high + reach)
        if low < 0 or high >= extent:
            return False
    return True


def translated_strides(strides: Shape, base_shape: Shape, base_strides: Shape) -> Shape:
    """The memory strides of a view that stays in the axes of its base."""
    return tuple(
        physical_offset(abs(s), base_shape, base_strides) * (-1 if s < 0 else 1) for s in strides
    )


@functools.lru_cache(maxsize=1 << 13)
def restride(view: View, base: View) -> View | None:
    """`view` of the value that `base` describes, in `base`'s own units, if strides can say it."""
    if 0 in view.shape:
        return View(view.shape, view.strides)
    shape, strides = merged(base.shape, base.strides)
    if len(shape) <= 1:
        unit = strides[0] if shape else 1
        steps = tuple(s * unit for s in view.strides)
        return View(view.shape, steps, base.offset + view.offset * unit)
    if not stays_in_axes(view, shape):
        return None
    return View(
        view.shape,
        translated_strides(view.strides, shape, strides),
        base.offset + physical_offset(view.offset, shape, strides),
    )


def may_overlap_itself(view: View) -> bool:
    """Whether two positions of the view might be one element."""
    reach = 0
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if extent > 1 and stride <= reach:
            return 0 not in view.shape
        reach += stride * max(extent - 1, 0)
    return False


def are_disjoint(a: View, b: View) -> bool:
    """Whether two views of one base are sure to have no element in common."""
    (a_low, a_high), (b_low, b_high) = _span(a), _span(b)
    if a_high < b_low or b_high < a_low:
        return True
    both = View((2, *a.shape), (b.offset - a.offset, *a.strides))
    return a[:2] == b[:2] and not may_overlap_itself(both)


def _span(view: View) -> tuple[int, int]:
    reaches = [(n - 1) * s for n, s in zip(view.shape, view.strides, strict=True)]
    low = view.offset + sum([reach for reach in reaches if reach < 0])
    return low, low + sum(map(abs, reaches))
