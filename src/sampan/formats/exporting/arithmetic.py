"""Export rules for elementwise operations, reductions, orderings and products.

Paddle's programs promote nothing, so each rule first casts its operands.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape
from sampan.engine.ops import rules
from sampan.formats.exporting.networks import average_pool
from sampan.formats.exporting.writer import OPERATION_RULES, Writer, for_call, for_operation
from sampan.formats.model import Value


def _in_result_dtype(kind: str, w: Writer, *operands: Any, **attrs: Any) -> Value:
    return w.last(kind, *(w.tensor(x, w.result.dtype) for x in operands), **attrs)


def _in_common_dtype(kind: str, w: Writer, x: Any, y: Any) -> Value:
    dtype = rules.promoted(w.type_of(x), w.type_of(y))
    return w.last(kind, w.tensor(x, dtype), w.tensor(y, dtype))


def _as_given(kind: str, w: Writer, *operands: Any) -> Value:
    return w.last(kind, *operands)


for _rule, _names in {
    _in_result_dtype: """abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift
        bitwise_not bitwise_or bitwise_right_shift bitwise_xor copysign cos cosh erf erfinv exp
        expm1 floor_divide gelu hardsigmoid hardswish inverse log log10 log1p log2 log_softmax
        logical_and logical_not logical_or logical_xor maximum minimum reciprocal relu relu6
        remainder rsqrt sigmoid sign silu sin sinh softmax sqrt square tan tanh""",
    _in_common_dtype: "equal greater_equal greater_than less_equal less_than not_equal",
    _as_given: "isfinite isinf isnan",
}.items():
    OPERATION_RULES.update({name: functools.partial(_rule, name) for name in _names.split()})


def _rounding(kind: str, w: Writer, x: Value) -> Value:
    return w.last(kind, x) if x.type.dtype.is_float else w.tensor(x, w.result.dtype)


OPERATION_RULES.update(
    {k: functools.partial(_rounding, k) for k in ("ceil", "floor", "round", "trunc")}
)


@for_operation("assign arrange cast memcpy")
def _copy(w: Writer, x: Any, **_: Any) -> Value:
    return w.tensor(x, w.result.dtype)


@for_operation("stop_gradient")
def _stop_gradient(w: Writer, x: Value) -> Value:
    return w.last("share_data_", x)


def _combined(kind: str, w: Writer, x: Any, y: Any) -> Value:
    if w.result.dtype is dtypes.bool_:
        kind = {"add": "logical_or", "multiply": "logical_and"}.get(kind, kind)
    elif w.result.dtype is dtypes.float32 and type(y) is not Value:
        scale, bias = {"add": (1, y), "subtract": (1, -y), "multiply": (y, 0)}[kind]
        return w.last("scale", w.tensor(x, w.result.dtype), float(scale), bias)
    return _in_result_dtype(kind, w, x, y)


OPERATION_RULES.update({kind: functools.partial(_combined, kind) for kind in ("add", "subtract")})


@for_operation("multiply")
def _multiply(w: Writer, x: Any, y: Any) -> Value:
    total = w.maker(x)
    if total.name == "sum_pool" and y == 1 / math.prod(total.attrs["kernel"]):  # noqa: SIM102
        if not total.attrs["sliding"].ceil_mode:
            return average_pool(w, *total.operands, **total.attrs, exclusive=False)
    return _combined("multiply", w, *((x, y) if type(x) is Value else (y, x)))


@for_operation("divide")
def _divide(w: Writer, x: Any, y: Any) -> Value:
    total, sizes = w.maker(x), w.maker(y)
    if (total.name, sizes.name) == ("sum_pool", "window_sizes"):
        return average_pool(w, *total.operands, **total.attrs, exclusive=not sizes.attrs["padded"])
    return _in_result_dtype("divide", w, x, y)


@for_operation("pow")
def _pow(w: Writer, x: Any, y: Any) -> Value:
    if type(y) is not Value and w.result.dtype is dtypes.float32:
        return w.last("pow", w.tensor(x, w.result.dtype), y)
    return _in_result_dtype("elementwise_pow", w, x, y)


@for_operation("negative")
def _negative(w: Writer, x: Value) -> Value:
    return w.last("scale", x, -1)


@for_operation("clip")
def _clip(w: Writer, x: Value, low: Any, high: Any) -> Value:
    x = w.tensor(x, dtype := w.result.dtype)
    if isinstance(low, int | float) and isinstance(high, int | float) and low <= high:  # noqa: SIM102
        if dtype is dtypes.float32:
            return w.last("clip", x, float(low), float(high))
    for kind, bound in (("maximum", low), ("minimum", high)):
        x = x if bound is None else w.each(kind, x, w.tensor(bound, dtype))
    return x


def chosen(w: Writer, condition: Value, x: Value, y: Value) -> Value:
    """`where`. Paddle's operator wants one shape for all three, and takes no bools."""
    if x.type.dtype is dtypes.bool_:
        wide = chosen(w, condition, w.tensor(x, dtypes.int32), w.tensor(y, dtypes.int32))
        return w.tensor(wide, dtypes.bool_)
    given = [condition, x, y]
    shape = rules.broadcast_shape(*(z.type.shape for z in given))
    if UNKNOWN not in shape and all(UNKNOWN not in z.type.shape for z in given):
        return w.each("where", *(w.expanded(z, list(shape)) for z in given))
    zeros = [
        w.typed("full_like", z.type.with_dtype(dtypes.bool_), z, 0, dtypes.bool_)
        for z in given
        if z.type.ndim
    ]
    common = w.shape_of(functools.reduce(functools.partial(w.each, "logical_or"), zeros))
    return w.each("where", *(w.typed("expand", z.type.with_shape(shape), z, common) for z in given))


