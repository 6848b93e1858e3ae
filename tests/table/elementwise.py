"""Arithmetic, comparisons and functions of single elements."""

import numpy as np
from scipy import special

import sampan as paddle
from table import Case


def within(low, high):
    return lambda d: [d.uniform(low, high)]


def off_zero(d, *shape):
    return d.uniform(0.5, 2, *shape) * np.where(d.mask(*shape), 1, -1)


def off_halves(d):
    """Far enough from every multiple of 0.5 for a finite difference of a step function."""
    return [d.integers(-9, 9) / 2 + d.uniform(0.1, 0.4)]


def one(d):
    return [d.normal()]


def two(d):
    return [d.normal(), off_zero(d)]


def column_and_row(d):
    return [d.normal(d.rows, 1), off_zero(d, d.columns)]


def stack_and_matrix(d):
    return [d.normal(2, 1, d.columns), off_zero(d)]


def integers(dtype, low=-50, high=50):
    return lambda d: [
        d.integers(low, high).astype(dtype),
        d.integers(1, 7, d.columns).astype(dtype),
    ]


def signed_divisors(d):
    return [d.integers(-50, 50), d.integers(1, 7) * np.where(d.mask(), 1, -1)]


def off_multiples(d):
    y = off_zero(d)
    return [y * (d.integers(-4, 4) + d.uniform(0.1, 0.9)), y]


def with_ties(d):
    return [d.integers(-2, 3) / 2, d.integers(-2, 3, d.columns) / 2]


def with_gaps(d):
    gaps = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -2.0])
    return [gaps[d.integers(0, 7)], gaps[d.integers(0, 7)]]


UNARY = {
    "abs": (np.abs, lambda d: [off_zero(d)]),
    "acos": (np.arccos, within(-0.9, 0.9)),
    "acosh": (np.arccosh, within(1.1, 9)),
    "asin": (np.arcsin, within(-0.9, 0.9)),
    "asinh": (np.arcsinh, within(-9, 9)),
    "atan": (np.arctan, within(-9, 9)),
    "atanh": (np.arctanh, within(-0.9, 0.9)),
    "ceil": (np.ceil, off_halves),
    "cos": (np.cos, within(-20, 20)),
    "cosh": (np.cosh, one),
    "deg2rad": (np.deg2rad, one),
    "digamma": (special.digamma, within(0.5, 5)),
    "erf": (special.erf, one),
    "erfinv": (special.erfinv, within(-0.9, 0.9)),
    "exp": (np.exp, one),
    "expm1": (np.expm1, one),
    "floor": (np.floor, off_halves),
    "frac": (lambda x: np.modf(x)[0], off_halves),
    "i0": (special.i0, one),
    "i0e": (special.i0e, one),
    "i1": (special.i1, one),
    "i1e": (special.i1e, one),
    "lgamma": (special.gammaln, within(0.5, 5)),
    "log": (np.log, within(0.1, 9)),
    "log10": (np.log10, within(0.1, 9)),
    "log1p": (np.log1p, within(-0.8, 9)),
    "log2": (np.log2, within(0.1, 9)),
    "logit": (special.logit, within(0.1, 0.9)),
    "neg": (np.negative, one),
    "rad2deg": (np.rad2deg, one),
    "reciprocal": (np.reciprocal, lambda d: [off_zero(d)]),
    "round": (np.round, off_halves),
    "rsqrt": (lambda x: x**-0.5, within(0.1, 9)),
    "sigmoid": (special.expit, one),
    "sign": (np.sign, lambda d: [off_zero(d)]),
    "sin": (np.sin, within(-20, 20)),
    "sinc": (np.sinc, lambda d: [off_zero(d)]),
    "sinh": (np.sinh, one),
    "sqrt": (np.sqrt, within(0.1, 9)),
    "square": (np.square, one),
    "stanh": (lambda x: 1.7159 * np.tanh(0.67 * x), one),
    "tan": (np.tan, within(-1.3, 1.3)),
    "tanh": (np.tanh, within(-6, 6)),
    "trunc": (np.trunc, off_halves),
}
ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}
BINARY = {
    "atan2": (np.arctan2, two),
    "copysign": (np.copysign, two),
    "floor_divide": (np.floor_divide, off_multiples),
    "fmax": (np.fmax, two),
    "fmin": (np.fmin, two),
    "hypot": (np.hypot, two),
    "logaddexp": (np.logaddexp, two),
    "maximum": (np.maximum, column_and_row),
    "minimum": (np.minimum, stack_and_matrix),
    "pow": (np.power, lambda d: [d.uniform(0.5, 2), d.normal()]),
    "remainder": (np.remainder, off_multiples),
}
ON_INTEGERS = {
    "add": np.add,
    "bitwise_and": np.bitwise_and,
    "bitwise_left_shift": np.left_shift,
    "bitwise_or": np.bitwise_or,
    "bitwise_right_shift": np.right_shift,
    "bitwise_xor": np.bitwise_xor,
    "floor_divide": np.floor_divide,
    "gcd": np.gcd,
    "lcm": np.lcm,
    "less_than": np.less,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "multiply": np.multiply,
    "pow": np.power,
    "remainder": np.remainder,
    "subtract": np.subtract,
}
PREDICATES = {
    "equal": np.equal,
    "greater_equal": np.greater_equal,
    "greater_than": np.greater,
    "isclose": np.isclose,
    "less_equal": np.less_equal,
    "less_than": np.less,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "not_equal": np.not_equal,
}
TESTS = ["isfinite", "isinf", "isnan", "isneginf", "isposinf", "logical_not", "signbit"]


