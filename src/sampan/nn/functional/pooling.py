"""Pooling with a sliding window, in one to three dimensions."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import Shape, tensor_type
from sampan.engine.ops import creation, elementwise, indexing, movement, pooling
from sampan.engine.ops.window_geometry import tap_positions, window_sizes
from sampan.engine.ops.windows import Sliding
from sampan.nn.functional import spatial
from sampan.nn.functional.adaptive_pooling import *  # noqa: F403  Paddle keeps these here
from sampan.nn.functional.spatial import frozen, per_axis
from sampan.tensor.arguments import as_ints
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]


class _Window(NamedTuple):
    kernel: Shape
    sliding: Sliding
    channels_last: bool


@functools.lru_cache(maxsize=1024)
def _parse(
    caller: str, rank: int, kernel: Any, stride: Any, padding: Any, ceil_mode: bool, layout: str
) -> _Window:
    last = spatial.is_channels_last(caller, layout, rank)
    if ceil_mode and isinstance(padding, str) and padding.upper() == "VALID":
        raise ValueError(f"{caller}: padding 'VALID' cannot be combined with ceil_mode")
    kernel = per_axis(caller, "kernel_size", kernel, rank)
    strides = kernel if stride is None else per_axis(caller, "stride", stride, rank)
    if min(*kernel, *strides) < 1:
        raise ValueError(
            f"{caller}: kernel {list(kernel)} and stride {list(strides)} must be positive"
        )
    widths = spatial.parse_padding(caller, padding, rank, last)
    return _Window(kernel, Sliding(strides, widths, (1,) * rank, bool(ceil_mode)), last)


@functools.lru_cache(maxsize=1024)
def _cropped(window: _Window, extents: Shape) -> Shape:
    """The kernel, cut down to the padded input where it overhangs that by less than a stride."""
    kernel, sliding, _ = window
    rooms = [
        n + sum(pair) for n, pair in zip(extents, sliding.widths(extents, kernel), strict=True)
    ]
    axes = zip(extents, rooms, kernel, sliding.strides, strict=True)
    return tuple(room if n > 0 and 0 < k - room < s else k for n, room, k, s in axes)


def _start(
    kind: str,
    rank: int,
    x: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    layout: str,
) -> tuple[Tensor, Shape, Sliding, bool]:
    """The input with its channels first, the kernel and its movement, and the layout asked for."""
    caller = f"{kind}_pool{rank}d"
    window = _parse(
        caller, rank, frozen(kernel), frozen(stride), frozen(padding), ceil_mode, layout
    )
    spatial.require_rank(caller, x, rank + 2)
    x = spatial.to_channels_first(x) if window.channels_last else x
    return x, _cropped(window, x._type.shape[2:]), window.sliding, window.channels_last


def pool_maxima(
    rank: int,
    x: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str,
) -> Any:
    """Max pooling over `rank` spatial axes."""
    x, kernel, sliding, last = _start(
        "max", rank, x, kernel_size, stride, padding, ceil_mode, data_format
    )
    if return_mask and last:
        raise ValueError(f"max_pool{rank}d: return_mask needs channels first, not {data_format}")
    y, taps = pooling.max_pool(x, kernel=kernel, sliding=sliding)
    if return_mask:
        return y, tap_positions(taps, x, kernel=kernel, sliding=sliding)
    return spatial.to_channels_last(y) if last else y


def pool_averages(
    rank: int,
    x: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    exclusive: bool,
    divisor: float | None,
    data_format: str,
) -> Tensor:
    """Average pooling over `rank` spatial axes."""
    if divisor is not None and divisor <= 0:
        raise ValueError(f"avg_pool{rank}d: divisor_override must be positive, but got {divisor}")
    x, kernel, sliding, last = _start(
        "avg", rank, x, kernel_size, stride, padding, ceil_mode, data_format
    )
    wide = elementwise.widen(x)
    total = pooling.sum_pool(wide, kernel=kernel, sliding=sliding)
    if divisor is None and (ceil_mode or (exclusive and sliding.padding != ((0, 0),) * rank)):
        y = total / window_sizes(wide._type, kernel=kernel, sliding=sliding, padded=not exclusive)
    else:
        y = total * (1 / (divisor or math.prod(kernel)))
    y = y if wide is x else elementwise.cast(y, dtype=x.dtype)
    return spatial.to_channels_last(y) if last else y


def pool_norms(
    rank: int,
    x: Tensor,
    norm_type: float,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    data_format: str,
) -> Tensor:
    """Power-sum pooling over `rank` spatial axes."""
    if norm_type == 0:
        raise ValueError(f"lp_pool{rank}d: norm_type cannot be 0")
    if norm_type == math.inf:
        return pool_maxima(rank, x, kernel_size, stride, padding, False, ceil_mode, data_format)
    x, kernel, sliding, last = _start(
        "lp", rank, x, kernel_size, stride, padding, ceil_mode, data_format
    )
    y = pooling.sum_pool(x**norm_type, kernel=kernel, sliding=sliding) ** (1 / norm_type)
    return spatial.to_channels_last(y) if last else y


@postponable
def unpool_maxima(
    rank: int,
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    data_format: str,
    output_size: Any,
) -> Tensor:
    """The partial inverse of max pooling over `rank` spatial axes."""
    caller = f"max_unpool{rank}d"
    kernel, sliding, last = _parse(
        caller, rank, frozen(kernel_size), frozen(stride), frozen(padding), False, data_format
    )
    spatial.require_rank(caller, x, rank + 2)
    if last or known(x.shape) != known(indices.shape):
        raise ValueError(
            f"{caller}: needs channels first and an index for each value, but got {data_format}, "
            f"{list(x.shape)} and {list(indices.shape)}"
        )
    batch, channels, *extents = x.shape
    if output_size is None:
        widths = sliding.widths(tuple(extents), kernel)
        axes = zip(extents, sliding.strides, kernel, widths, strict=True)
        size = tuple((n - 1) * s + k - sum(pair) for n, s, k, pair in axes)
    else:
        size = per_axis(caller, "output_size", as_ints(output_size)[-rank:], rank)
    zeros = creation.zeros_like(tensor_type((batch, channels, math.prod(size)), x.dtype))
    where, values = (movement.flatten(z, first=2, last=-1) for z in (indices, x))
    bounds = indexing.Bounds(caller, ValueError, wraps=False)
    flat = indexing.put_along(zeros, where, values, axis=2, combine="set", bounds=bounds)
    return movement.reshape(flat, shape=(batch, channels, *size))


@aliased
def max_pool1d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """The maximum of each window over sequences, and if `return_mask` its flat position."""
    return pool_maxima(1, x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL")


@aliased
def avg_pool1d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """The mean of each window over sequences; padding is not counted if `exclusive`."""
    return pool_averages(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL")


@aliased
def lp_pool1d(
    x: Tensor,
    norm_type: float,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """sum(x ** p) ** (1 / p) of each window over sequences, where p is `norm_type`."""
    return pool_norms(1, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


@aliased
def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    data_format: str = "NCL",
    output_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with the values of `x` at the positions that `max_pool1d` returned."""
    return unpool_maxima(1, x, indices, kernel_size, stride, padding, data_format, output_size)


@aliased
def max_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window over images, and if `return_mask` its flat position."""
    return pool_maxima(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@aliased
def avg_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window over images; padding is not counted if `exclusive`."""
    return pool_averages(
        2, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format
    )


@aliased
def lp_pool2d(
    x: Tensor,
    norm_type: float,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """sum(x ** p) ** (1 / p) of each window over images, where p is `norm_type`."""
    return pool_norms(2, x, norm_type, kernel_size, stride, padding, ceil_mode, data_format)


@aliased
def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    data_format: str = "NCHW",
    output_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with the values of `x` at the positions that `max_pool2d` returned."""
    return unpool_maxima(2, x, indices, kernel_size, stride, padding, data_format, output_size)


@aliased
def max_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window over volumes, and if `return_mask` its flat position."""
    return pool_maxima(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@aliased
def avg_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window over volumes; padding is not counted if `exclusive`."""
    return pool_averages(
        3, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format
    )


@aliased
def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    data_format: str = "NCDHW",
    output_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with the values of `x` at the positions that `max_pool3d` returned."""
    return unpool_maxima(3, x, indices, kernel_size, stride, padding, data_format, output_size)
