"""Comparisons, and logical and bitwise functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import complex as parts
from sampan.engine.ops import creation, elementwise, reduction, rules
from sampan.engine.ops.operation import Operation
from sampan.tensor.math import binary, same_shape
from sampan.tensor.misuse import clarified
from sampan.tensor.ops import as_float, unary
from sampan.tensor.variants import (
    aliased,
    also_from_siblings,
    deliver,
    in_place,
    in_place_if,
    with_out,
)

__all__ = [
    "allclose", "bitwise_and", "bitwise_and_", "bitwise_invert", "bitwise_invert_", "bitwise_not",
    "bitwise_not_", "bitwise_or", "bitwise_or_", "bitwise_xor", "bitwise_xor_", "eq", "equal",
    "equal_", "equal_all", "ge", "greater", "greater_equal", "greater_equal_", "greater_than",
    "greater_than_", "gt", "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "isreal", "le", "less", "less_", "less_equal", "less_equal_", "less_than", "less_than_",
    "logical_and", "logical_and_", "logical_not", "logical_not_", "logical_or", "logical_or_",
    "logical_xor", "logical_xor_", "lt", "ne", "not_equal", "not_equal_", "signbit",
]  # fmt: skip
__getattr__ = also_from_siblings(__name__)

equal = binary(elementwise.equal, "x == y")
not_equal = binary(elementwise.not_equal, "x != y")
less_than = binary(elementwise.less_than, "x < y")
less_equal = binary(elementwise.less_equal, "x <= y")
greater_than = binary(elementwise.greater_than, "x > y")
greater_equal = binary(elementwise.greater_equal, "x >= y")
logical_and = binary(elementwise.logical_and, "Whether both are non-zero")
logical_or = binary(elementwise.logical_or, "Whether either is non-zero")
logical_xor = binary(elementwise.logical_xor, "Whether exactly one is non-zero")
logical_not = unary(elementwise.logical_not, "The logical negation")
isfinite = unary(elementwise.isfinite, "The finiteness")
isinf = unary(elementwise.isinf, "The infiniteness")
isnan = unary(elementwise.isnan, "A test for NaN")


def _bitwise(op: Operation) -> Callable[..., Tensor]:
    def function(
        x: Tensor, y: Tensor, out: Tensor | None = None, name: str | None = None
    ) -> Tensor:
        return deliver(op(x, y), out)

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = f"The {op.name.replace('_', ' ')} of integers or truth values."
    return aliased(function)


bitwise_and = _bitwise(elementwise.bitwise_and)
bitwise_or = _bitwise(elementwise.bitwise_or)
bitwise_xor = _bitwise(elementwise.bitwise_xor)


@aliased
def bitwise_not(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """Every bit flipped."""
    return deliver(elementwise.bitwise_not(x), out)


def isposinf(x: Tensor, name: str | None = None) -> Tensor:
    """Where `x` is positive infinity."""
    return x == math.inf


def isneginf(x: Tensor, name: str | None = None) -> Tensor:
    """Where `x` is negative infinity."""
    return x == -math.inf


def isreal(x: Tensor, name: str | None = None) -> Tensor:
    """Where `x` has no imaginary part."""
    return parts.imag(x) == 0


def signbit(x: Tensor, name: str | None = None) -> Tensor:
    """Where the sign bit is set, which it is in -0.0 too."""
    return elementwise.copysign(1.0, as_float(x)) < 0


@with_out
def isclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Where |x - y| <= atol + rtol * |y|."""
    x, y = (
        elementwise.widen(z) if z.dtype.kind in "fc" else elementwise.cast(z, dtype=dtypes.float64)
        for z in (x, y)
    )
    gap = abs(x - y)
    close = (x == y) | (elementwise.isfinite(gap) & (gap <= abs(y) * rtol + atol))
    return close | (elementwise.isnan(x) & elementwise.isnan(y)) if equal_nan else close


@aliased
def allclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return reduction.all_(isclose(x, y, rtol, atol, equal_nan), axes=None, keepdim=False)


@clarified
def equal_all(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Whether two tensors have the same shape and elements."""
    if not same_shape(x, y):
        return creation.full(False, shape=(), dtype=dtypes.bool_)
    return reduction.all_(x == y, axes=None, keepdim=False)


def _answering_in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The variant that makes its first argument the bool result, which must have its shape."""

    def fits(x: Tensor, *others: Any, **named: Any) -> bool:
        for y in (*others, *named.values()):
            if isinstance(y, Tensor):
                rules.require_broadcast(y._type.shape, x._type.shape, "in place, an operand")
        return x.dtype is dtypes.bool_

    return in_place_if(fits, function)


# Unlike the functions above, these have no `out` before their `name`.
bitwise_and_ = in_place(binary(elementwise.bitwise_and, "x & y"))
bitwise_not_ = in_place(unary(elementwise.bitwise_not, "The complement"))
bitwise_or_ = in_place(binary(elementwise.bitwise_or, "x | y"))
bitwise_xor_ = in_place(binary(elementwise.bitwise_xor, "x ^ y"))
equal_ = _answering_in_place(equal)
greater_equal_ = _answering_in_place(greater_equal)
greater_than_ = _answering_in_place(greater_than)
less_equal_ = _answering_in_place(less_equal)
less_than_ = _answering_in_place(less_than)
logical_and_ = _answering_in_place(logical_and)
logical_not_ = _answering_in_place(logical_not)
logical_or_ = _answering_in_place(logical_or)
logical_xor_ = _answering_in_place(logical_xor)
not_equal_ = _answering_in_place(not_equal)

bitwise_invert, bitwise_invert_ = bitwise_not, bitwise_not_
eq, ne, le, ge = equal, not_equal, less_equal, greater_equal
lt = less = less_than
gt = greater = greater_than
less_ = less_than_
