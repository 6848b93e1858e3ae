"""Batch, layer, group and instance norm, and their relatives."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, cast

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN, Shape
from sampan.engine.ops import elementwise, movement, normalization, reduction
from sampan.engine.ops.running import normalize_by_running, running_moments
from sampan.framework.framework import by_phase
from sampan.nn.functional.padding import LAYOUTS, along
from sampan.nn.functional.spatial import laid_out
from sampan.tensor import linalg
from sampan.tensor.arguments import ShapeLike, as_ints
from sampan.tensor.postponing import known
from sampan.tensor.variants import Function, aliased, deliver

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "normalize",
    "rms_norm",
]

_FORMATS = ("NC", *(layout for pair in LAYOUTS.values() for layout in pair))


@functools.lru_cache(maxsize=1024)
def _channels(caller: str, shape: Shape, data_format: str) -> tuple[int, Shape, Shape]:
    """The channel axis, the other axes, and the shape of one value for each channel."""
    if data_format not in _FORMATS:
        raise ValueError(f"{caller}: data_format must be one of {_FORMATS}, not {data_format!r}")
    if not 2 <= len(shape) <= 5:
        raise ValueError(f"{caller}: the input must have 2 to 5 dimensions, not {list(shape)}")
    axis = 1 if data_format[1] == "C" else len(shape) - 1
    known([shape[axis]])
    others = tuple(a for a in range(len(shape)) if a != axis)
    return axis, others, tuple(n if a == axis else 1 for a, n in enumerate(shape))


def _scaled(
    caller: str, x: Tensor, moments: Any, weight: Any, bias: Any, shape: Shape, epsilon: float
) -> Tensor:
    """`x` standardised by `moments`, then scaled and shifted by values that take on `shape`."""
    count = UNKNOWN if UNKNOWN in shape else math.prod(shape)
    weight = laid_out(caller, "the weight", weight, shape, count)
    bias = laid_out(caller, "the bias", bias, shape, count)
    return normalization.normalize(x, *moments, weight, bias, epsilon=epsilon)


def _stored(caller: str, mean: Any, variance: Any, shape: Shape, count: int) -> tuple[Any, Any]:
    return (
        laid_out(caller, "the running mean", mean, shape, count),
        laid_out(caller, "the running variance", variance, shape, count),
    )


@as_operator("batch_norm", first_only=True)
@aliased
def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardise each channel by the running statistics, or by the batch's, which then join them.

    `use_global_stats` chooses between the two; if it is None, `training` does.
    """
    running, affine = (running_mean, running_var), (weight, bias)
    by_running = not training if use_global_stats is None else use_global_stats
    moments_of = None if by_running or not x._type.size else normalization.moments
    return batch_norm_by(x, moments_of, running, affine, momentum, epsilon, data_format)


def batch_norm_by(
    x: Tensor,
    moments_of: Any,
    running: tuple[Tensor, Tensor],
    affine: tuple[Tensor | None, Tensor | None],
    momentum: float,
    epsilon: float,
    data_format: str,
) -> Tensor:
    """`batch_norm` by the statistics `moments_of(x, axes=...)`, or with None the running ones."""
    (running_mean, running_var), (weight, bias) = running, affine
    axis, others, shape = _channels("batch_norm", x._type.shape, data_format)

    def by_running() -> Tensor:
        trace = this_thread.trace
        if not trace.grad_enabled and trace.builder is None:
            vectors = (running_mean, running_var, weight, bias)
            return normalize_by_running(x, *vectors, shape=shape, epsilon=epsilon)
        moments = _stored("batch_norm", running_mean, running_var, shape, shape[axis])
        if trace.builder is None:
            # Copies, since a pass in training mode may come before this one's backward pass.
            moments = elementwise.assign(moments[0]), elementwise.assign(moments[1])
        return _scaled("batch_norm", x, moments, weight, bias, shape, epsilon)

    def by_batch() -> Tensor:
        old = _stored("batch_norm", running_mean, running_var, (shape[axis],), shape[axis])
        moments = moments_of(x, axes=others)
        y = _scaled("batch_norm", x, moments, weight, bias, shape, epsilon)
        mean, variance = running_moments(*old, *moments, momentum)
        overwrite(old[0], mean)
        overwrite(old[1], variance)
        return y

    return by_running() if moments_of is None else by_phase(by_batch, by_running)


