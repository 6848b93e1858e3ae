"""Functions of one tensor, element by element."""

from __future__ import annotations

import math
from collections.abc import Callable

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import activation, elementwise, rules
from sampan.engine.ops import complex as parts
from sampan.engine.ops.complex_parts import from_parts
from sampan.engine.ops.elementwise import cast, where
from sampan.engine.ops.operation import Operation
from sampan.tensor.misuse import clarified
from sampan.tensor.variants import in_place, with_out

__all__ = [
    "abs", "abs_", "acos", "acos_", "acosh", "acosh_", "angle", "asin", "asin_", "asinh", "asinh_",
    "atan", "atan_", "atanh", "atanh_", "ceil", "ceil_", "conj", "cos", "cos_", "cosh", "cosh_",
    "deg2rad", "erf", "erf_", "exp", "exp_", "expm1", "expm1_", "floor", "floor_", "frac", "frac_",
    "imag", "log", "log1p", "log1p_", "log2", "log2_", "log10", "log10_", "log_", "logit", "logit_",
    "nan_to_num", "nan_to_num_", "neg", "neg_", "negative", "positive", "rad2deg", "real",
    "reciprocal", "reciprocal_", "round", "round_", "rsqrt", "rsqrt_", "sgn", "sigmoid", "sigmoid_",
    "sign", "sin", "sin_", "sinc", "sinc_", "sinh", "sinh_", "sqrt", "sqrt_", "square", "square_",
    "stanh", "tan", "tan_", "tanh", "tanh_", "trunc", "trunc_",
]  # fmt: skip


def as_float(x: Tensor) -> Tensor:
    """`x`, in float32 if it holds integers or truth values."""
    return x if x.dtype.kind in "fc" else cast(x, dtype=dtypes.float32)


def unary(op: Operation, meaning: str, label: str | None = None) -> Callable[..., Tensor]:
    """The public function for an operation on one tensor."""

    def function(x: Tensor, name: str | None = None) -> Tensor:
        return op(x)

    function.__name__ = function.__qualname__ = label or op.name
    function.__doc__ = f"{meaning} of each element."
    return with_out(function)


abs = unary(elementwise.absolute, "The magnitude")
acos = unary(elementwise.acos, "The inverse cosine")
acosh = unary(elementwise.acosh, "The inverse hyperbolic cosine")
asin = unary(elementwise.asin, "The inverse sine")
asinh = unary(elementwise.asinh, "The inverse hyperbolic sine")
atan = unary(elementwise.atan, "The inverse tangent")
atanh = unary(elementwise.atanh, "The inverse hyperbolic tangent")
ceil = unary(elementwise.ceil, "The ceiling")
conj = unary(parts.conj, "The complex conjugate")
cos = unary(elementwise.cos, "The cosine")
cosh = unary(elementwise.cosh, "The hyperbolic cosine")
erf = unary(elementwise.erf, "The error function")
exp = unary(elementwise.exp, "The exponential")
expm1 = unary(elementwise.expm1, "One less than the exponential")
floor = unary(elementwise.floor, "The floor")
imag = unary(parts.imag, "The imaginary part")
log = unary(elementwise.log, "The natural logarithm")
log10 = unary(elementwise.log10, "The decimal logarithm")
log1p = unary(elementwise.log1p, "The logarithm of the successor")
log2 = unary(elementwise.log2, "The binary logarithm")
neg = unary(elementwise.negative, "The negative", "neg")
negative = unary(elementwise.negative, "The negative")
real = unary(parts.real, "The real part")
reciprocal = unary(elementwise.reciprocal, "The reciprocal")
rsqrt = unary(elementwise.rsqrt, "The reciprocal square root")
sgn = unary(elementwise.sign, "The direction in the complex plane", "sgn")
sigmoid = unary(activation.sigmoid, "The logistic function")
sign = unary(elementwise.sign, "The sign, -1, 0 or 1,")
sin = unary(elementwise.sin, "The sine")
sinh = unary(elementwise.sinh, "The hyperbolic sine")
sqrt = unary(elementwise.sqrt, "The square root")
square = unary(elementwise.square, "The square")
tan = unary(elementwise.tan, "The tangent")
tanh = unary(elementwise.tanh, "The hyperbolic tangent")


