"""Arithmetic on several tensors, element by element."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan.engine.eager import inplace
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import activation, elementwise, rules
from sampan.engine.ops.elementwise import cast, isnan, where
from sampan.engine.ops.movement import reshape
from sampan.engine.ops.operation import Operation
from sampan.tensor.arguments import Number, as_ints
from sampan.tensor.misuse import clarified
from sampan.tensor.ops import as_float, stanh
from sampan.tensor.variants import (
    aliased,
    also_from_siblings,
    deliver,
    in_place,
    in_place_if,
    with_out,
)

__all__ = [
    "add", "add_", "add_n", "atan2", "bitwise_left_shift", "bitwise_left_shift_",
    "bitwise_right_shift", "bitwise_right_shift_", "broadcast_shape", "broadcast_shapes", "clamp",
    "clamp_", "clip", "clip_", "copysign", "copysign_", "div", "div_", "divide", "divide_",
    "floor_divide", "floor_divide_", "floor_mod", "floor_mod_", "fmax", "fmin", "heaviside",
    "hypot", "hypot_", "increment", "ldexp", "ldexp_", "lerp", "lerp_", "logaddexp", "maximum",
    "minimum", "mod", "mod_", "mul", "mul_", "multiply", "multiply_", "pow", "pow_", "remainder",
    "remainder_", "scale", "scale_", "sub", "sub_", "subtract", "subtract_", "true_divide",
]  # fmt: skip
__getattr__ = also_from_siblings(__name__)

Operand = Tensor | Number

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": activation.relu,
    "sigmoid": activation.sigmoid,
    "tanh": elementwise.tanh,
    "stanh": stanh,
}


def binary(op: Operation, meaning: str) -> Callable[..., Tensor]:
    """The public function for an operation on two operands."""

    def function(x: Tensor, y: Operand, name: str | None = None) -> Tensor:
        return op(x, y)

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = f"{meaning}, element by element, with broadcasting."
    return with_out(function)


floor_divide = binary(elementwise.floor_divide, "The quotient, rounded down")
maximum = binary(elementwise.maximum, "The larger of `x` and `y`, or NaN if either is")
minimum = binary(elementwise.minimum, "The smaller of `x` and `y`, or NaN if either is")
multiply = binary(elementwise.multiply, "The product")
remainder = binary(elementwise.remainder, "The remainder, with the sign of `y`")


@with_out
def atan2(x: Tensor, y: Operand, name: str | None = None) -> Tensor:
    """The angle of the point (y, x); that of integers is a float64."""
    if all(isinstance(z, Tensor) and z.dtype.is_integer for z in (x, y)):
        x, y = cast(x, dtype=dtypes.float64), cast(y, dtype=dtypes.float64)
    return elementwise.atan2(x, y)


@with_out
def copysign(x: Tensor, y: Operand, name: str | None = None) -> Tensor:
    """The magnitude of `x` with the sign of `y`, in the dtype of `x` if that is whole."""
    if x.dtype.kind == "i":
        return where(elementwise.copysign(1.0, y) < 0, -abs(x), abs(x))
    return elementwise.copysign(x, y) if x.dtype.is_float else elementwise.assign(x)


@with_out
def add(x: Tensor, y: Operand, name: str | None = None, *, alpha: Number = 1) -> Tensor:
    """x + alpha * y."""
    return elementwise.add(x, y if alpha == 1 else y * alpha)


@with_out
def subtract(x: Tensor, y: Operand, name: str | None = None, *, alpha: Number = 1) -> Tensor:
    """x - alpha * y."""
    return elementwise.subtract(x, y if alpha == 1 else y * alpha)


@with_out
def divide(
    x: Tensor, y: Operand, name: str | None = None, *, rounding_mode: str | None = None
) -> Tensor:
    """x / y, exact or rounded by "floor" or "trunc"."""
    if rounding_mode is None:
        return elementwise.divide(x, y)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"divide: rounding_mode must be floor or trunc, not {rounding_mode!r}")
    floored = elementwise.floor_divide(x, y)
    if rounding_mode == "floor":
        return floored
    if floored.dtype.is_float:
        return elementwise.trunc(x / y)
    return where((floored < 0) & (x % y != 0), floored + 1, floored)


@with_out
def true_divide(input: Tensor, other: Operand) -> Tensor:
    """input / other."""
    return elementwise.divide(input, other)


@with_out
def pow(x: Tensor, y: Operand, name: str | None = None) -> Tensor:
    """`x` to the power `y`."""
    if isinstance(y, float) and y.is_integer() and y >= 0 and x.dtype.is_integer:
        y = int(y)
    return x**y


def _single(value: Any, what: str) -> Any:
    """A number, or a tensor of one element without its axes."""
    if not isinstance(value, Tensor) or value.ndim == 0:
        return value
    if not rules.agree(value._type.size, 1):
        raise ValueError(f"{what} must have one element, but has shape {list(value.shape)}")
    return reshape(value, shape=())


def scale(
    x: Tensor,
    scale: Operand = 1.0,
    bias: Number = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """x * scale + bias, or (x + bias) * scale, in the dtype of `x`; then the activation `act`."""
    terms = [_single(scale, "scale: the scale"), bias]
    result = x
    if x.dtype.kind not in "fc":
        terms = [int(n) if isinstance(n, float) and n.is_integer() else n for n in terms]
        if not all(isinstance(n, int) for n in terms):
            result = cast(x, dtype=dtypes.float64)
    factor, offset = terms
    if not isinstance(offset, Tensor) and offset == 0:
        result = result * factor
    else:
        result = result * factor + offset if bias_after_scale else (result + offset) * factor
    if result.dtype is not x.dtype:
        result = cast(result, dtype=x.dtype)
    if act is not None and act not in _ACTIVATIONS:
        raise NotImplementedError(f"scale: act must be one of {list(_ACTIVATIONS)}, not {act!r}")
    return result if act is None else _ACTIVATIONS[act](result)


def _is_float(value: Any) -> bool:
    return value.dtype.is_float if isinstance(value, Tensor) else isinstance(value, float)


@with_out
def clip(
    x: Tensor, min: Operand | None = None, max: Operand | None = None, name: str | None = None
) -> Tensor:
    """`x` held between two bounds, each a number, a tensor of one element or None."""
    low, high = _single(min, "clip: min"), _single(max, "clip: max")
    if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
        raise ValueError(f"clip: min {low} is greater than max {high}")
    if x.dtype.is_integer and (_is_float(low) or _is_float(high)):
        x = as_float(x)
    lowest, highest = dtypes.lowest(x.dtype), dtypes.highest(x.dtype)
    # A bound beyond an integer dtype's range would wrap round.
    if low is None or (type(low) is int and low < lowest):
        low = lowest
    if high is None or (type(high) is int and high > highest):
        high = highest
    return elementwise.clip(x, low, high)


@clarified
def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """The sum of tensors of one shape."""
    terms = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    shapes = [list(x.shape) for x in terms]
    if not terms or not all(same_shape(x, terms[0]) for x in terms):
        raise ValueError(f"add_n: expected tensors of one shape, but got shapes {shapes}")
    return functools.reduce(elementwise.add, terms) if terms[1:] else elementwise.assign(terms[0])


def same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors can have one shape, once unknown extents are known."""
    return x.ndim == y.ndim and all(map(rules.agree, x._type.shape, y._type.shape))


