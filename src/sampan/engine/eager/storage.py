"""The memory behind a tensor and all its views."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.ir import views
from sampan.engine.ir.types import TensorType
from sampan.engine.ir.views import Order, View
from sampan.engine.runtime.buffers import Array, Buffer, RemoteBuffer, allocate, size_class, strided
from sampan.engine.runtime.devices import CPU, Device

_MIRRORED_BYTES = 1 << 16  # of floats; integers may be indices, which are checked on the host


class Storage:
    """A value in memory, or one that a trace will compute. Rare fields live in class defaults.

    On a real accelerator `buffer` is that device's memory, and `array` is a copy on the host.
    """

    __slots__ = (
        "__dict__", "__weakref__", "array", "buffer", "order", "ref", "trace", "type", "version",
        "writer",
    )  # fmt: skip

    device: Device = CPU
    roams = False  # made inside Sampan from no tensor, so it may join any device's work
    wish: Order | None = None  # asked of `prefer_layout` while a program was built
    arranged: tuple[Order, Order | None] | None = None  # last asked of `prefer_layout`, and given
    is_weight = False  # a parameter's, or a loaded model's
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
            buffer = Buffer.wrapping(self.host())
            if self.device.backend is not None:
                buffer = buffer.moved_to(self.device)
                self.array = self.array if buffer.is_remote and self._is_mirrored() else None
            self.buffer = buffer
        return self.buffer

    def _is_mirrored(self) -> bool:
        wanted = self.type.nbytes <= _MIRRORED_BYTES or self.type.dtype.is_integer
        return wanted and self.order is None and not self.exported

    def host(self) -> Array:
        """The value as last launched, in its logical shape; shares the host's memory."""
        if self.array is None:
            if self.buffer is None:
                assert self.error is not None
                raise type(self.error)(*self.error.args)
            if isinstance(self.buffer, RemoteBuffer):
                array = self.buffer.fetch(self.type.dtype.numpy, self.layout())
                self.array = array if self._is_mirrored() else None
                return array
            if self.buffer.written is not None:
                self.buffer.written.wait()
            if self.order is None:
                self.array = np.ndarray(self.type.shape, self.type.dtype.numpy, self.buffer.memory)
            else:
                self.array = self._strided(self.layout())
        return self.array

    def host_view(self, view: View) -> Array:
        """A view of `host()`, or a copy where the layout cannot express it."""
        placed = views.restride(view, self.layout()) if self.order else view
        if placed is None:
            return strided(np.ascontiguousarray(self.host()), self.type.dtype.numpy, view)
        if self.array is None and isinstance(self.buffer, RemoteBuffer) and not self._is_mirrored():
            return self.buffer.fetch(self.type.dtype.numpy, placed)
        self.host()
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
            if not self.device.is_remote:
                np.copyto(self.host(), source.host())
                return
            plain = (
                Buffer.wrapping(np.array(source.host(), order="C")) if order else source.memory()
            )
            self.device.backend.write_shared(self.buffer, plain, self.type.nbytes)
            return
        if self.buffer is None and self.error is not None:
            self.error = None
        if buffer is not None and buffer.device is not self.device:
            if buffer.is_remote and self._is_unplaced():
                self.device = buffer.device
            elif (moved := buffer.moved_to(self.device)) is not buffer:
                buffer, array = moved, None
        self.buffer, self.array, self.order = buffer, array, order

    def borrow(self, source: Storage) -> None:
        """Take the device and the launched value of a storage that neither of them will change.

        On a real accelerator it is copied, since a graph goes on writing to the buffers it has met.
        """
        self.place(source.device)
        if source.device.is_remote:
            self.hold(source.memory().moved_to(source.device), source.array, source.order)
        else:
            self.hold(source.buffer, source.array, source.order)

    def _is_unplaced(self) -> bool:
        """Whether it is a result that was launched before its operation could `place` it."""
        return self.buffer is None and self.array is None and "device" not in vars(self)

    def fill(self, array: Array) -> None:
        """Take a copy of an array, in its present buffer unless a stream may still need that."""
        if self.device.backend is not None:
            self.hold(None, self._for_upload(array), None)
            self.memory()
            return
        if self.buffer is None or self.buffer.reads:
            self.hold(allocate(size_class(self.type.nbytes), self.device), None, None)
        self.host()[...] = array
        self.memory().packed = None

    def _for_upload(self, array: Array) -> Array:
        self.order = None
        return np.array(array, self.type.dtype.numpy, order="C", copy=self._is_mirrored() or None)

    def place(self, device: Device, roams: bool = False) -> None:
        """Say on which device a new storage is."""
        self.device, self.roams = device, roams
        if self.buffer is None:
            # A value that roams goes to a real device only when work there needs it.
            if self.array is None or device is CPU or (roams and device.is_remote):
                return
            self.memory()
        assert self.buffer is not None
        if self.buffer.device is not device:
            moved = self.buffer.moved_to(device)
            self.buffer, self.array = moved, self.array if moved is self.buffer else None

    def _strided(self, view: View) -> Array:
        memory = self.array if self.buffer is None or self.buffer.is_remote else self.buffer.memory
        assert memory is not None
        return strided(memory, self.type.dtype.numpy, view)