@with_out
def round(x: Tensor, decimals: int = 0, name: str | None = None) -> Tensor:
    """Each element rounded to some decimal places; ties go to the even neighbour."""
    if x.dtype.is_complex:
        return from_parts(round(parts.real(x), decimals), round(parts.imag(x), decimals))
    if decimals == 0 or (decimals > 0 and x.dtype.is_integer):
        return elementwise.round_(x)
    wide = elementwise.widen(x) if x.dtype.kind in "fc" else cast(x, dtype=dtypes.float64)
    if decimals > 0:
        rounded = elementwise.round_(wide * 10.0**decimals) / 10.0**decimals
    else:
        rounded = elementwise.round_(wide / 10.0**-decimals) * 10.0**-decimals
    return cast(where(elementwise.isfinite(rounded), rounded, wide), dtype=x.dtype)


@with_out
def trunc(input: Tensor, name: str | None = None) -> Tensor:
    """Each element rounded towards zero."""
    return elementwise.trunc(input)


@with_out
def frac(x: Tensor, name: str | None = None) -> Tensor:
    """The fractional part of each element, with the element's sign."""
    return x - elementwise.trunc(x)


@clarified
def positive(x: Tensor, name: str | None = None) -> Tensor:
    """`x` itself, which must hold numbers."""
    rules.require_kind(x._type, "uifc", "positive: the input")
    return x


@clarified
def angle(x: Tensor, name: str | None = None) -> Tensor:
    """The argument of each complex number, in radians."""
    if not x.dtype.is_complex:  # a step, on which -0.0 is not negative
        signs = elementwise.sign(as_float(x))
        return (abs(signs) - signs) * (math.pi / 2)
    return elementwise.atan2(parts.imag(x), parts.real(x))


def deg2rad(x: Tensor, name: str | None = None) -> Tensor:
    """Degrees as radians."""
    return x * (math.pi / 180)


def rad2deg(x: Tensor, name: str | None = None) -> Tensor:
    """Radians as degrees."""
    return x * (180 / math.pi)


def logit(x: Tensor, eps: float | None = None, name: str | None = None) -> Tensor:
    """log(x / (1 - x)), with `x` first kept `eps` away from 0 and 1."""
    x = as_float(x)
    if eps:
        x = elementwise.clip(x, eps, 1 - eps)
    return elementwise.log(x / (1 - x))


def sinc(x: Tensor, name: str | None = None) -> Tensor:
    """sin(pi x) / (pi x), which is 1 at zero."""
    zero = x == 0
    turned = where(zero, 1, x * math.pi)
    return where(zero, 1, elementwise.sin(turned) / turned)


def stanh(
    x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None
) -> Tensor:
    """scale_b * tanh(scale_a * x)."""
    return elementwise.tanh(x * scale_a) * scale_b


@clarified
def nan_to_num(
    x: Tensor,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: str | None = None,
) -> Tensor:
    """`x` with NaN and the infinities replaced; by default, the latter by the extreme numbers."""
    if x.dtype.is_complex:
        return from_parts(*(nan_to_num(z, nan, posinf, neginf) for z in (real(x), imag(x))))
    if not x.dtype.is_float:
        return elementwise.assign(x)
    largest = float(dtypes.float_limits(x.dtype).max)
    result = where(x == math.inf, largest if posinf is None else posinf, x)
    result = where(x == -math.inf, -largest if neginf is None else neginf, result)
    return where(elementwise.isnan(x), nan, result)


abs_ = in_place(abs)
acos_ = in_place(acos)
acosh_ = in_place(acosh)
asin_ = in_place(asin)
asinh_ = in_place(asinh)
atan_ = in_place(atan)
atanh_ = in_place(atanh)
ceil_ = in_place(ceil)
cos_ = in_place(cos)
cosh_ = in_place(cosh)
erf_ = in_place(erf)
exp_ = in_place(exp)
expm1_ = in_place(expm1)
floor_ = in_place(floor)
frac_ = in_place(frac)
log_ = in_place(log)
log10_ = in_place(log10)
log1p_ = in_place(log1p)
log2_ = in_place(log2)
logit_ = in_place(logit)
nan_to_num_ = in_place(nan_to_num)
neg_ = in_place(neg)
reciprocal_ = in_place(reciprocal)
round_ = in_place(round)
rsqrt_ = in_place(rsqrt)
sigmoid_ = in_place(sigmoid)
sin_ = in_place(sin)
sinc_ = in_place(sinc)
sinh_ = in_place(sinh)
sqrt_ = in_place(sqrt)
square_ = in_place(square)
tan_ = in_place(tan)
tanh_ = in_place(tanh)
trunc_ = in_place(trunc)
