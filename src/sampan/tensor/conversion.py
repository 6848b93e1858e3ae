"""From tensors to Python numbers, NumPy arrays, DLPack and pickles."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.engine.eager.inplace import placed, rebind
from sampan.engine.eager.tensor import Tensor, detached, export, host_array, upload
from sampan.engine.ir import dtypes
from sampan.engine.ops import elementwise, movement
from sampan.engine.runtime.buffers import Array
from sampan.tensor.attach import extends_tensor
from sampan.utils import unique_name

HOST_DLPACK_DEVICE = (1, 0)

# What ties a tensor to its memory and its graph, and so is no part of a copy.
_TIES = {
    "_base", "_base_version", "_grad", "_grad_cleared", "_grad_lent", "_hooks", "_index", "_node",
    "_storage", "_type", "_view",
}  # fmt: skip


def sharing() -> Any:
    """The module that shares a real GPU's memory, which few programs need."""
    from sampan.device import _sharing

    return _sharing


def _only_element(x: Tensor, wanted: str) -> Any:
    if x._type.size != 1:
        raise AssertionError(
            f"{wanted}() needs a tensor of one element, but this one has shape {list(x.shape)}"
        )
    return host_array(x).item()


def _attributes(x: Tensor) -> dict[str, Any]:
    return {name: value for name, value in vars(x).items() if name not in _TIES}


def _retyped(cls: type[Tensor], source: Tensor) -> Tensor:
    tensor = object.__new__(cls)
    rebind(tensor, source)
    return tensor


def _unpickled(cls: type[Tensor], array: Array) -> Tensor:
    return _retyped(cls, placed(upload(array)))


@extends_tensor
class _Conversions(Tensor):
    def numpy(self) -> Array:
        """A row-major copy of the values, if any; bfloat16 comes as its bits, in uint16."""
        if not self._is_initialized():
            return np.empty(0, self._type.dtype.numpy)
        array = host_array(self).copy()
        return array.view(np.uint16) if self._type.dtype is dtypes.bfloat16 else array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("NumPy gets a copy of a tensor; numpy.from_dlpack shares its memory")
        return self.numpy() if dtype is None else host_array(self).astype(dtype, order="C")

    def tolist(self) -> Any:
        """The values as nested lists of Python numbers."""
        return host_array(self).tolist()

    def item(self, *args: int) -> Any:
        """The only element, or the one at a flat or a full index, as a Python number."""
        if not args and self._type.size != 1:
            raise ValueError(f"item: a tensor of shape {list(self.shape)} is not one number")
        array = host_array(self)
        try:
            return array.item(*args)
        except IndexError as error:
            raise ValueError(f"item: {error}") from None

    def __float__(self) -> float:
        return float(_only_element(self, "float").real)

    def __int__(self) -> int:
        return int(_only_element(self, "int").real)

    def __complex__(self) -> complex:
        return complex(_only_element(self, "complex"))

    def __bool__(self) -> bool:
        return bool(_only_element(self, "bool"))

    __index__ = __int__

    def __len__(self) -> int:
        shape = self._type.shape
        if not shape:
            raise _Unsized("a 0-d tensor has no len() and cannot be iterated over")
        return shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (movement.slice_(self, index=(i,)) for i in range(len(self)))

    def __format__(self, format_spec: str) -> str:
        if self._type.ndim == 0 or (format_spec and self._type.size == 1):
            return format(self.item(), format_spec)
        return object.__format__(self, format_spec)

    def data_ptr(self) -> int:
        """The address of the first element, which from now on stays the same."""
        if self._storage.device.is_remote:
            return sharing().address_of(self)
        return export(self).ctypes.data

    def __dlpack__(self, **options: Any) -> Any:
        if not self.stop_gradient:
            raise BufferError("a tensor that needs gradients cannot be exported; detach() it first")
        if not self._storage.device.is_remote:
            return export(self).__dlpack__(**options)
        wanted, copies = options.get("dl_device"), options.get("copy")
        if wanted is None or tuple(wanted) == self.__dlpack_device__():
            source = elementwise.assign(self) if copies else self
            return sharing().to_capsule(source, options.get("max_version"))
        if tuple(wanted) != HOST_DLPACK_DEVICE or copies is False:
            raise BufferError(f"a tensor on {self._storage.device} is not on the device {wanted}")
        return host_array(self).copy().__dlpack__(max_version=options.get("max_version"))

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._storage.device
        if device.is_remote and device.kind == "gpu":
            return sharing().DLPACK_CUDA, device.index or 0
        return HOST_DLPACK_DEVICE  # on a virtual device too: real CUDA could not use its memory

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.__dlpack_device__() == HOST_DLPACK_DEVICE:
            raise AttributeError("only a tensor on a real GPU has __cuda_array_interface__")
        if not self.stop_gradient:
            raise RuntimeError("a tensor that needs gradients cannot be shared; detach() it first")
        return sharing().array_interface(self, self.dtype.numpy)

    def __copy__(self) -> Tensor:
        twin = _retyped(type(self), elementwise.assign(detached(self)))
        vars(twin).update(_attributes(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        twin = memo[id(self)] = _retyped(type(self), elementwise.assign(detached(self)))
        vars(twin).update(copy.deepcopy(_attributes(self), memo))
        twin.name = unique_name.generate(f"{self.name}_deepcopy")
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), host_array(self).copy()), _attributes(self)


class _Unsized(AssertionError, TypeError):
    """Paddle raises the first; Python's protocols expect the second."""
