"""The many ways in which Paddle lets a shape, an axis or a number be spelled."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, host_array
from sampan.tensor.postponing import NotYetKnown, Symbolic

Number = bool | int | float
IntLike = int | Tensor
ShapeLike = IntLike | Sequence[IntLike]
AxesLike = ShapeLike | None


def as_number(value: Any) -> Any:
    """A Python number, also from a tensor of one element, whose value is then computed."""
    if isinstance(value, Tensor):
        value = host_array(value)
    elif isinstance(value, Symbolic):
        raise NotYetKnown(f"{value!r} is not known until the program runs")
    return value.item() if isinstance(value, np.ndarray | np.generic) else value


def as_int(value: Any, what: str = "an axis or extent") -> int:
    """An int, from anything that holds exactly one."""
    if type(value) is int:
        return value
    try:
        return operator.index(as_number(value))
    except (TypeError, ValueError):
        raise TypeError(f"{what} must be an integer, but got {value!r}") from None


def as_ints(values: Any, what: str = "an axis or extent") -> tuple[int, ...]:
    """A tuple of ints, from one int, a sequence of them, or a tensor."""
    if isinstance(values, Tensor):
        values = host_array(values)
    if isinstance(values, np.ndarray):
        values = values.ravel().tolist()
    if isinstance(values, list | tuple | range):
        return tuple([n if type(n) is int else as_int(n, what) for n in values])
    return (as_int(values, what),)


def as_axes(axis: Any) -> tuple[int, ...] | None:
    """The `axes` attribute of a reduction; None and an empty list both mean all axes."""
    return None if axis is None else as_ints(axis, "an axis") or None
