"""Mathematical functions. The common ones are vector polynomials in float32; the rest call libm.

Each polynomial is a fit on the stated range, highest power first, whose own error is well
below float32's rounding. The tests hold each function to a few units in the last place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from sampan.engine.codegen.writer import Value, Writer, constant

_EXP = (0.00138152204, 0.00836874875, 0.0416683822, 0.166665204, 0.499999935, 1, 1)  # |r| < ln(2)/2
_ATANH = (0.298718572, 0.399775371, 0.666667764)  # (2 atanh(s) / s - 2) / s^2 in s^2, |s| < 0.172
_TANH = (-0.0059058606, 0.0208053775, -0.0537866814, 0.133319582, -0.333332993)  # in x^2, |x| < 0.6
_ERF = (  # erf(x) / x - 1 in x^2, |x| < 1
    *(7.88911952e-05, -0.000802084128, 0.00518953534, -0.0268544446),
    *(0.112836002, -0.376126271, 0.128379166),
)
_LOG_ERFC = (  # in x - 1, 1 < x < 4
    *(0.000161321471, -0.00174121417, 0.00978631425, -0.0414454764),
    *(-0.843130485, -2.63896593, -1.84960553),
)
_SIN = (-2.39084781e-08, 2.75265787e-06, -0.000198408934, 0.00833333132, -0.166666666)  # |x| < pi/2
_ATAN = (  # in x^2, |x| < 1
    *(0.00292068665, -0.0163679069, 0.0432118285, -0.0755221173),
    *(0.106660035, -0.14211055, 0.199937728, -0.333331527),
)
_SINH = tuple(1 / math.factorial(n) for n in (11, 9, 7, 5, 3))  # its series will do, for |x| < 1

_LN2_HIGH = round(math.log(2) * 4096) / 4096  # so few digits that a multiple of it is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_PI_HIGH = round(math.pi * 2**28) / 2**28
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)  # the sine is what the double `math.pi` lacks


def library_call(w: Writer, name: str, *operands: Value) -> Value:
    """A function of the C library, called lane by lane."""
    args = w.alike(*operands)
    _, element, lanes = args[0]
    name += "f" if element == "float" else ""
    results = [
        w.call(name, *(w.extract(x, lane) for x in args), element=element)
        for lane in range(lanes or 1)
    ]
    return w.assemble(results) if lanes else results[0]


def _polynomial(w: Writer, x: Value, coefficients: Sequence[float]) -> Value:
    total = constant(coefficients[0], x.element, x.lanes)
    for coefficient in coefficients[1:]:
        total = w.multiply_add(total, x, coefficient)
    return total


def _odd(w: Writer, x: Value, coefficients: Sequence[float]) -> Value:
    """x + x^3 * p(x^2)."""
    square = w.mul(x, x)
    return w.multiply_add(w.mul(x, square), _polynomial(w, square, coefficients), x)


def _at_most(w: Writer, x: Value, limit: float) -> Value:
    return w.select(w.compare("olt", limit, x), limit, x)  # NaN stays


def _between(w: Writer, x: Value, low: float, high: float) -> Value:
    return _at_most(w, w.select(w.compare("ogt", low, x), low, x), high)


def _in_octaves(w: Writer, x: Value) -> tuple[Value, Value]:
    """x as a small rest, and a whole multiple of ln(2)."""
    magic = 1.5 * 2**23  # adding it rounds to an integer, which is then in the low bits
    rounded = w.multiply_add(x, 1 / math.log(2), magic)
    n = w.sub(rounded, magic)
    rest = w.multiply_add(n, -_LN2_LOW, w.multiply_add(n, -_LN2_HIGH, x))
    return rest, w.sub(w.convert("bitcast", rounded, "i32"), 0x4B400000)


def _scaled(w: Writer, x: Value, power: Value) -> Value:
    return w.mul(x, w.convert("bitcast", w.binary("shl", w.add(power, 127), 23), "float"))


def _moderate_exp(w: Writer, x: Value) -> Value:
    """exp, for |x| < 87."""
    rest, power = _in_octaves(w, x)
    return _scaled(w, _polynomial(w, rest, _EXP), power)


def _exp(w: Writer, x: Value, halvings: int = 0) -> Value:
    rest, power = _in_octaves(w, _between(w, x, -104.0, 89.0 + halvings))
    power = w.sub(power, halvings) if halvings else power
    half = w.binary("ashr", power, 1)  # in two steps, to reach subnormals and infinity
    return _scaled(w, _scaled(w, _polynomial(w, rest, _EXP), half), w.sub(power, half))


def _expm1(w: Writer, x: Value) -> Value:
    rest, power = _in_octaves(w, _between(w, x, -20.0, 89.0))
    small = w.multiply_add(w.mul(rest, rest), _polynomial(w, rest, _EXP[:-2]), rest)
    # Half of the result first, since 2^128 is no float32.
    half = _scaled(w, constant(1.0, x.element, x.lanes), w.sub(power, 1))
    result = w.mul(w.multiply_add(half, small, w.sub(half, 0.5)), 2.0)
    return w.select(w.compare("olt", w.intrinsic("fabs", x), 2.0**-25), x, result)


def _log(w: Writer, x: Value) -> Value:
    subnormal = w.compare("olt", x, 2.0**-126)
    bits = w.convert("bitcast", w.select(subnormal, w.mul(x, 2.0**23), x), "i32")
    power = w.binary("ashr", w.sub(bits, 0x3F3504F3), 23)  # leaves a mantissa round 1
    mantissa = w.convert("bitcast", w.sub(bits, w.binary("shl", power, 23)), "float")
    n = w.convert("sitofp", w.select(subnormal, w.sub(power, 23), power), "float")
    f = w.sub(mantissa, 1.0)
    s = w.binary("div", f, w.add(f, 2.0))  # log(1 + f) is 2 atanh(s), and 2 s is f - s f
    square = w.mul(s, s)
    small = w.mul(s, w.sub(w.mul(square, _polynomial(w, square, _ATANH)), f))
    result = w.multiply_add(n, _LN2_HIGH, w.add(f, w.multiply_add(n, _LN2_LOW, small)))
    result = w.select(w.compare("oeq", x, math.inf), x, result)
    result = w.select(w.compare("oeq", x, 0.0), -math.inf, result)
    return w.select(w.compare("ult", x, 0.0), math.nan, result)


def _log1p(w: Writer, x: Value) -> Value:
    # The quotient makes up for what rounding 1 + x lost.
    u = w.add(x, 1.0)
    result = w.mul(_log(w, u), w.binary("div", x, w.sub(u, 1.0)))
    unchanged = w.binary("or", w.compare("oeq", u, 1.0), w.compare("oeq", u, math.inf))
    return w.select(unchanged, x, result)


def _tanh(w: Writer, x: Value) -> Value:
    size = _at_most(w, w.intrinsic("fabs", x), 16.0)
    large = w.sub(1.0, w.binary("div", 2.0, w.add(_moderate_exp(w, w.add(size, size)), 1.0)))
    result = w.select(w.compare("olt", size, 0.6), _odd(w, size, _TANH), large)
    return w.intrinsic("copysign", result, x)


def _sinh(w: Writer, x: Value) -> Value:
    size = w.intrinsic("fabs", x)
    half = _exp(w, size, halvings=1)
    large = w.sub(half, w.binary("div", 0.25, half))
    result = w.select(w.compare("olt", size, 1.0), _odd(w, size, _SINH), large)
    return w.intrinsic("copysign", result, x)


def _cosh(w: Writer, x: Value) -> Value:
    half = _exp(w, w.intrinsic("fabs", x), halvings=1)
    return w.add(half, w.binary("div", 0.25, half))


def _atan2(w: Writer, y: Value, x: Value) -> Value:
    rise, run = w.intrinsic("fabs", y), w.intrinsic("fabs", x)
    steep = w.compare("ogt", rise, run)
    slope = w.binary("div", w.select(steep, run, rise), w.select(steep, rise, run))
    # Two zeros, or two infinities, have no quotient.
    diagonal = w.select(w.compare("oeq", run, 0.0), run, 1.0)
    slope = w.select(w.compare("oeq", rise, run), diagonal, slope)
    angle = _odd(w, slope, _ATAN)
    angle = w.select(steep, w.sub(math.pi / 2, angle), angle)
    leftwards = w.compare("slt", w.convert("bitcast", x, "i32"), 0)
    return w.intrinsic("copysign", w.select(leftwards, w.sub(math.pi, angle), angle), y)


def _other_leg(w: Writer, x: Value) -> Value:
    """sqrt(1 - x^2)."""
    return w.intrinsic("sqrt", w.mul(w.sub(1.0, x), w.add(1.0, x)))


def _erf(w: Writer, x: Value) -> Value:
    size = _at_most(w, w.intrinsic("fabs", x), 4.0)
    small = w.multiply_add(size, _polynomial(w, w.mul(size, size), _ERF), size)
    large = w.sub(1.0, _moderate_exp(w, _polynomial(w, w.sub(size, 1.0), _LOG_ERFC)))
    return w.intrinsic("copysign", w.select(w.compare("olt", size, 1.0), small, large), x)


def _wave(name: str, phase: float) -> Callable[[Writer, Value], Value]:
    """sin(x + phase * pi), reduced in float64; libm takes the arguments too large for that."""

    def compute(w: Writer, x: Value) -> Value:
        wide, magic = w.convert("fpext", x, "double"), 1.5 * 2**52
        rounded = w.add(w.multiply_add(wide, 1 / math.pi, phase), magic)
        turns = w.sub(w.sub(rounded, magic), phase)
        rest = w.multiply_add(turns, -_PI_LOW, w.multiply_add(turns, -_PI_HIGH, wide))
        near = _odd(w, w.convert("fptrunc", rest, "float"), _SIN)
        near = near if phase else w.select(w.compare("oeq", x, 0.0), x, near)  # -0 stays so
        odd = w.convert("trunc", w.convert("bitcast", rounded, "i64"), "i1")
        result = w.variable(w.select(odd, w.mul(near, -1.0), near))
        far = w.compare("ogt", w.intrinsic("fabs", x), 1e6)
        with w.when(any_lane(w, far)):
            w.set(result, w.select(far, library_call(w, name, x), w.get(result)))
        return w.get(result)

    return compute


def any_lane(w: Writer, mask: Value) -> Value:
    """Whether a condition holds in some lane."""
    if not mask.lanes:
        return mask
    return w.call(f"llvm.vector.reduce.or.v{mask.lanes}i1", mask, element="i1")


_sin, _cos = _wave("sin", 0.0), _wave("cos", 0.5)

_FLOAT32: dict[str, Callable[..., Value]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "tanh": _tanh,
    "erf": _erf,
    "sin": _sin,
    "cos": _cos,
    "tan": lambda w, x: w.binary("div", _sin(w, x), _cos(w, x)),
    "sinh": _sinh,
    "cosh": _cosh,
    "atan2": _atan2,
    "atan": lambda w, x: _atan2(w, x, constant(1.0, x.element, x.lanes)),
    "asin": lambda w, x: _atan2(w, x, _other_leg(w, x)),
    "acos": lambda w, x: _atan2(w, _other_leg(w, x), x),
}


def float_function(w: Writer, name: str, *operands: Value) -> Value:
    """A function that the C library has under this name."""
    if name == "sqrt":
        return w.intrinsic("sqrt", *operands)
    if operands[0].element == "float" and name in _FLOAT32:
        return _FLOAT32[name](w, *w.alike(*operands))
    return library_call(w, name, *operands)
