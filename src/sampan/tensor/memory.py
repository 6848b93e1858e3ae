"""Giving a tensor other memory, or none."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.inplace import rebind
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tensor import Tensor, detached, on_storage
from sampan.engine.ir import dtypes, views
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops import movement
from sampan.engine.runtime import devices
from sampan.framework.framework import in_dynamic_mode
from sampan.tensor.arguments import ShapeLike, as_ints
from sampan.tensor.attach import extends_tensor
from sampan.tensor.creation import zeros
from sampan.tensor.manipulation import as_strided, ravel
from sampan.tensor.options import new_type
from sampan.tensor.variants import rebinding

__all__ = ["create_tensor", "resize_", "set_"]


class _NoData(RuntimeError):
    """A tensor was read that has a shape and a dtype, but no values."""


def without_data(type_: TensorType, device: devices.Device | None = None) -> Tensor:
    """A tensor that takes no memory, and that raises when it is read before it is written."""
    storage = Storage(type_)
    storage.place(device or devices.current)
    storage.error = _NoData(f"this {type_} tensor has no data: it was cleared or never initialized")
    return on_storage(storage, type_)


def create_tensor(dtype: Any, name: str | None = None, persistable: bool = False) -> Tensor:
    """A tensor to assign to later."""
    type_ = tensor_type((), dtypes.as_dtype(dtype))
    result = without_data(type_) if in_dynamic_mode() else zeros((), dtype)
    if name is not None:
        result.name = name
    result.persistable = persistable
    return result


def resize(x: Tensor, shape: ShapeLike, fill_zero: bool = False, name: str | None = None) -> Tensor:
    """The first elements of `x` in another shape, followed by zeros if there are too few."""
    like, flat = new_type("resize_", shape, x.dtype), ravel(x)
    extra = like.size - x._type.size
    flat = movement.pad(flat, 0, widths=((0, extra),)) if extra > 0 else flat[: like.size]
    return (
        movement.reshape(flat, shape=like.shape) if like.size else movement.reshape_like(flat, like)
    )


def set(
    x: Tensor,
    source: Tensor | None = None,
    shape: ShapeLike | None = None,
    stride: ShapeLike | None = None,
    offset: int = 0,
    name: str | None = None,
) -> Tensor:
    """A view of all the memory under `source`, from `offset` bytes on; empty without a source."""
    if source is None:
        return zeros([0], x.dtype, device=x.place)
    if not isinstance(source, Tensor) or source.dtype is not x.dtype:
        got = source.dtype.label if isinstance(source, Tensor) else type(source).__name__
        raise ValueError(f"set_: the source must be a {x.dtype.label} tensor, but is {got}")
    if stride is None:
        stride = source.strides if shape is None else views.whole(as_ints(shape)).strides
    return as_strided(detached(source), source.shape if shape is None else shape, stride, offset)


resize_ = rebinding(resize)
set_ = rebinding(set)


@extends_tensor
class _Memory(Tensor):
    def value(self) -> Tensor:
        """This tensor."""
        return self

    def get_tensor(self) -> Any:
        """A handle through which this tensor's values can be read and replaced."""
        from sampan.base.dense_tensor import TensorHandle

        return TensorHandle(self)

    def set_tensor(self, value: Tensor) -> None:
        """Show the memory, shape and dtype of another tensor."""
        self.data = value

    def reconstruct_from_(self, other: Tensor) -> None:
        """Become another tensor, in the autograd graph too, but keep this name."""
        self.data = other
        self._node, self._index, self.stop_gradient = other._node, other._index, other.stop_gradient

    def _is_initialized(self) -> bool:
        return self._storage.trace is not None or type(self._storage.error) is not _NoData

    def _clear_data(self) -> None:
        rebind(self, without_data(self._type, self._storage.device))

    _clear_dataptr = _clear_to_zero_allocation = _clear_data

    def _clear(self) -> None:
        self.data = without_data(self._type.with_shape(()), self._storage.device)

    def _share_buffer_to(self, other: Tensor) -> None:
        rebind(other, self)

    _share_underline_tensor_to = _unsafe_share_buffer_to = _share_buffer_to

    def _is_shared_buffer_with(self, other: Tensor) -> bool:
        return self._storage is other._storage

    def _slice(self, begin_idx: int, end_idx: int) -> Tensor:
        return detached(self)[begin_idx:end_idx]

    def _numel(self) -> int:
        return self._type.size

    def _offset(self) -> int:
        return int(self.offset)

    def _holder_size(self) -> int:
        return self._storage.type.nbytes if self._is_initialized() else 0

    def _inplace_version(self) -> int:
        return self._storage.version

    def _bump_inplace_version(self) -> None:
        self._storage.version += 1

    def _md5sum(self) -> str:
        import hashlib

        return hashlib.md5(self.numpy().tobytes(), usedforsecurity=False).hexdigest()
