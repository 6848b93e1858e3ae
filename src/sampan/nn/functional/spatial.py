"""Layouts, strides and paddings, as convolution, pooling and the norms let them be spelled."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN, Shape
from sampan.engine.ops import movement
from sampan.engine.ops.windows import channels_last
from sampan.nn.functional.padding import LAYOUTS
from sampan.tensor.arguments import as_ints, as_number


def frozen(value: Any) -> Any:
    """An argument as plain numbers in tuples, so that what is parsed from it can be cached."""
    if type(value) is int or value is None or type(value) is str:
        return value
    if isinstance(value, list | tuple):
        return tuple([n if type(n) is int else _frozen_entry(n) for n in value])
    if isinstance(value, Tensor | np.ndarray) and value.ndim:
        return frozen(value.tolist())
    return as_number(value)


def _frozen_entry(entry: Any) -> Any:
    return as_number(entry) if isinstance(entry, Tensor) and entry.size == 1 else frozen(entry)


def per_axis(caller: str, what: str, value: Any, rank: int) -> Shape:
    """One integer for each spatial axis, from one for all or from a list."""
    if not isinstance(value, list | tuple | Tensor | np.ndarray):
        return as_ints(value, f"{caller}: {what}") * rank
    values = as_ints(value, f"{caller}: {what}")
    if len(values) != rank:
        raise ValueError(f"{caller}: {what} needs {rank} values, but got {list(values)}")
    return values


def is_channels_last(caller: str, data_format: str, rank: int) -> bool:
    """Which of its two layouts an operation over `rank` spatial axes is asked for."""
    layouts = LAYOUTS[rank + 2]
    if data_format not in layouts:
        raise ValueError(f"{caller}: data_format must be one of {layouts}, not {data_format!r}")
    return data_format == layouts[1]


def parse_padding(caller: str, padding: Any, rank: int, last: bool) -> movement.Widths | str:
    """ "SAME", or the (before, after) of each spatial axis, from a frozen padding."""
    if isinstance(padding, str):
        if padding.upper() not in ("SAME", "VALID"):
            raise ValueError(f"{caller}: padding must be 'SAME' or 'VALID', not {padding!r}")
        return "SAME" if padding.upper() == "SAME" else ((0, 0),) * rank
    if isinstance(padding, tuple) and padding and isinstance(padding[0], tuple):
        pairs = [per_axis(caller, "a pair of widths", pair, 2) for pair in padding]
        if len(pairs) != rank + 2 or any(pairs.pop(-1 if last else 1) + pairs.pop(0)):
            raise ValueError(
                f"{caller}: padding {padding} must have {rank + 2} pairs, with zeros for the batch "
                "and the channels"
            )
        padding = sum(pairs, ())
    if isinstance(padding, tuple) and len(padding) == 2 * rank:
        flat = per_axis(caller, "padding", padding, 2 * rank)
        return tuple(zip(flat[::2], flat[1::2], strict=True))
    return tuple((n, n) for n in per_axis(caller, "padding", padding, rank))


def require_rank(caller: str, x: Tensor, ndim: int) -> None:
    """Refuse an input with another number of axes."""
    if x.ndim != ndim:
        raise ValueError(f"{caller}: the input must have {ndim} dimensions, not {list(x.shape)}")


def to_channels_first(x: Tensor) -> Tensor:
    """An [N, ..., C] tensor seen as [N, C, ...]."""
    return movement.transpose(x, axes=(0, x.ndim - 1, *range(1, x.ndim - 1)))


def to_channels_last(x: Tensor) -> Tensor:
    """An [N, C, ...] tensor seen as [N, ..., C]."""
    return movement.transpose(x, axes=channels_last(x.ndim))


def laid_out(caller: str, what: str, values: Any, shape: Shape, count: int) -> Any:
    """A weight or statistic of `count` elements in `shape`, ready to broadcast; None stays None."""
    if values is None:
        return None
    if UNKNOWN != count != values._type.size != UNKNOWN:
        raise ValueError(f"{caller}: {what} needs {count} elements, but has {list(values.shape)}")
    return values if values._type.shape == shape else movement.reshape(values, shape=shape)