@for_operation("where")
def _where(w: Writer, condition: Any, x: Any, y: Any) -> Value:
    choices = w.tensor(x, w.result.dtype), w.tensor(y, w.result.dtype)
    return chosen(w, w.tensor(condition, dtypes.bool_), *choices)


@for_operation("leaky_relu")
def _leaky_relu(w: Writer, x: Value, slope: Any) -> Value:
    if type(slope) is not Value:
        return w.last("leaky_relu", x, slope)
    below = w.each("minimum", x, w.tensor(0, x.type.dtype))
    return w.each(
        "add", w.each("relu", x), w.each("multiply", below, w.tensor(slope, x.type.dtype))
    )


@for_operation("softplus")
def _softplus(w: Writer, x: Value, *, beta: float, threshold: float) -> Value:
    # From 40 on the function is its argument to the last digit, and Paddle's would soon overflow.
    return w.last("softplus", x, beta, min(threshold, 40.0))


def _reduce(kind: str, w: Writer, x: Value, *, axes: Shape | None, keepdim: bool) -> Value:
    dtype, axis = w.result.dtype, list(rules.axis_indices(axes, x.type.ndim))
    if dtype is dtypes.bool_:
        kind = {"sum": "any", "max": "any", "prod": "all", "min": "all"}.get(kind, kind)
    x = w.tensor(x, dtype)
    return w.last(kind, x, axis, keepdim=keepdim, dtype=dtype) if axis else x


def _locate(kind: str, w: Writer, x: Value, *, axis: Any, keepdim: bool, dtype: Any) -> Value:
    x = w.tensor(x, dtypes.int32) if x.type.dtype is dtypes.bool_ else x
    return w.last(kind, x, axis or 0, keepdim, axis is None, dtype)


for _name in ("all", "any", "max", "mean", "min", "prod", "sum"):
    OPERATION_RULES[_name] = functools.partial(_reduce, _name)
for _name in ("argmax", "argmin"):
    OPERATION_RULES[_name] = functools.partial(_locate, _name)


@for_operation("cumsum")
def _cumsum(w: Writer, x: Value, *, axis: int) -> Value:
    return w.last("cumsum", w.tensor(x, w.result.dtype), axis)


@for_operation("cumprod")
def _cumprod(w: Writer, x: Value, *, axis: int) -> Value:
    return w.last("cumprod", w.tensor(x, w.result.dtype), axis)


@for_operation("count")
def _count(w: Writer, like: Any, *, axes: Shape | None, **_: Any) -> Value:
    extents = w.extents(like)
    factors = [extents[axis] for axis in rules.axis_indices(axes, len(extents))]
    product = functools.reduce(functools.partial(w.integer, "multiply"), factors or [1])
    return w.tensor(product, w.result.dtype)


@for_operation("divide_by_count")
def _divide_by_count(w: Writer, x: Value, like: Any, *, axes: Shape | None) -> Value:
    return _in_result_dtype("divide", w, x, _count(w, like, axes=axes))


@for_operation("argsort")
def _argsort(w: Writer, x: Value, *, axis: int, descending: bool) -> Value:
    return w.several("argsort", [x.type, w.result], x, axis, descending)[1]


@for_operation("topk")
def _top_positions(w: Writer, x: Value, *, k: int, axis: int, largest: bool) -> Value:
    return w.several("topk", [w.result.with_dtype(x.type.dtype), w.result], x, k, axis, largest)[1]


@for_call("topk")
def _topk(w: Writer, x: Value, k: Any, axis: int | None, largest: bool, sorted: bool) -> Any:
    return w.several("topk", w.types, x, k, -1 if axis is None else axis, largest)


@for_operation("matmul")
def _matmul(w: Writer, x: Value, y: Value, *, tx: bool, ty: bool) -> Value:
    return w.last("matmul", w.tensor(x, w.result.dtype), w.tensor(y, w.result.dtype), tx, ty)


@for_operation("linear")
def _linear(w: Writer, x: Value, weight: Value, bias: Value) -> Value:
    return _in_result_dtype("add", w, _matmul(w, x, weight, tx=False, ty=False), bias)


@for_call("einsum")
def _einsum(w: Writer, equation: str, operands: Any) -> Value:
    xs = operands[0] if isinstance(operands[0], list | tuple) else operands
    return w.last("einsum", [w.tensor(x, w.result.dtype) for x in xs], equation)


@for_call("var")
def _var(w: Writer, x: Value, axis: Any, unbiased: Any, keepdim: bool, correction: float) -> Value:
    axes = rules.axis_indices(
        None if axis is None else np.ravel(axis).tolist() or None, x.type.ndim
    )
    x, lost = w.tensor(x, w.result.dtype), correction if unbiased in (None, True) else 0
    kept = x.type.with_shape(tuple(1 if a in axes else n for a, n in enumerate(x.type.shape)))
    centred = w.each("subtract", x, w.typed("mean", kept, x, axes, True))
    total = w.last("sum", w.each("square", centred), axes, None, keepdim)
    return w.last("divide", total, w.each("scale", _count(w, x, axes=axes), 1.0, -lost))
