"""Operations that make values from nothing: constants, ranges and random numbers."""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.ir import build, dtypes, views
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Node, const, elementwise
from sampan.engine.ir.types import Shape, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.operation import operation


def _infer_new(*_: Any, shape: Shape, dtype: DType) -> TensorType:
    if any(extent < 0 for extent in shape):
        raise ValueError(f"a shape cannot have negative extents, but got {list(shape)}")
    return tensor_type(shape, dtype)


@operation(_infer_new, widens=False)
def full(value: Node, *, shape: Shape, dtype: DType) -> Node:
    return build.broadcast(build.reshape(value.cast(dtype), ()), shape)


@operation(lambda like, value, *, dtype: like.with_dtype(dtype), widens=False)
def full_like(like: Node, value: Node, *, dtype: DType) -> Node:
    return build.broadcast(build.reshape(value.cast(dtype), ()), like.shape)


@operation(rules.same_type, widens=False)
def zeros_like(like: Node) -> Node:
    return const(0, like.dtype, like.shape)


@operation(lambda start, step, *, count, dtype: tensor_type((count,), dtype))
def arange(start: Node, step: Node, *, count: int, dtype: DType) -> Node:
    wide = dtypes.float64 if "f" in start.dtype.kind + step.dtype.kind else dtypes.int64
    return build.iota((count,), (1,)).cast(wide) * step.cast(wide) + start.cast(wide)


def _infer_coordinates(like: TensorType, *, axis: int) -> TensorType:
    axis = rules.axis_index(axis, like.ndim)
    return tensor_type(tuple(n if a == axis else 1 for a, n in enumerate(like.shape)), dtypes.int64)


@operation(_infer_coordinates)
def coordinates(like: Node, *, axis: int) -> Node:
    """The positions along one axis, shaped to broadcast against `like`."""
    return build.coordinate(like.shape, rules.axis_index(axis, like.ndim))


# Random numbers are a hash of a key and the element's logical position, so they depend neither on
# layout nor on threads, and every back end draws the same ones. Keys come from eager/generator.py.


def _scramble(x: Node) -> Node:
    x = (x ^ (x >> 16)) * 0x9E3779B1
    x = (x ^ (x >> 15)) * 0xB504F333
    return x ^ (x >> 16)


def random_bits(key: Node, shape: Shape, stream: int = 0) -> Node:
    """32 random bits for each element; other `stream`s give independent ones for the same key."""
    position = build.iota(shape, views.dense_strides(shape))
    first = _scramble(key.cast(dtypes.uint32) + stream)
    second = _scramble((key >> 32).cast(dtypes.uint32) + first)
    if math.prod(shape) > 1 << 32:
        second = second + _scramble((position >> 32).cast(dtypes.uint32))
    return _scramble(_scramble(position.cast(dtypes.uint32) + first) ^ second)


def _wide_bits(key: Node, shape: Shape, stream: int) -> Node:
    high, low = (random_bits(key, shape, 2 * stream + half).cast(dtypes.uint64) for half in (0, 1))
    return elementwise("shl", high, 32) | low


def unit_interval(key: Node, shape: Shape, dtype: DType, stream: int = 0) -> Node:
    """Uniform numbers in [0, 1), in float64 if `dtype` is that and otherwise in float32."""
    if dtype is dtypes.float64:
        return (_wide_bits(key, shape, stream) >> 11).cast(dtypes.int64).cast(dtype) * 2.0**-53
    digits = {dtypes.bfloat16: 8, dtypes.float16: 11}.get(dtype, 24)  # so none rounds up to 1
    bits = random_bits(key, shape, stream) >> 32 - digits
    return bits.cast(dtypes.int32).cast(dtypes.float32) * 2.0**-digits


def _infer_random_float(like: TensorType, *_: TensorType) -> TensorType:
    rules.require_kind(like, "f", "the result")
    return rules.same_type(like)


@operation(_infer_random_float, widens=False)
def uniform(like: Node, key: Node, low: Node, high: Node) -> Node:
    unit = unit_interval(key, like.shape, like.dtype)
    low, high = low.cast(unit.dtype), high.cast(unit.dtype)
    return unit * (high - low) + low


@operation(_infer_random_float, widens=False)
def gaussian(like: Node, key: Node, mean: Node, std: Node) -> Node:
    dtype = dtypes.widened(like.dtype)
    radius = build.sqrt(-2 * build.log(1 - unit_interval(key, like.shape, dtype)))
    angle = unit_interval(key, like.shape, dtype, stream=1) * (2 * math.pi)
    return radius * elementwise("cos", angle) * std.cast(dtype) + mean.cast(dtype)


@operation(rules.same_type, widens=False)
def randint(like: Node, key: Node, low: Node, high: Node) -> Node:
    low, high = low.cast(dtypes.int64), high.cast(dtypes.int64)
    step = elementwise("rem", _wide_bits(key, like.shape, 0), (high - low).cast(dtypes.uint64))
    return step.cast(dtypes.int64) + low


@operation(rules.float_only)
def dropout(x: Node, key: Node, rate: Node, gain: Node, *, shared_axes: Shape = ()) -> Node:
    """Zero with probability `rate`, else `x * gain`; one draw serves all along `shared_axes`."""
    shape = tuple(1 if axis in shared_axes else n for axis, n in enumerate(x.shape))
    dropped = unit_interval(key, shape, dtypes.float32) < rate.cast(dtypes.float32)
    return build.select(dropped, 0, x * gain.cast(x.dtype))


# The same key draws the same mask again, so none is stored.
dropout.derive(
    x=lambda g, key, rate, gain, shared_axes: dropout(g, key, rate, gain, shared_axes=shared_axes)
)