def each(names, module):
    return lambda *xs: [getattr(module, name)(*xs) for name in names]


def mixing(library):
    names = ["multiply", "divide", "remainder", "pow", "atan2", "maximum"]
    return [getattr(library, name) for name in names]


def all_of(functions):
    return lambda *xs: [function(*xs) for function in functions]


CASES = [
    *(
        Case(name, getattr(paddle.tensor, name), *row, gradients=0 if name == "floor_divide" else 2)
        for name, row in (UNARY | BINARY).items()
    ),
    *(
        Case(f"{name}_{inputs.__name__}", getattr(paddle, name), expected, inputs)
        for name, expected in ARITHMETIC.items()
        for inputs in (two, column_and_row, stack_and_matrix)
    ),
    *(
        Case(dtype, each(ON_INTEGERS, paddle), all_of(ON_INTEGERS.values()), inputs, 0)
        for dtype, inputs in {
            "int64": integers("int64"),
            "int32": integers("int32"),
            "int8": integers("int8"),
            "uint8": integers("uint8", 0, 256),
        }.items()
    ),
    Case(
        "signed_division",
        lambda x, y: [x // y, x % y, paddle.divide(x, y, rounding_mode="trunc"), x / y],
        lambda x, y: [x // y, x % y, np.trunc(x / y).astype("int64"), x / y],
        signed_divisors,
        0,
    ),
    Case(
        "integer_functions",
        lambda x, y: [abs(x), -x, ~x, paddle.sign(x), paddle.square(x), paddle.clip(x, -3, 9)],
        lambda x, y: [abs(x), -x, ~x, np.sign(x), x * x, np.clip(x, -3, 9)],
        integers("int32"),
        0,
    ),
    Case(
        "truth_values",
        lambda a, b: [a & b, a | b, a ^ b, ~a, a == b, paddle.where(a, b, ~b)],
        lambda a, b: [a & b, a | b, a ^ b, ~a, a == b, np.where(a, b, ~b)],
        lambda d: [d.mask(), d.mask(d.columns)],
        0,
    ),
    Case("predicates", each(PREDICATES, paddle), all_of(PREDICATES.values()), with_ties, 0),
    Case("predicates_of_gaps", each(PREDICATES, paddle), all_of(PREDICATES.values()), with_gaps, 0),
    Case("tests", each(TESTS, paddle), each(TESTS, np), lambda d: with_gaps(d)[:1], 0),
    Case(
        "extremes_of_gaps",
        each(["maximum", "minimum", "fmax", "fmin", "hypot", "heaviside"], paddle),
        each(["maximum", "minimum", "fmax", "fmin", "hypot", "heaviside"], np),
        with_gaps,
        0,
    ),
    Case(
        "nan_to_num",
        lambda x, y: paddle.nan_to_num(x, 1, 2, -3),
        lambda x, y: np.nan_to_num(x, nan=1, posinf=2, neginf=-3),
        with_gaps,
        0,
    ),
    Case(
        "casts",
        lambda x: [paddle.cast(x, dtype) for dtype in ("int64", "int32", "int8", "bool")],
        lambda x: [x.astype(dtype) for dtype in ("int64", "int32", "int8", "bool")],
        off_halves,
        0,
    ),
    Case(
        "numbers",
        lambda x: [2 - x, x * 3 + 0.5, 2 / x, x**2, x**3, x**0.5, x**-1.5, 2**x],
        lambda x: [2 - x, x * 3 + 0.5, 2 / x, x**2, x**3, x**0.5, x**-1.5, 2**x],
        within(0.5, 2),
    ),
    Case(
        "transposed_and_sliced",
        lambda x, y: x.T[1:, ::2] * y[:-1, ::-2] + y[0, ::2],
        lambda x, y: x.T[1:, ::2] * y[:-1, ::-2] + y[0, ::2],
        lambda d: [d.normal(), d.normal(d.columns, d.rows)],
    ),
    Case(
        "zero_dimensional", lambda x, y: x * y, np.multiply, lambda d: [d.normal(), np.array(1.5)]
    ),
    Case(
        "integers_and_one_float",
        lambda n, s: [f(*pair) for f in mixing(paddle) for pair in [(n, s), (s, n)]],
        lambda n, s: [f(*pair) for f in mixing(np) for pair in [(n, s), (s, n)]],
        lambda d: [d.integers(1, 4), np.array(1.3)],
    ),
    Case("alpha", lambda x, y: paddle.subtract(x, y, alpha=3), lambda x, y: x - 3 * y, two),
    Case("scale", lambda x: paddle.scale(x, 2.5, 1), lambda x: x * 2.5 + 1, one),
    Case(
        "scale_after_bias",
        lambda x, s: paddle.scale(x, s, 1, False, "tanh"),
        lambda x, s: np.tanh((x + 1) * s),
        lambda d: [d.normal(), d.normal(1)],
    ),
    Case(
        "clip",
        lambda x: [paddle.clip(x, -1, 1.5), paddle.clip(x, 0), paddle.clip(x, max=0.5)],
        lambda x: [np.clip(x, -1, 1.5), np.maximum(x, 0), np.minimum(x, 0.5)],
        off_halves,
    ),
    Case("where", paddle.where, np.where, lambda d: [d.mask(), *column_and_row(d)]),
    Case("lerp", paddle.lerp, lambda x, y, w: x + w * (y - x), lambda d: [*two(d), d.normal(1)]),
    Case("add_n", lambda x, y: paddle.add_n([x, y, x]), lambda x, y: 2 * x + y, two),
    Case("ldexp", paddle.ldexp, np.ldexp, lambda d: [d.normal(), d.integers(-3, 3)]),
    Case("round_decimals", lambda x: paddle.round(x / 10, 1), lambda x: x.round() / 10, off_halves),
    Case(
        "gamma_family",
        lambda x: [paddle.polygamma(x, 1), paddle.multigammaln(x, 3)],
        lambda x: [special.polygamma(1, x), special.multigammaln(x, 3)],
        lambda d: [d.uniform(1.5, 5, d.columns)],
    ),
    Case(
        "incomplete_gamma",
        lambda y: [f(paddle.full_like(y, 2.5), y) for f in (paddle.gammainc, paddle.gammaincc)],
        lambda y: [special.gammainc(2.5, y), special.gammaincc(2.5, y)],
        lambda d: [d.uniform(0.5, 5, d.columns)],
    ),
    Case(
        "copies_and_signs",
        lambda x, y: [
            paddle.assign(x),
            paddle.positive(x),
            paddle.negative(x),
            paddle.true_divide(x, y),
            paddle.heaviside(y, x),
            paddle.nan_to_num(x),
            *paddle.frexp(y),
        ],
        lambda x, y: [x, x, -x, x / y, np.heaviside(y, x), x, np.frexp(y)[0], np.frexp(y)[1] * 1.0],
        two,
        1,
    ),
    Case(
        "complex_pairs",
        lambda x: [
            paddle.angle(paddle.as_complex(x)),
            paddle.as_real(paddle.view_as_complex(x) * 1j),
            paddle.view_as_real(paddle.as_complex(x).conj()),
        ],
        lambda x: [np.arctan2(x[:, 1], x[:, 0]), x[:, ::-1] * [-1, 1], x * [1, -1]],
        lambda d: [off_zero(d, d.rows, 2)],
        1,
    ),
]
