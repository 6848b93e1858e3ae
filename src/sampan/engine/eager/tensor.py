"""The tensor itself. Paddle's methods are attached to it by `sampan.tensor`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.engine import settings
from sampan.engine.eager.ordering import before_host_read
from sampan.engine.eager.recorder import captures, forget_reads, this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ir.views import View
from sampan.engine.ops import elementwise
from sampan.engine.runtime import devices
from sampan.engine.runtime.buffers import Array, allocate, size_class
from sampan.engine.runtime.devices import Device

if TYPE_CHECKING:
    from sampan.engine.eager.tape import GradNode

_POOLED_BYTES = 256  # below this, NumPy's own allocation is as cheap

_names = itertools.count()

read_guards: list[Callable[[Tensor], None]] = []  # each may refuse a read of values by the host


class Size(list[int]):
    """A tensor's shape: a list that can also count its elements."""

    __slots__ = ()

    def numel(self) -> int:
        """The product of the extents."""
        return int(np.prod(self, dtype="int64"))

    def __repr__(self) -> str:
        return f"paddle.Size({list(self)})"


def _operator(op: Callable[..., Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return op(other, self) if reflected else op(self, other)

    return method


class Tensor:
    """A strided view of a storage, and its place in the autograd graph."""

    _storage: Storage
    _type: TensorType
    _view: View | None = None  # None: all of the storage, in the storage's shape
    _base: Tensor | None = None  # the tensor that this one is a view of, for autograd
    _base_version = 0  # of the storage, when `_node` was last right
    _node: GradNode | None = None  # makes gradients of this tensor, its result number `_index`
    _index = 0
    _grad: Tensor | None = None
    _grad_cleared = False  # the gradient is all zeros, which are made only if someone looks
    _grad_lent = False  # someone else may hold the gradient's memory
    _wide_grad = False  # the gradient is kept in float32, though this is in half precision
    _hooks: dict[int, Callable[[Tensor], Tensor | None]] | None = None  # of a leaf
    _name: str | None = None

    stop_gradient = True
    persistable = False
    block: Any = None  # a static variable has one; programs hand it to initializers in any mode

    __array_priority__ = 100  # NumPy leaves `array + tensor` to us

    if TYPE_CHECKING:

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, index: Any) -> Tensor: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def __matmul__(self, other: Any) -> Tensor: ...
        def __len__(self) -> int: ...
        def __iter__(self) -> Any: ...
        def __int__(self) -> int: ...
        def __index__(self) -> int: ...
        def __float__(self) -> float: ...

    @property
    def shape(self) -> Size:
        """The extent of each axis."""
        return Size(self._type.shape)

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._type.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._type.ndim

    @property
    def name(self) -> str:
        """The name given to this tensor, or a generated one."""
        if self._name is None:
            self._name = f"generated_tensor_{next(_names)}"
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    __add__ = _operator(elementwise.add)
    __radd__ = _operator(elementwise.add, reflected=True)
    __sub__ = _operator(elementwise.subtract)
    __rsub__ = _operator(elementwise.subtract, reflected=True)
    __mul__ = _operator(elementwise.multiply)
    __rmul__ = _operator(elementwise.multiply, reflected=True)
    __truediv__ = _operator(elementwise.divide)
    __rtruediv__ = _operator(elementwise.divide, reflected=True)
    __floordiv__ = _operator(elementwise.floor_divide)
    __rfloordiv__ = _operator(elementwise.floor_divide, reflected=True)
    __mod__ = _operator(elementwise.remainder)
    __rmod__ = _operator(elementwise.remainder, reflected=True)
    __rpow__ = _operator(elementwise.power, reflected=True)
    __and__ = __rand__ = _operator(elementwise.bitwise_and)
    __or__ = __ror__ = _operator(elementwise.bitwise_or)
    __xor__ = __rxor__ = _operator(elementwise.bitwise_xor)
    __lshift__ = _operator(elementwise.left_shift)
    __rlshift__ = _operator(elementwise.left_shift, reflected=True)
    __rshift__ = _operator(elementwise.right_shift)
    __rrshift__ = _operator(elementwise.right_shift, reflected=True)
    __lt__ = _operator(elementwise.less_than)
    __le__ = _operator(elementwise.less_equal)
    __gt__ = _operator(elementwise.greater_than)
    __ge__ = _operator(elementwise.greater_equal)
    __eq__ = _operator(elementwise.equal)
    __ne__ = _operator(elementwise.not_equal)
    __hash__ = object.__hash__

    def __pow__(self, exponent: Any) -> Tensor:
        if type(exponent) is int or (type(exponent) is float and self.dtype.kind in "fc"):
            if exponent == 2 and self.dtype is not dtypes.bool_:
                return elementwise.square(self)
            if self.dtype.is_float and exponent in _CHEAP_POWERS:
                return _CHEAP_POWERS[exponent](self)
        return elementwise.power(self, exponent)

    def __neg__(self) -> Tensor:
        return elementwise.negative(self)

    def __abs__(self) -> Tensor:
        return elementwise.absolute(self)

    def __invert__(self) -> Tensor:
        return elementwise.bitwise_not(self)


_OPERANDS = (Tensor, float, int, complex, np.generic, np.ndarray, list, tuple)
_CHEAP_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    1: elementwise.assign,
    3: lambda x: elementwise.square(x) * x,
    0.5: elementwise.sqrt,
    -0.5: elementwise.rsqrt,
    -1: elementwise.reciprocal,
}


