"""A tensor's constructor and attributes, and the methods that are not also functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.device.place import Place, cuda_spelling, device_name, device_of, place_of
from sampan.engine.eager.inplace import overwrite, placed, rebind
from sampan.engine.eager.ordering import note_host_wait
from sampan.engine.eager.tensor import Size, Tensor, detached
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.types import TensorType
from sampan.engine.ops import elementwise, movement, rules
from sampan.engine.ops.creation import coordinates
from sampan.tensor import creation
from sampan.tensor.attach import extends_tensor
from sampan.tensor.options import refill
from sampan.tensor.postponing import known
from sampan.tensor.variants import in_place


class TensorSize(int):
    """The number of elements; called, it gives the shape or one extent."""

    _shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return Size(self._shape) if dim is None else self._shape[dim]


def _layout(x: Tensor) -> views.View:
    return x._view or views.whole(x._type.shape)


def _as_partner(other: Any, x: Tensor) -> Tensor:
    return other if isinstance(other, Tensor) else creation.copy_of(other, x.dtype)


def _beside(x: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    return {**options, "device": x.place} if options.get("device") is None else options


def _initial_value(*args: Any, value: Any = None, dtype: Any = None, place: Any = None) -> Tensor:
    if all(type(n) is int for n in args) and value is None:
        return creation.zeros(args or [0], dtype or "float32", device=place)
    if value is None:
        value, place = args[0], args[1] if len(args) > 1 else place
    if isinstance(value, Tensor) and dtype is None:
        return value if place is None else value.to(device=place)
    if isinstance(value, Size):
        return _initial_value(*value, dtype=dtype, place=place)
    keeps_dtype = isinstance(value, np.ndarray)
    return creation.to_tensor(value, dtype or (None if keeps_dtype else "float32"), place)


def _shared(x: Any) -> Any:
    return creation.from_numpy(x) if isinstance(x, np.ndarray) else x


@extends_tensor
class _Methods(Tensor):
    def __init__(
        self,
        *args: Any,
        name: str | None = None,
        persistable: bool = False,
        stop_gradient: bool = True,
        zero_copy: bool = False,
        device: Any = None,
        **source: Any,
    ) -> None:
        """From an array (a copy), a tensor (its memory), a list (float32) or extents (zeros).

        With `zero_copy`, a tensor on the CPU uses the array's memory, as `from_numpy` does.
        """
        if zero_copy and device_of(device).is_host:
            args, source = tuple(map(_shared, args)), {k: _shared(x) for k, x in source.items()}
        rebind(self, _initial_value(*args, **{"place": device, **source}))
        self._name, self.persistable, self.stop_gradient = name, persistable, stop_gradient

    @property
    def size(self) -> int:
        """The number of elements."""
        size = TensorSize(self._type.size)
        size._shape = self._type.shape
        return size

    def dim(self) -> int:
        """The number of axes."""
        return self._type.ndim

    ndimension = dim

    def element_size(self) -> int:
        """The bytes in one element."""
        return self._type.dtype.itemsize

    itemsize = property(element_size)

    def get_strides(self) -> list[int]:
        """For each axis, how many elements apart its entries lie."""
        return list(_layout(self).strides)

    strides = property(get_strides)

    def stride(self, dim: int | None = None) -> Any:
        """`strides`, or one of them."""
        return self.strides if dim is None else self.strides[rules.axis_index(dim, self.ndim)]

    @property
    def offset(self) -> int:
        """How many bytes into its memory this view starts."""
        return _layout(self).offset * self._type.dtype.itemsize

    def is_contiguous(self) -> bool:
        """Whether the elements follow one another in row-major order."""
        view = self._view
        return view is None or views.is_row_major(view.shape, view.strides)

    def contiguous(self) -> Tensor:
        """This tensor if it is contiguous, or else a copy."""
        return self if self.is_contiguous() else elementwise.assign(self)

    @property
    def inplace_version(self) -> int:
        """How often this tensor's memory was written in place."""
        return self._storage.version

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return movement.transpose(self, axes=tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"mT needs 2 or more dimensions, but the shape is {list(self.shape)}")
        return movement.transpose(self, axes=(*range(self.ndim - 2), -1, -2))

    def __matmul__(self, other: Any) -> Tensor:
        return self.matmul(_as_partner(other, self))

    def __rmatmul__(self, other: Any) -> Tensor:
        return _as_partner(other, self).matmul(self)

    __div__, __rdiv__ = Tensor.__truediv__, Tensor.__rtruediv__

    def __pos__(self) -> Tensor:
        return self

    # Places and dtypes

    @property
    def place(self) -> Place:
        """Where the tensor lives."""
        return place_of(self._storage.device)

    @property
    def device(self) -> str:
        """The name of the tensor's device."""
        return cuda_spelling(device_name(self.place))

    @property
    def is_cuda(self) -> bool:
        """Whether the tensor lives on a GPU."""
        return self.place.is_gpu_place()

    def get_device(self) -> int:
        """The number of the tensor's device, or -1 for the host."""
        return -1 if self._storage.device.is_host else self.place.get_device_id()

    def cpu(self) -> Tensor:
        """This tensor on the host."""
        return self.to(device="cpu")

    def cuda(self, device_id: Any = None, blocking: bool = True) -> Tensor:
        """This tensor on a GPU."""
        return self.to(device="gpu" if device_id is None else device_id, blocking=blocking)

    def pin_memory(self, blocking: bool = True) -> Tensor:
        """This tensor in host memory that a GPU can reach."""
        return self.to(device="gpu_pinned", blocking=blocking)

    def astype(self, dtype: Any) -> Tensor:
        """This tensor if it has the dtype, or else a converted copy."""
        dtype = dtypes.as_dtype(dtype)
        return self if dtype is self._type.dtype else elementwise.cast(self, dtype=dtype)

    def type_as(self, other: Tensor) -> Tensor:
        """`astype` with the dtype of another tensor."""
        return self.astype(other.dtype)

    def to(
        self,
        *args: Any,
        device: Any = None,
        dtype: Any = None,
        other: Tensor | None = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
        copy: bool = False,
    ) -> Tensor:
        """This tensor on a device, in a dtype, or with both as another tensor has them."""
        for x in (*args, other):
            if isinstance(x, Tensor):
                device, dtype = x.place, x.dtype
            elif isinstance(x, bool):
                blocking = x
            elif isinstance(x, Place) or (isinstance(x, str) and x not in dtypes.BY_LABEL):
                device = x
            elif x is not None:
                dtype = x
        result = self if dtype is None else self.astype(dtype)
        if device is not None:
            source, target = self._storage.device, device_of(device)
            result = placed(result, target)
            if source is not target and blocking is not False and not non_blocking:
                note_host_wait(source if target.is_host else target)
        return elementwise.assign(self) if copy and result is self else result

    _to = to  # not a call of it: libraries replace `to` by a function that calls `_to`

    def _copy_to(self, place: Any, blocking: bool = True) -> Tensor:
        return detached(self).to(device=place, blocking=blocking, copy=True)

    # Writing

    @property
    def data(self) -> Tensor:
        """This tensor's memory, outside autograd. Assigning makes it show another's."""
        return detached(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise TypeError(f"data must be a tensor, but got {type(value).__name__}")
        if not value._type.matches(self._type):
            self.clear_gradient(False)
        if value._type.shape != self._type.shape:  # no gradient could fit what made the old value
            self._node = None
        rebind(self, value)

    def is_dense(self) -> bool:
        """True: every tensor holds all of its elements."""
        return True

    def is_sparse(self) -> bool:
        """False: only a table's gradient can be row-selected, and nothing is distributed."""
        return False

    is_sparse_coo = is_sparse_csr = is_selected_rows = is_dist = is_sparse

    # A dense tensor in one process has no distribution over devices.
    num_shard = placements = process_mesh = None
    layout = "NCHW"

    @property
    def type(self) -> Any:
        """The kind of container: dense, or selected rows."""
        from sampan.base.core import VarDesc

        kinds = VarDesc.VarType
        return kinds.SELECTED_ROWS if self.is_selected_rows() else kinds.DENSE_TENSOR

    def get_selected_rows(self) -> Tensor | None:
        """This tensor if it is a row-sparse gradient, which has `rows`; otherwise None."""
        return self if self.is_selected_rows() else None

    def rows(self) -> list[int]:
        """The rows that a row-sparse gradient holds."""
        raise TypeError(f"rows: '{self.name}' is no row-sparse gradient")

    def is_same_shape(self, y: Tensor) -> bool:
        """Whether another tensor has this one's shape."""
        return self.shape == y.shape

    def create_parameter(shape: Any, dtype: Any, *args: Any, **kwargs: Any) -> Tensor:
        """`paddle.create_parameter`, with this tensor as the shape."""
        from sampan.nn.parameter import create_parameter

        return create_parameter(shape, dtype, *args, **kwargs)

    def set_value(self, value: Any) -> None:
        """Take the values of an array or a tensor of the same shape and dtype, outside autograd."""
        if not isinstance(value, Tensor | np.ndarray):
            raise AssertionError(f"set_value: expected an array or a tensor, not {type(value)}")
        fresh = creation.copy_of(value)
        if not TensorType.matches(fresh._type, self._type):
            raise AssertionError(f"set_value: '{self.name}' is {self._type}, not {fresh._type}")
        overwrite(self, fresh)

    def copy_(self, src: Tensor, blocking: bool = True) -> Tensor:
        """Take the values, and if it differs the shape, of another tensor, outside autograd."""
        if src.dtype is not self.dtype and self._type.size:
            raise RuntimeError(f"copy_: cannot copy {src.dtype.label} into {self.dtype.label}")
        if TensorType.matches(src._type, self._type):
            self.set_value(src)
        else:
            self.data = creation.to_tensor(src, place=self.place)
        return self

    def fill_(self, value: Any) -> Tensor:
        """Set every element to `value`."""
        return refill(self, creation.full_like(self, value))

    def zero_(self) -> Tensor:
        """Set every element to zero."""
        return self.fill_(0)

    def fill_diagonal_(
        self, value: Any, offset: int = 0, wrap: bool = False, name: str | None = None
    ) -> Tensor:
        """Set a diagonal to `value`; with `wrap`, it starts again further down a tall matrix."""
        if self.ndim < 2 or (self.ndim > 2 and len(set(self.shape)) > 1):
            raise AssertionError(
                f"fill_diagonal_: expected a matrix or equal extents, but got {list(self.shape)}"
            )
        *rows, column = (coordinates(self, axis=axis) for axis in range(self.ndim))
        if wrap:
            rows[0] = rows[0] % (known(self.shape[-1:])[0] + 1)
        chosen = (column - row == offset for row in rows)
        self[functools.reduce(elementwise.logical_and, chosen)] = value
        return self

    def fill_diagonal_tensor(
        self, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
    ) -> Tensor:
        """A copy with a diagonal replaced by `y`, which has that diagonal's shape."""
        shape = self.diagonal(offset, dim1, dim2).shape
        if len(shape) != y.ndim or not all(map(rules.agree, shape, y.shape)):
            raise AssertionError(
                f"fill_diagonal_tensor: the diagonal has shape {list(shape)}, not {list(y.shape)}"
            )
        return self.diagonal_scatter(y, offset, dim1, dim2)

    fill_diagonal_tensor_ = in_place(fill_diagonal_tensor)

    def apply(self, func: Callable[[Tensor], Tensor]) -> Tensor:
        """`func` of this tensor, which must stop gradients."""
        if not self.stop_gradient:
            raise RuntimeError(f"apply: the tensor '{self.name}' does not stop gradients")
        return func(self)

    def apply_(self, func: Callable[[Tensor], Tensor]) -> Tensor:
        """`apply` in place."""
        return refill(self, self.apply(func))

    def new_full(self, size: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
        """`full`, by default in this tensor's dtype."""
        return creation.full(size, fill_value, dtype or self.dtype, **_beside(self, options))


def _typed(label: str, dtype: str) -> type:
    def create(cls: type, *args: Any, **kwargs: Any) -> Tensor:
        keeps_dtype = bool(args) and isinstance(args[0], Tensor | np.ndarray)
        return Tensor(*args, **{**kwargs, "dtype": None if keeps_dtype else dtype})

    summary = f"Makes a {dtype} tensor from a list or from extents; arrays keep their dtype."
    return type(label, (), {"__new__": create, "__doc__": summary, "__module__": __name__})


BFloat16Tensor = _typed("BFloat16Tensor", "bfloat16")
BoolTensor = _typed("BoolTensor", "bool")
ByteTensor = _typed("ByteTensor", "uint8")
CharTensor = _typed("CharTensor", "int8")
DoubleTensor = _typed("DoubleTensor", "float64")
FloatTensor = _typed("FloatTensor", "float32")
HalfTensor = _typed("HalfTensor", "float16")
IntTensor = _typed("IntTensor", "int32")
LongTensor = _typed("LongTensor", "int64")
ShortTensor = _typed("ShortTensor", "int16")


def _new_like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *size: Any, dtype: Any = None, **options: Any) -> Tensor:
        """A new tensor, by default in this one's dtype."""
        return make(*size, dtype=dtype or self.dtype, **_beside(self, options))

    return method


def _conversion(dtype: str) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor) -> Tensor:
        """`astype` with the dtype that this method is named after."""
        return self.astype(dtype)

    return method


_DTYPE_METHODS = {
    "bool": "bool",
    "uint8": "uint8 byte",
    "int8": "int8 char",
    "int16": "int16 short",
    "int32": "int32 int",
    "int64": "int64 long",
    "bfloat16": "bfloat16",
    "float16": "float16 half",
    "float32": "float32 float",
    "float64": "float64 double",
    "complex64": "complex64 cfloat",
    "complex128": "complex128 cdouble",
}

for _dtype, _names in _DTYPE_METHODS.items():
    for _name in _names.split():
        setattr(Tensor, _name, _conversion(_dtype))
for _make in (creation.empty, creation.ones, creation.zeros):
    setattr(Tensor, f"new_{_make.__name__}", _new_like(_make))
