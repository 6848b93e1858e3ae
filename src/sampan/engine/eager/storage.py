"""The memory behind a tensor and all its views."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.ir import views
from sampan.engine.ir.types import TensorType
from sampan.engine.ir.views import Order, View
from sampan.engine.runtime.buffers import Array, Buffer, strided
from sampan.engine.runtime.devices import CPU, Device


class Storage:
    """A value in memory, or one that a trace will compute. Rare fields live in class defaults."""

    __slots__ = (
        "__dict__", "__weakref__", "array", "buffer", "order", "ref", "trace", "type", "version",
        "writer",
    )  # fmt: skip

    device: Device = CPU
    roams = False  # made inside Sampan from no tensor, so it may join any device's work
    wish: Order | None = None  # asked of `prefer_layout` while a program was built
    arranged: tuple[Order, Order | None] | None = None  # last asked of `prefer_layout`, and given
    is_shape = False  # holds extents, which are the same at each replay
    exported = False  # others know the address: never move the data, nor defer work on it
    error: Exception | None = None  # why the value was never computed

    def __init__(
        self, type_: TensorType, trace: Any = None, ref: int = -1, array: Array | None = None
    ) -> None:
        self.type = type_
        self.trace = trace  # holds the newest value, as its number `ref`, until its `settle`
        self.ref = ref
        self.buffer: Buffer | None = None  # each of this and `array` is made from the other
        self.array = array
        self.order: Order | None = None  # of the axes in memory; None is row-major
        self.version = 0  # counts in-place writes
        self.writer = ""  # the name of the tensor through which the last one was made

    def memory(self) -> Buffer:
        """The buffer of the value as last launched."""
        if self.buffer is None:
            self.buffer = Buffer.wrapping(self.host())
        return self.buffer

    def host(self) -> Array:
        """The value as last launched, in its logical shape; shares the storage's memory."""
        if self.array is None:
            if self.buffer is None:
                assert self.error is not None
                raise type(self.error)(*self.error.args)
            if self.buffer.written is not None:
                self.buffer.written.wait()
            if self.order is None:
                self.array = np.ndarray(self.type.shape, self.type.dtype.numpy, self.buffer.memory)
            else:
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
        return views.dense(self.type.shape, self.order)

    def hold(self, buffer: Buffer | None, array: Array | None, order: Order | None) -> None:
        """Take a value. An exported storage copies it into the memory that it has."""
        self.trace = None
        if self.exported:
            source = Storage(self.type)
            source.hold(buffer, array, order)
            np.copyto(self.host(), source.host())
            return
        if self.buffer is None and self.error is not None:
            self.error = None
        if buffer is not None and buffer.device is not self.device:
            buffer.move_to(self.device)
        self.buffer, self.array, self.order = buffer, array, order

    def place(self, device: Device, roams: bool = False) -> None:
        """Say on which device a new storage is."""
        self.device, self.roams = device, roams
        if self.buffer is not None or (self.array is not None and device is not CPU):
            self.memory().move_to(device)

    def _strided(self, view: View) -> Array:
        memory = self.array if self.buffer is None else self.buffer.memory
        assert memory is not None
        return strided(memory, self.type.dtype.numpy, view)