def on_storage(storage: Storage, type_: TensorType, view: View | None = None) -> Tensor:
    """A new leaf that shows a storage, or a view of it."""
    tensor = object.__new__(Tensor)
    tensor._storage = storage
    tensor._type, tensor._view, tensor.stop_gradient = type_, view, True
    return tensor


def detached(tensor: Tensor) -> Tensor:
    """A tensor on the same memory, outside the autograd graph."""
    return on_storage(tensor._storage, tensor._type, tensor._view)


def upload(array: Array, dtype: DType | None = None, device: Device | None = None) -> Tensor:
    """A tensor with a copy of an array's values, converted to `dtype` if one is given.

    Without a device it is on the current one, but may join the work of any.
    """
    if dtype is None:
        dtype = dtypes.of_numpy(array.dtype) or dtypes.as_dtype(array.dtype)
    storage, trace = Storage(tensor_type(array.shape, dtype)), this_thread.trace
    if storage.type.nbytes < _POOLED_BYTES:
        storage.array = np.array(array, dtype.numpy, order="C")
    elif (device or devices.current).backend is not None:
        trace.note_upload(storage.type.nbytes)
        storage.place(device or devices.current)
        storage.fill(array)
    else:
        trace.note_upload(storage.type.nbytes)
        storage.buffer = allocate(size_class(storage.type.nbytes), device or devices.current)
        np.copyto(storage.host(), array, casting="unsafe")
    if devices.ACCELERATORS:
        storage.place(device or devices.current, roams=device is None)
    tensor = on_storage(storage, storage.type)
    # Work that is replayed starts from these values each time, whatever it then writes.
    return elementwise.assign(tensor) if trace.replayed else tensor


def host_array(tensor: Tensor) -> Array:
    """A tensor's values, computed now. The array is borrowed: copy it to keep or to change it."""
    if captures or settings.check_races or read_guards:
        for guard in tuple(read_guards):
            guard(tensor)
        before_host_read(tensor)
    storage = tensor._storage
    if storage.trace is not None:
        storage.trace.settle()
    return storage.host() if tensor._view is None else storage.host_view(tensor._view)


def export(tensor: Tensor) -> Array:
    """A writable array on a tensor's host memory, which from now on stays where and as it is."""
    storage = tensor._storage
    host_array(tensor)
    if not storage.exported:
        # Memory of its own: the pool must not reuse it, nor deferred work read it later.
        storage.hold(None, np.array(storage.host(), order="C"), None)
        storage.place(storage.device)
        storage.exported = True
        forget_reads(storage)
    return host_array(tensor)


def share(array: Array) -> Tensor:
    """A tensor on the memory of a writable array, which need not be dense."""
    dtype = dtypes.of_numpy(array.dtype) or dtypes.as_dtype(array.dtype)
    type_ = tensor_type(array.shape, dtype)
    view = None
    if not array.flags.c_contiguous:
        strides = tuple(s // array.itemsize for s in array.strides)
        reaches = [(n - 1) * s for n, s in zip(array.shape, strides, strict=True)]
        view = View(array.shape, strides, -sum(r for r in reaches if r < 0))
        lowest = array[tuple(slice(None, None, -1 if s < 0 else 1) for s in strides)]
        span = sum(map(abs, reaches)) + 1
        array = np.lib.stride_tricks.as_strided(lowest, (span,), (array.itemsize,))
    storage = Storage(tensor_type(array.shape, dtype))
    storage.array, storage.exported = array, True
    return on_storage(storage, type_, view)