@as_operator("layer_norm", first_only=True)
@aliased
def layer_norm(
    x: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-05,
    name: str | None = None,
) -> Tensor:
    """Standardise over the last axes, which must have `normalized_shape`."""
    shape = as_ints(normalized_shape)
    if not shape or known(x._type.shape[-len(shape) :]) != shape:
        raise ValueError(f"layer_norm: the shape {list(x.shape)} does not end in {list(shape)}")
    moments = normalization.moments(x, axes=tuple(range(x.ndim - len(shape), x.ndim)))
    return _scaled("layer_norm", x, moments, weight, bias, shape, epsilon)


@as_operator("rms_norm", first_only=True)
@aliased
def rms_norm(
    input: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    eps: float = 1e-05,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`input` over its root mean square on the last axes, times `weight`; and 1 over that root."""
    shape = as_ints(normalized_shape)
    if not shape or known(input._type.shape[-len(shape) :]) != shape:
        raise ValueError(f"rms_norm: the shape {list(input.shape)} does not end in {list(shape)}")
    wide, axes = elementwise.widen(input), tuple(range(input.ndim - len(shape), input.ndim))
    power = reduction.mean(elementwise.square(wide), axes=axes, keepdim=True)
    inverse = elementwise.rsqrt(power + eps)
    y = wide * inverse
    if weight is not None:
        y = y * laid_out("rms_norm", "the weight", weight, shape, math.prod(shape))
    y = y if y.dtype is input.dtype else elementwise.cast(y, dtype=input.dtype)
    return y, movement.squeeze(inverse, axes=axes)


def _also_weight_first(function: Function) -> Function:
    """Let `weight, bias, epsilon` follow two positional arguments, in PyTorch's order."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 2 and isinstance(args[2], Tensor | None):
            moved = zip(("weight", "bias", "epsilon")[: len(args) - 2], args[2:], strict=True)
            return function(*args[:2], **dict(moved), **kwargs)
        return function(*args, **kwargs)

    return cast(Function, call)


@_also_weight_first
@as_operator("group_norm", first_only=True)
@aliased
def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-05,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each sample's groups of channels."""
    axis, others, shape = _channels("group_norm", x._type.shape, data_format)
    if num_groups < 1 or shape[axis] % num_groups:
        raise ValueError(f"group_norm: {shape[axis]} channels cannot form {num_groups} groups")
    # By way of each channel's own moments, so that the large passes walk whole rows of channels.
    groups = (0, num_groups, shape[axis] // num_groups)  # to `reshape`, 0 keeps an extent
    spatial = normalization.moments(x, axes=others[1:])
    means, variances = (movement.reshape(z, shape=groups) for z in spatial)
    mean, between = normalization.moments(means, axes=(2,))
    variance = between + reduction.mean(variances, axes=(2,), keepdim=True)
    moments = [
        movement.reshape(movement.expand_like(z, means), shape=(0, *shape[1:]))
        for z in (mean, variance)
    ]
    return _scaled("group_norm", x, moments, weight, bias, shape, epsilon)


@as_operator("instance_norm", first_only=True)
@aliased
def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-05,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each channel of each sample by its own statistics, whatever is asked."""
    _, others, shape = _channels("instance_norm", x._type.shape, data_format)
    moments = normalization.moments(x, axes=others[1:])
    return _scaled("instance_norm", x, moments, weight, bias, shape, eps)


@aliased
def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 0.0001,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """x / (k + alpha * m) ** beta, where m is the mean square over `size` adjacent channels."""
    axis = _channels("local_response_norm", x._type.shape, data_format)[0]
    if size < 1 or x.ndim < 3:
        raise ValueError(
            f"local_response_norm: needs a positive size and 3 or more dimensions, but got {size} "
            f"and {list(x.shape)}"
        )
    widths = tuple((size // 2, (size - 1) // 2) if a == axis else (0, 0) for a in range(x.ndim))
    squares = movement.pad(elementwise.square(x), 0, widths=widths)
    shifts = (along(squares, axis, i, i + 1 - size or None) for i in range(size))
    return x / (functools.reduce(operator.add, shifts) * (alpha / size) + k) ** beta


@aliased
def normalize(
    x: Tensor,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`x` over its p-norm along `axis`, or over `epsilon` if that is larger."""
    wide = elementwise.widen(x)
    norm = linalg.vector_norm(wide, p, axis if x.ndim else None, keepdim=True)
    y = wide / elementwise.maximum(norm, epsilon)
    y = y if wide is x else elementwise.cast(y, dtype=x.dtype)
    return deliver(y, out)