@clarified
def increment(x: Tensor, value: Number = 1.0, name: str | None = None) -> Tensor:
    """Add `value` in place to a tensor of one element."""
    _single(x, "increment: the tensor")
    return inplace.modify(x, scale, 1.0, value)


@aliased
def lerp(x: Tensor, y: Tensor, weight: Operand, name: str | None = None) -> Tensor:
    """The point `weight` of the way from `x` to `y`."""
    return x + (y - x) * weight


@aliased
def fmax(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The larger of `x` and `y`, passing over NaN."""
    return where((x >= y) | isnan(y), x, y)


@aliased
def fmin(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The smaller of `x` and `y`, passing over NaN."""
    return where((x <= y) | isnan(y), x, y)


def heaviside(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """0 where `x` is negative, 1 where it is positive, and `y` where it is zero."""
    return where(x == 0, y, where(x < 0, 0, elementwise.sign(x)))


def hypot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """sqrt(x**2 + y**2), without overflow on the way."""
    x, y = abs(as_float(x)), abs(as_float(y))
    large, small = elementwise.maximum(x, y), elementwise.minimum(x, y)
    ratio = small / where((large == 0) | (large == math.inf), math.inf, large)
    endless = (x == math.inf) | (y == math.inf)
    return where(endless, math.inf, large * elementwise.sqrt(1 + ratio * ratio))


def logaddexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """log(exp(x) + exp(y)), without overflow."""
    x, y = as_float(x), as_float(y)
    ordered = x > y
    large, small = where(ordered, x, y), where(ordered, y, x)
    gap = where(elementwise.isinf(large) & (x == y), 0, small - large)
    return large + elementwise.log1p(elementwise.exp(gap))


@clarified
def ldexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x * 2**y."""
    x = as_float(x)
    dtype = dtypes.common_dtype(x.dtype, y.dtype)
    return x * elementwise.power(2.0, cast(y, dtype=dtype))


def bitwise_left_shift(
    x: Tensor,
    y: Tensor,
    is_arithmetic: bool = True,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The bits of `x` moved `y` places up; arithmetic and logical shifts agree in this."""
    return deliver(elementwise.left_shift(x, y), out)


def bitwise_right_shift(
    x: Tensor,
    y: Tensor,
    is_arithmetic: bool = True,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The bits of `x` moved `y` places down, filling with the sign bit or else with zeros."""
    if is_arithmetic or x.dtype.kind != "i":
        return deliver(elementwise.right_shift(x, y), out)
    unsigned = dtypes.BY_LABEL[f"u{x.dtype.label}"]
    shifted = elementwise.right_shift(cast(x, dtype=unsigned), cast(y, dtype=unsigned))
    return deliver(cast(shifted, dtype=x.dtype), out)


def broadcast_shapes(*shapes: Sequence[int]) -> list[int]:
    """The shape that all of `shapes` broadcast to."""
    return list(rules.broadcast_shape((), *map(as_ints, shapes)))


def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[int]:
    """The shape that two shapes broadcast to."""
    return broadcast_shapes(x_shape, y_shape)


def _keeps_dtype(x: Tensor, *_: Any, rounding_mode: str | None = None, **__: Any) -> bool:
    return x.dtype.kind in "fc" or rounding_mode is not None


add_ = in_place(add)
bitwise_left_shift_ = in_place(bitwise_left_shift)
bitwise_right_shift_ = in_place(bitwise_right_shift)
clip_ = in_place(clip)
copysign_ = in_place(copysign)
divide_ = in_place_if(_keeps_dtype, divide)
floor_divide_ = in_place(floor_divide)
hypot_ = in_place(hypot)
ldexp_ = in_place(ldexp)
lerp_ = in_place(lerp)
multiply_ = in_place(multiply)
pow_ = in_place(pow)
remainder_ = in_place(remainder)
scale_ = in_place(scale)
subtract_ = in_place(subtract)

clamp, clamp_ = clip, clip_
div, div_ = divide, divide_
floor_mod, floor_mod_ = mod, mod_ = remainder, remainder_
mul, mul_ = multiply, multiply_
sub, sub_ = subtract, subtract_
