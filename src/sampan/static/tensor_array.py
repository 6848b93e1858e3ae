"""A list of tensors whose length and contents only a run of the program knows.

It is two ordinary variables, its items' elements end to end and a table of their shapes. So
branches, loops, gradients and exported models need to know nothing about it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import sampan as paddle
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.types import UNKNOWN, TensorType
from sampan.engine.ops import rules
from sampan.engine.ops.elementwise import assign
from sampan.static import builder
from sampan.static.calls import covering
from sampan.static.nn.blocks import replace
from sampan.static.nn.callbacks import Assert
from sampan.static.variable import plain
from sampan.tensor.postponing import NotYetKnown, Sequential

_MOST_AXES = 9  # as in Paddle; a row of the table is padded with ones


def _nothing(dtype: Any, *extents: int) -> Tensor:
    """No rows, in a variable whose number of rows is unknown."""
    return paddle.zeros([1, *extents], dtype)[: paddle.zeros([], "int64")]


class TensorArray(Sequential):
    """Items have one dtype and one number of axes. A write copies the whole array."""

    __slots__ = ("elements", "item_type", "shapes")

    def __init__(self, dtype: DType, items: Iterable[Tensor] = ()) -> None:
        self.elements, self.shapes = _nothing(dtype), _nothing("int64", _MOST_AXES)
        self.item_type: TensorType | None = None  # covers all that was written so far
        self.extend(items)

    @property
    def dtype(self) -> DType:
        """The items' element type."""
        return self.elements.dtype

    def _contents(self) -> tuple[Tensor, Tensor]:
        """Copies, which later writes leave alone for the sake of gradients."""
        return assign(self.elements), assign(self.shapes)

    def _become(self, elements: Sequence[Tensor], shapes: Sequence[Tensor]) -> None:
        replace(self.elements, paddle.concat(elements))
        replace(self.shapes, paddle.concat(shapes))

    def _packed(self, x: Any) -> tuple[Tensor, Tensor]:
        """A new item's elements, and its row of the table."""
        if not isinstance(x, Tensor) or x.dtype is not self.dtype:
            got = x._type if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"an array of {self.dtype.label} tensors cannot take a {got}")
        before = self.item_type or plain(x._type)
        if x.ndim != before.ndim or x.ndim > _MOST_AXES:
            raise ValueError(
                f"an array's tensors have one number of axes, at most {_MOST_AXES}, but got "
                f"{before} and {x._type}"
            )
        self.item_type = covering(before, plain(x._type))
        if self.item_type is not before:
            builder.default_main_program().widened.append(self.elements._storage.trace)
        padding = paddle.ones([_MOST_AXES - x.ndim], "int64")
        row = paddle.concat([paddle.shape(x).astype("int64"), padding]) if x.ndim else padding
        return x.reshape([-1]), row.reshape([1, _MOST_AXES])

    def _extents(self, row: Tensor) -> list[Any]:
        """An item's shape: numbers where all items agree, and else entries of its row."""
        if self.item_type is None:
            raise ValueError("the array is read before any operator writes a tensor to it")
        return [row[axis] if n == UNKNOWN else n for axis, n in enumerate(self.item_type.shape)]

    def _position(self, index: Any) -> Tensor:
        index = index if isinstance(index, Tensor) else paddle.full([], index, "int64")
        if not index.dtype.is_integer or any(n not in (1, UNKNOWN) for n in index._type.shape):
            raise TypeError(f"an array's index must be one integer, but is a {index._type}")
        index, count = index.astype("int64").reshape([]), self.length().reshape([])
        from_end = paddle.where(index < -count, count + 1, index + count)  # or beyond any lookup
        return paddle.where(index < 0, from_end, index)

    def length(self) -> Tensor:
        """The number of items, with the shape [1]."""
        return paddle.shape(assign(self.shapes)).astype("int64")[:1]

    def __len__(self) -> NoReturn:
        raise NotYetKnown("an array's length is not known until the program runs; use array_length")

    def __iter__(self) -> NoReturn:
        raise NotYetKnown("an array's items are not known until the program runs; read it by index")

    def __getitem__(self, index: Any) -> Tensor:
        (elements, shapes), position = self._contents(), self._position(index)
        row = paddle.gather(shapes, position)
        extents, start = self._extents(row), shapes[:position].prod(1).sum()
        return elements[start : start + row.prod()].reshape(extents)

    def __setitem__(self, index: Any, x: Tensor) -> None:
        """Replace an item, or add one just after the last."""
        (elements, shapes), position = self._contents(), self._position(index)
        flat, row = self._packed(x)
        none = paddle.zeros([1], "int64")
        sizes = paddle.concat([shapes.prod(1), none])
        start = sizes[:position].sum()
        stop = start + paddle.gather(sizes, position)
        self._become(
            [elements[:start], flat, elements[stop:]],
            [shapes[:position], row, shapes[position + 1 :]],
        )

    def append(self, x: Tensor) -> None:
        """Add an item at the end."""
        (elements, shapes), (flat, row) = self._contents(), self._packed(x)
        self._become([elements, flat], [shapes, row])

    def extend(self, items: Iterable[Tensor]) -> None:
        """Add items at the end."""
        for x in items:
            self.append(x)

    def __iadd__(self, items: Iterable[Tensor]) -> TensorArray:
        self.extend(items)
        return self

    def pop(self, index: Any = -1) -> Tensor:
        """Take an item out."""
        (elements, shapes), position = self._contents(), self._position(index)
        item, start = self[position], shapes[:position].prod(1).sum()
        stop = start + paddle.gather(shapes, position).prod()
        self._become(
            [elements[:start], elements[stop:]], [shapes[:position], shapes[position + 1 :]]
        )
        return item

    def extents_along(self, axis: int) -> Tensor:
        """Each item's extent along an axis."""
        shapes = assign(self.shapes)
        return shapes[:, axis if axis >= 0 else axis + len(self._extents(shapes[0]))]

    def _common_extents(self, shapes: Tensor, free_axis: int | None) -> list[Any]:
        """The first item's shape, which the others must share but for one axis."""
        first = shapes[0]
        extents = self._extents(first)
        axes = [a for a, n in enumerate(extents) if a != free_axis and isinstance(n, Tensor)]
        for axis in axes:
            message = f"the array's tensors differ along axis {axis}"
            Assert((shapes[:, axis] == first[axis]).all(), [shapes[:, axis]], name=message)
            builder.current_block().ops[-1].for_test = ()  # a saved model cannot hold it
        return extents

    def stacked(self, axis: int) -> Tensor:
        """The items, joined along a new axis."""
        elements, shapes = self._contents()
        extents = self._common_extents(shapes, None)
        whole = elements.reshape([self.length().reshape([]), *extents])
        return whole.moveaxis(0, rules.axis_index(axis, whole.ndim))

    def joined(self, axis: int) -> Tensor:
        """The items, joined along one of their axes."""
        elements, shapes = self._contents()
        axis = rules.axis_index(axis, len(self._extents(shapes[0])))
        extents, lengths = self._common_extents(shapes, axis), shapes[:, axis]
        before, total, after = extents[:axis], lengths.sum(), extents[axis + 1 :]
        if before:
            # Item j is [outer, lengths[j]] rows, from row `outer * starts[j]` of all on.
            outer, starts = math.prod(before), lengths.cumsum(0) - lengths
            start, length = (x.repeat_interleave(lengths) for x in (starts, lengths))
            within = paddle.arange(total, dtype="int64") - start
            lines = paddle.arange(outer, dtype="int64").unsqueeze(1)
            rows = elements.reshape([outer * total, math.prod(after)])
            elements = paddle.gather(rows, (outer * start + lines * length + within).flatten())
        return elements.reshape([*before, total, *after])

    def unpacked(self, elements: Tensor, shapes: Tensor) -> list[Tensor]:
        """The items, from the values that a run gave its two variables."""
        rank = 0 if self.item_type is None else self.item_type.ndim
        items, start = [], 0
        for row in host_array(shapes).tolist():
            stop = start + math.prod(row)
            items.append(elements[start:stop].reshape(row[:rank]))
            start = stop
        return items

    def __repr__(self) -> str:
        return f"array {self.elements.name} of {self.item_type or self.dtype.label}"
