"""The memory behind a tensor and all its views."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sampan.engine.ir import views
from sampan.engine.ir.types import TensorType
from sampan.engine.ir.views import Order, View
from sampan.engine.runtime.buffers import Array, Buffer, strided

if TYPE_CHECKING:
    from sampan.engine.eager.recorder import Trace


class Storage:
    """A value in memory, or one that a trace will compute. Fields left at default cost nothing."""

    trace: Trace | None = None  # holds the newest value, as its number `ref`
    ref = -1
    buffer: Buffer | None = None  # each of `buffer` and `array` is made from the other on demand
    array: Array | None = None
    order: Order | None = None  # of the axes in memory; None is row-major
    arranged: tuple[Order, Order | None] | None = None  # last asked of `prefer_layout`, and given
    version = 0  # counts in-place writes
    writer = ""  # the name of the tensor through which the last one was made
    exported = False  # others know the address: never move the data, nor defer work on it
    error: Exception | None = None  # why the value was never computed

    def __init__(self, type_: TensorType) -> None:
        self.type = type_

    def memory(self) -> Buffer:
        """The buffer of the value as last computed."""
        if self.buffer is None:
            self.buffer = Buffer.wrapping(self.host())
        return self.buffer

    def host(self) -> Array:
        """The value as last computed, in its logical shape; shares the storage's memory."""
        if self.array is None:
            if self.error is not None:
                raise type(self.error)(*self.error.args)
            self.array = self._strided(self.layout())
        return self.array

    def host_view(self, view: View) -> Array:
        """A view of `host()`, or a copy where the layout cannot express it."""
        array = self.host()
        placed = views.restride(view, self.layout()) if self.order else view
        if placed is None:
            return strided(np.ascontiguousarray(array), array.dtype, view)
        return self._strided(placed)

    def layout(self) -> View:
        """Where each element lies in the buffer."""
        return View(self.type.shape, views.dense_strides(self.type.shape, self.order))

    def hold(self, buffer: Buffer | None, array: Array | None, order: Order | None) -> None:
        """Take a computed value."""
        self.buffer, self.array, self.order, self.error = buffer, array, order, None
        self.trace = None

    def _strided(self, view: View) -> Array:
        memory = self.array if self.buffer is None else self.buffer.memory
        assert memory is not None
        return strided(memory, self.type.dtype.numpy, view)
