"""Special functions, which SciPy computes, and a few rare ones from NumPy."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.elementwise import equal, exp, log, sign, where
from sampan.engine.ops.hosted import hosted
from sampan.engine.ops.operation import Operation, Rule, Value


def _scipy(name: str) -> Any:
    return getattr(importlib.import_module("scipy.special"), name)


def _function(name: str, derivative: Rule) -> Operation:
    op = hosted(rules.floating, name)(lambda x: _scipy(name)(x))
    op.derive(x=derivative)
    return op


def _pair(kinds: str) -> Rule:
    def infer(x: TensorType, y: TensorType) -> TensorType:
        result = tensor_type(rules.broadcast_shape(x.shape, y.shape), rules.promoted(x, y))
        rules.require_kind(result, kinds, "each operand")
        return result

    return infer


@hosted(rules.floating)
def polygamma(x: Any, *, n: int) -> Any:
    return _scipy("polygamma")(n, x)


def _over(value: Value, x: Value) -> Value:
    """value / x for the first-order Bessel functions, whose ratio tends to a half at zero."""
    zero = equal(x, 0)
    return where(zero, 0.5, value / where(zero, 1, x))


def _gamma_density(x: Value, y: Value) -> Value:
    return exp((x - 1) * log(y) - y - gammaln(x))


polygamma.derive(x=lambda g, x, n: g * polygamma(x, n=n + 1))
gammaln = _function("gammaln", lambda g, x: g * polygamma(x, n=0))
erfinv = _function("erfinv", lambda g, out: g * (math.sqrt(math.pi) / 2) * exp(out * out))
i0 = _function("i0", lambda g, x: g * i1(x))
i1: Operation = _function("i1", lambda g, x, out: g * (i0(x) - _over(out, x)))
i0e = _function("i0e", lambda g, x, out: g * (i1e(x) - sign(x) * out))
i1e: Operation = _function("i1e", lambda g, x, out: g * (i0e(x) - sign(x) * out - _over(out, x)))
gammainc = hosted(_pair("f"), "gammainc")(lambda x, y: _scipy("gammainc")(x, y))
gammainc.derive(y=lambda g, x, y: g * _gamma_density(x, y))
gammaincc = hosted(_pair("f"), "gammaincc")(lambda x, y: _scipy("gammaincc")(x, y))
gammaincc.derive(y=lambda g, x, y: -g * _gamma_density(x, y))
gcd = hosted(_pair("ui"), "gcd")(lambda x, y: np.gcd(x, y))
lcm = hosted(_pair("ui"), "lcm")(lambda x, y: np.lcm(x, y))
nextafter = hosted(_pair("f"), "nextafter", widens=False)(lambda x, y: np.nextafter(x, y))


@hosted(lambda x: rules.float_only(x).with_dtype(dtypes.int32), name="frexp")
def exponent(x: Any) -> Any:
    """The e for which |x| / 2**e lies in [0.5, 1)."""
    return np.frexp(x)[1]
