"""Tensor arrays, which in dynamic mode are lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, upload
from sampan.framework.framework import in_dynamic_mode
from sampan.tensor.arguments import as_int
from sampan.tensor.joining import concat, stack

__all__ = ["array_length", "array_read", "array_write", "create_array", "tensor_array_to_tensor"]


def _listed(caller: str, array: Any) -> list[Tensor]:
    if not in_dynamic_mode():
        raise NotImplementedError(f"{caller}: a static program has no tensor arrays")
    if not isinstance(array, list):
        raise AssertionError(f"{caller}: the array must be a list, not a {type(array).__name__}")
    return array


def create_array(dtype: Any, initialized_list: Sequence[Tensor] | None = None) -> list[Tensor]:
    """An array that is empty, or that starts with some tensors."""
    items = () if initialized_list is None else initialized_list
    if not isinstance(items, list | tuple) or not all(isinstance(x, Tensor) for x in items):
        raise TypeError(f"create_array: expected a list of tensors, but got {items!r}")
    return _listed("create_array", list(items))


def array_length(array: list[Tensor]) -> int:
    """How many tensors an array holds."""
    return len(_listed("array_length", array))


def array_read(array: list[Tensor], i: Tensor) -> Tensor:
    """The tensor at a position."""
    return _listed("array_read", array)[as_int(i, "array_read: the index")]


def array_write(x: Tensor, i: Tensor, array: list[Tensor] | None = None) -> list[Tensor]:
    """The array, or a new one, with `x` put at a position or just after the last."""
    array = _listed("array_write", [] if array is None else array)
    position = as_int(i, "array_write: the index")
    if position > len(array):
        raise AssertionError(f"array_write: {position} is beyond the end of {len(array)} tensors")
    if position == len(array):
        array.append(x)
    array[position] = x
    return array


def tensor_array_to_tensor(
    input: list[Tensor], axis: int = 1, use_stack: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """An array's tensors joined or stacked, and the extent of each along the axis."""
    joined = (stack if use_stack else concat)(_listed("tensor_array_to_tensor", input), axis)
    return joined, upload(np.array([x.shape[axis] for x in input], np.int64))
