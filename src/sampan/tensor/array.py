"""Tensor arrays, which in dynamic mode are lists, and in a program `TensorArray`s."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, upload
from sampan.framework.framework import dtype_or_default, in_dynamic_mode
from sampan.tensor.arguments import as_int
from sampan.tensor.joining import concat, stack
from sampan.tensor.postponing import Sequential

__all__ = ["array_length", "array_read", "array_write", "create_array", "tensor_array_to_tensor"]


def _is_list(caller: str, array: Any) -> bool:
    if not isinstance(array, list | Sequential):
        error = AssertionError if in_dynamic_mode() else TypeError
        raise error(f"{caller}: expected a tensor array, but got a {type(array).__name__}")
    return isinstance(array, list)


def create_array(dtype: Any, initialized_list: Sequence[Tensor] | None = None) -> Any:
    """An array that is empty, or that starts with some tensors."""
    items = () if initialized_list is None else initialized_list
    if not isinstance(items, list | tuple) or not all(isinstance(x, Tensor) for x in items):
        raise TypeError(f"create_array: expected a list of tensors, but got {items!r}")
    if in_dynamic_mode():
        return list(items)
    from sampan.static.tensor_array import TensorArray

    return TensorArray(items[0].dtype if items else dtype_or_default(dtype), items)


def array_length(array: Any) -> Any:
    """How many tensors an array holds; in a program, a variable of shape [1]."""
    return len(array) if _is_list("array_length", array) else array.length()


def array_read(array: Any, i: Tensor) -> Tensor:
    """The tensor at a position."""
    return array[as_int(i, "array_read: the index") if _is_list("array_read", array) else i]


def array_write(x: Tensor, i: Tensor, array: Any = None) -> Any:
    """The array, or a new one, with `x` put at a position or just after the last."""
    array = create_array(x.dtype) if array is None else array
    if not _is_list("array_write", array):
        array[i] = x
        return array
    position = as_int(i, "array_write: the index")
    if position > len(array):
        raise AssertionError(f"array_write: {position} is beyond the end of {len(array)} tensors")
    if position == len(array):
        array.append(x)
    array[position] = x
    return array


def tensor_array_to_tensor(
    input: Any, axis: int = 1, use_stack: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """An array's tensors joined or stacked, and the extent of each along the axis."""
    is_list = _is_list("tensor_array_to_tensor", input)
    joined = (stack if use_stack else concat)(input, axis)
    if is_list:
        return joined, upload(np.array([x.shape[axis] for x in input], np.int64))
    return joined, input.extents_along(axis).astype("int32")
