"""Arithmetic, comparisons and mathematical functions, element by element."""

from __future__ import annotations

import math
from collections.abc import Callable

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.build import select
from sampan.engine.ir.dtypes import DType
from sampan.engine.ir.graph import Node, const, elementwise
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.complex import conj
from sampan.engine.ops.operation import Operation, Rule, Value, operation

# Conversions and selection


@operation(lambda x, *, dtype: x.with_dtype(dtype), widens=False)
def cast(x: Node, *, dtype: DType) -> Node:
    return x.cast(dtype)


cast.derive(x=lambda g: g)


@operation(rules.same_type, widens=False)
def assign(x: Node) -> Node:
    return x


assign.derive(x=lambda g: g)


def _infer_bitcast(x: TensorType, *, dtype: DType) -> TensorType:
    if dtype.itemsize != x.dtype.itemsize or dtypes.bool_ in (dtype, x.dtype):
        raise ValueError(f"the bits of {x.dtype.label} cannot be read as {dtype.label}")
    return x.with_dtype(dtype)


@operation(_infer_bitcast, widens=False)
def bitcast(x: Node, *, dtype: DType) -> Node:
    return build.bitcast(x, dtype)


def _infer_where(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    rules.require_kind(condition, "b", "the condition")
    dtype = rules.promoted(x, y)
    if x.weak and y.weak and dtype.is_float:
        dtype = dtypes.float32
    return tensor_type(rules.broadcast_shape(condition.shape, x.shape, y.shape), dtype)


@operation(_infer_where, widens=False)
def where(condition: Node, x: Node, y: Node) -> Node:
    dtype = rules.promoted(x, y)
    return select(condition, x.cast(dtype), y.cast(dtype))


where.derive(
    x=lambda g, condition: where(condition, g, 0), y=lambda g, condition: where(condition, 0, g)
)


def widen(x: Value) -> Value:
    """`x` in float32 if it is in half precision, for a derivative that needs the accuracy."""
    return cast(x, dtype=dtypes.float32) if x.dtype.is_half else x


# Functions of two operands


def _binary(
    name: str,
    compute: Callable[[Node, Node], Node],
    kinds: str = "buifc",
    floats: bool = False,
) -> Operation:
    def common(x: TensorType | Node, y: TensorType | Node) -> DType:
        dtype = rules.promoted(x, y)
        return dtypes.float32 if floats and dtype.kind not in "fc" else dtype

    def infer(x: TensorType, y: TensorType) -> TensorType:
        result = tensor_type(rules.broadcast_shape(x.shape, y.shape), common(x, y))
        rules.require_kind(result, kinds, "each operand")
        return result

    def lower(x: Node, y: Node) -> Node:
        dtype = dtypes.widened(common(x, y))
        if dtype is dtypes.bool_:  # so that true + true is true, and true - true false
            dtype = dtypes.uint8
        return compute(x.cast(dtype), y.cast(dtype))

    return Operation(name, infer, lower, widens=False)


def _primitive(op: str) -> Callable[..., Node]:
    return lambda *operands: elementwise(op, *operands)


def _divisor(y: Node, name: str) -> Node:
    if not y.dtype.is_integer:
        return y
    return build.checked(y, y.eq(0), ValueError, f"{name}: integer division by {{}}")


def _rounds_down(rest: Node, y: Node) -> Node:
    """Where a truncated quotient is one above the floored one."""
    return rest.ne(0) & (rest < 0).ne(y < 0)


def _floor_divide(x: Node, y: Node) -> Node:
    y = _divisor(y, "floor_divide")
    rest = elementwise("rem", x, y)
    step = _rounds_down(rest, y).cast(x.dtype)
    if x.dtype.is_integer:
        return x / y - step
    return select(y.eq(0), x / y, elementwise("rint", (x - rest) / y) - step)


def _remainder(x: Node, y: Node) -> Node:
    rest = elementwise("rem", x, _divisor(y, "remainder"))
    return select(_rounds_down(rest, y), rest + y, rest)


def _beside(g: Value, x: Value) -> Value:
    """An operand fit to meet `g`. Integers may have mixed with a 0-d float, but cannot with `g`."""
    is_whole = not isinstance(x, int | float | complex) and x.dtype.kind in "bui"
    return cast(x, dtype=g.dtype) if is_whole else x


add = _binary("add", _primitive("add"))
add.derive(x=lambda g: g, y=lambda g: g)
subtract = _binary("subtract", _primitive("sub"))
subtract.derive(x=lambda g: g, y=lambda g: -g)
multiply = _binary("multiply", _primitive("mul"))
multiply.derive(x=lambda g, y: g * _beside(g, y), y=lambda g, x: g * _beside(g, x))
divide = _binary("divide", _primitive("div"), floats=True)
divide.derive(x=lambda g, y: g / _beside(g, y), y=lambda g, x, y: -(g / y) * (x / y))
floor_divide = _binary("floor_divide", _floor_divide, "buif")
remainder = _binary("remainder", _remainder, "buif")
remainder.derive(x=lambda g: g, y=lambda g, x, y: -g * floor_divide(x, y))
power = _binary("pow", _primitive("pow"))
atan2 = _binary("atan2", _primitive("atan2"), "f", floats=True)
atan2.derive(x=lambda g, x, y: _turning(g, x, y), y=lambda g, x, y: -_turning(g, y, x))
copysign = _binary("copysign", _primitive("copysign"), "f", floats=True)
maximum = _binary("maximum", _primitive("max"), "buif")
minimum = _binary("minimum", _primitive("min"), "buif")
bitwise_and = _binary("bitwise_and", _primitive("and"), "bui")
bitwise_or = _binary("bitwise_or", _primitive("or"), "bui")
bitwise_xor = _binary("bitwise_xor", _primitive("xor"), "bui")
left_shift = _binary("bitwise_left_shift", _primitive("shl"), "ui")
right_shift = _binary("bitwise_right_shift", _primitive("shr"), "ui")


def _turning(g: Value, x: Value, y: Value) -> Value:
    x, y = _beside(g, x), _beside(g, y)
    return g * y / (x * x + y * y)


def _power_by_base(g: Value, x: Value, y: Value) -> Value:
    if isinstance(y, int | float):
        return g * 0 if y == 0 else g * y * x ** (y - 1)
    y = _beside(g, y)
    return g * y * power(x, where(equal(y, 0), 1, y - 1))


def _power_by_exponent(g: Value, x: Value, out: Value) -> Value:
    if isinstance(x, int | float):
        return g * out * (math.log(x) if x > 0 else 0.0 if x == 0 else math.nan)
    return g * out * log(where(equal(x, 0), 1, cast(x, dtype=out.dtype)))


def _share_of_extreme(g: Value, wins: Value, x: Value, y: Value) -> Value:
    return where(wins, g, where(equal(x, y), g * 0.5, 0))


power.derive(x=_power_by_base, y=_power_by_exponent)
maximum.derive(
    x=lambda g, x, y: _share_of_extreme(g, x > y, x, y),
    y=lambda g, x, y: _share_of_extreme(g, x < y, x, y),
)
minimum.derive(
    x=lambda g, x, y: _share_of_extreme(g, x < y, x, y),
    y=lambda g, x, y: _share_of_extreme(g, x > y, x, y),
)


def _infer_clip(x: TensorType, low: TensorType, high: TensorType) -> TensorType:
    rules.require_kind(x, "uif", "the input")
    return x.with_shape(rules.broadcast_shape(x.shape, low.shape, high.shape))


@operation(_infer_clip)
def clip(x: Node, low: Node, high: Node) -> Node:
    return build.minimum(build.maximum(x, low.cast(x.dtype)), high.cast(x.dtype))


clip.derive(
    x=lambda g, x, low, high: where(logical_and(x >= low, x <= high), g, 0),
    low=lambda g, x, low: where(x < low, g, 0),
    high=lambda g, x, high: where(x > high, g, 0),
)

# Comparisons and logic


def _infer_comparison(x: TensorType, y: TensorType) -> TensorType:
    _compared_in(x, y)
    return tensor_type(rules.broadcast_shape(x.shape, y.shape), dtypes.bool_)


def _compared_in(x: TensorType | Node, y: TensorType | Node) -> DType:
    dtype = rules.promoted(x, y)
    # 300 must not wrap round before it meets a uint8.
    return dtypes.common_dtype(x.dtype, y.dtype) if dtype.is_integer else dtype


def _comparison(name: str, compare: Callable[[Node, Node], Node]) -> Operation:
    def lower(x: Node, y: Node) -> Node:
        dtype = _compared_in(x, y)
        wide = dtypes.widened(dtype)
        return compare(x.cast(dtype).cast(wide), y.cast(dtype).cast(wide))

    return Operation(name, _infer_comparison, lower, widens=False)


def _logical(name: str, op: str) -> Operation:
    return Operation(
        name,
        lambda x, y: tensor_type(rules.broadcast_shape(x.shape, y.shape), dtypes.bool_),
        lambda x, y: elementwise(op, x.cast(dtypes.bool_), y.cast(dtypes.bool_)),
    )


def _predicate(name: str, lower: Rule) -> Operation:
    return Operation(name, lambda x: x.with_dtype(dtypes.bool_), lower)


def _isinf(x: Node) -> Node:
    if x.dtype.kind not in "fc":
        return const(False, dtypes.bool_, x.shape)
    return elementwise("abs", x).eq(math.inf)


equal = _comparison("equal", Node.eq)
not_equal = _comparison("not_equal", Node.ne)
less_than = _comparison("less_than", Node.__lt__)
less_equal = _comparison("less_equal", Node.__le__)
greater_than = _comparison("greater_than", Node.__gt__)
greater_equal = _comparison("greater_equal", Node.__ge__)
logical_and: Operation = _logical("logical_and", "and")
logical_or = _logical("logical_or", "or")
logical_xor = _logical("logical_xor", "xor")
logical_not = _predicate("logical_not", lambda x: ~x.cast(dtypes.bool_))
isnan = _predicate("isnan", lambda x: x.ne(x))
isinf = _predicate("isinf", _isinf)
isfinite = _predicate("isfinite", lambda x: x.eq(x) & ~_isinf(x))


def _infer_bitwise_not(x: TensorType) -> TensorType:
    rules.require_kind(x, "bui", "the input")
    return rules.same_type(x)


@operation(_infer_bitwise_not)
def bitwise_not(x: Node) -> Node:
    return ~x


# Functions of one operand


def _function(name: str, derivative: Rule | None, compute: Rule | None = None) -> Operation:
    """A function whose result is floating-point; by default, the primitive of the same name."""
    apply = compute or _primitive(name)
    op = Operation(name, rules.floating, lambda x: apply(x.cast(rules.floating(x).dtype)))
    if derivative is not None:
        op.derive(x=derivative)
    return op


def _rounding(name: str, primitive: str) -> Operation:
    op = Operation(
        name, rules.same_type, lambda x: elementwise(primitive, x) if x.dtype.is_float else x
    )
    op.derive(x=_no_slope)
    return op


def _no_slope(g: Value) -> Value:
    return where(False, g, 0)


exp = _function("exp", lambda g, out: g * out)
expm1 = _function("expm1", lambda g, x: g * exp(x))
log = _function("log", lambda g, x: g / x)
log1p = _function("log1p", lambda g, x: g / (x + 1))
sqrt = _function("sqrt", lambda g, out: g * 0.5 / out)
rsqrt = _function("rsqrt", lambda g, out: g * -0.5 * out * out * out, lambda x: 1 / build.sqrt(x))
reciprocal = _function("reciprocal", lambda g, out: -g * out * out, lambda x: 1 / x)
sin = _function("sin", lambda g, x: g * cos(x))
cos: Operation = _function("cos", lambda g, x: -g * sin(x))
tan = _function("tan", lambda g, out: g * (1 + out * out))
asin = _function("asin", lambda g, x: g * rsqrt((1 - x) * (1 + x)))
acos = _function("acos", lambda g, x: -g * rsqrt((1 - x) * (1 + x)))
atan = _function("atan", lambda g, x: g / (1 + x * x))
sinh = _function("sinh", lambda g, x: g * cosh(x))
cosh: Operation = _function("cosh", lambda g, x: g * sinh(x))
tanh = _function("tanh", lambda g, out: g * (1 - out * out))
asinh = _function("asinh", lambda g, x: g * rsqrt(x * x + 1))
acosh = _function("acosh", lambda g, x: g * rsqrt((x - 1) * (x + 1)))
atanh = _function("atanh", lambda g, x: g / ((1 - x) * (1 + x)))
erf = _function("erf", lambda g, x: g * (2 / math.sqrt(math.pi)) * exp(-(x * x)))
floor = _rounding("floor", "floor")
ceil = _rounding("ceil", "ceil")
round_ = _rounding("round", "rint")
trunc = _rounding("trunc", "trunc")


def _logarithm(name: str, base: int) -> Operation:
    # Through float64, so that exact powers of the base give exact results in float32.
    return _function(
        name,
        lambda g, x: g / (x * math.log(base)),
        lambda x: build.log(x.cast(dtypes.common_dtype(x.dtype, dtypes.float64))) / math.log(base),
    )


log2 = _logarithm("log2", 2)
log10 = _logarithm("log10", 10)


@operation(rules.same_type)
def negative(x: Node) -> Node:
    return x if x.dtype is dtypes.bool_ else -x


negative.derive(x=lambda g: -g)


@operation(rules.same_type)
def square(x: Node) -> Node:
    return x if x.dtype is dtypes.bool_ else x * x


square.derive(x=lambda g, x: g * (x + x))


@operation(lambda x: x.with_dtype(dtypes.real_part(x.dtype)), name="abs", holomorphic=False)
def absolute(x: Node) -> Node:
    return x if x.dtype.kind in "bu" else elementwise("abs", x)


@operation(rules.same_type, holomorphic=False)
def sign(x: Node) -> Node:
    if x.dtype.is_complex:
        return select(x.eq(0), x, x / elementwise("abs", x))
    return select(x > 0, 1, select(x < 0, -1, x))


def _sign_gradient(g: Value, x: Value) -> Value:
    if not x.dtype.is_complex:
        return _no_slope(g)
    zero = equal(x, 0)
    # Only the part of `g` that turns the direction counts.
    return where(zero, 0, g - square(sign(x)) * conj(g)) / where(zero, 1, 2 * absolute(x))


sign.derive(x=_sign_gradient)
absolute.derive(x=lambda g, x: g * sign(x))
copysign.derive(x=lambda g, x, out: g * sign(x) * sign(out))
