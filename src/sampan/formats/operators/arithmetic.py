"""Elementwise operators, reductions, orderings and products."""

from __future__ import annotations

from typing import Any

import sampan as paddle
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops.rearrangement import stop_gradient
from sampan.formats.operators.meaning import Rule, define, define_each, means
from sampan.nn import functional as F

define_each(
    paddle,
    """abs acos acosh asin asinh assign atan atanh bitwise_not ceil cos cosh erf erfinv exp expm1
    floor inverse isfinite isinf isnan log log10 log1p log2 logical_not reciprocal rsqrt sign sin
    sinh sqrt square tan tanh trunc""",
    "x",
)
define_each(
    F,
    """hardswish logsigmoid=log_sigmoid relu relu6 sigmoid silu softsign swish
    tanh_shrink=tanhshrink""",
    "x",
)
define_each(
    paddle,
    """add atan2 bitwise_and bitwise_or bitwise_xor bmm copysign divide dot elementwise_pow=pow
    equal floor_divide fmax fmin greater_equal greater_than less_equal less_than logical_and
    logical_or logical_xor maximum minimum multiply not_equal remainder subtract""",
    "x y",
)
define_each(paddle, "bitwise_left_shift bitwise_right_shift", "x y | is_arithmetic:bool=True")
define("add_n", "x:list", paddle.add_n)
define("share_data share_data_", "x", stop_gradient)
define("cast", "x | dtype:dtype", paddle.cast)
define("clip", "x min:number max:number", paddle.clip)
define("increment", "x | value:f32=1.0", lambda x, value: paddle.scale(x, 1.0, value))
define("masked_fill", "x mask value", paddle.masked_fill)
define("pow", "x | y:f32", lambda x, y: (x**y).astype(x.dtype))
define("round", "x | decimals:i32=0", paddle.round)
define("where", "condition x y", paddle.where)

define_each(F, "celu elu", "x | alpha:f32=1.0")
define_each(F, "hardshrink softshrink", "x | threshold:f32=0.5")
define_each(F, "log_softmax softmax", "x | axis:i32=-1")
define("gelu", "x | approximate:bool=False", F.gelu)
define("hardsigmoid", "x | slope:f32=0.2 offset:f32=0.5", F.hardsigmoid)
define("hardtanh", "x | t_min:f32=0.0 t_max:f32=24.0", F.hardtanh)
define("leaky_relu", "x | negative_slope:f64=0.02", F.leaky_relu)
define("mish", "x | | lambda:f32=20.0", F.mish)
define("selu", "x | scale:f32 alpha:f32", F.selu)
define("softplus", "x | beta:f64=1.0 threshold:f64=20.0", F.softplus)
define("thresholded_relu", "x | threshold:f32=1.0 value:f32=0.0", F.thresholded_relu)


@means("scale", "x scale:number | bias:f32=0.0 bias_after_scale:bool=True")
def _scale(x: Tensor, scale: float, bias: float, bias_after_scale: bool) -> Tensor:
    if x.dtype.is_integer and not isinstance(
        scale, Tensor
    ):  # the file's meaning is Paddle's, which truncates these first
        scale, bias = int(scale), int(bias)
    return paddle.scale(x, scale, bias, bias_after_scale)


@means("prelu", "x alpha | data_format:str=NCHW mode:str")
def _prelu(x: Tensor, alpha: Tensor, data_format: str, mode: str) -> Tensor:
    if mode == "element":
        return paddle.where(x > 0, x, x * alpha.reshape(x.shape[1:]))
    return F.prelu(x, alpha.flatten(), data_format)


def _reducing(function: Rule) -> Rule:
    def rule(x: Tensor, axis: Any, keepdim: bool, reduce_all: bool = False) -> Tensor:
        return function(x, axis=None if reduce_all or not axis else list(axis), keepdim=keepdim)

    return rule


def _locating(function: Rule) -> Rule:
    return lambda x, axis, keepdims, flatten, dtype: function(
        x, None if flatten else axis, keepdims, dtype or "int64"
    )


for _name in ("max", "mean", "min"):
    define(_name, "x axis:ints | keepdim:bool=False", _reducing(getattr(paddle, _name)))
for _name in ("all", "amax", "amin", "any"):
    define(_name, "x | axis:i64[] keepdim:bool=False", _reducing(getattr(paddle, _name)))
for _name in ("argmax", "argmin"):
    define(
        _name,
        "x axis:number | keepdims:bool=False flatten:bool=False dtype:dtype=None",
        _locating(getattr(paddle, _name)),
    )
define("prod", "x axis:ints | keepdim:bool=False reduce_all:bool=False", _reducing(paddle.prod))
define(
    "logsumexp",
    "x | axis:i32[] keepdim:bool=False reduce_all:bool=False",
    _reducing(paddle.logsumexp),
)
define(
    "sum",
    "x axis:ints | dtype:dtype=None keepdim:bool=False",
    lambda x, axis, dtype, keepdim: paddle.sum(x, axis or None, dtype, keepdim),
)
define("mean_all", "x", paddle.mean)


@means(
    "p_norm",
    "x | porder:f32=2.0 axis:i32=-1 keepdim:bool=False asvector:bool=False | epsilon:f32=1e-12",
)
def _p_norm(x: Tensor, porder: float, axis: int, keepdim: bool, asvector: bool) -> Tensor:
    return paddle.linalg.vector_norm(x, porder, None if asvector else axis, keepdim)


def _running(function: Rule, first: int, x: Tensor, axis: int, exclusive: bool, back: bool) -> Any:
    x = x.flip(axis) if back else x
    if exclusive:
        start = paddle.full_like(paddle.slice(x, [axis], [0], [1]), first)
        x = paddle.concat([start, paddle.slice(x, [axis], [0], [-1])], axis)
    y = function(x, axis, dtype=x.dtype)
    return y.flip(axis) if back else y


@means("cumsum", "x axis:number | flatten:bool=False exclusive:bool=False reverse:bool=False")
def _cumsum(x: Tensor, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Tensor:
    x, axis = (x.flatten(), 0) if flatten else (x, axis)
    return _running(paddle.cumsum, 0, x, axis, exclusive, reverse)


@means("cumprod", "x | dim:i32 exclusive:bool=False reverse:bool=False")
def _cumprod(x: Tensor, dim: int, exclusive: bool, reverse: bool) -> Tensor:
    return _running(paddle.cumprod, 1, x, dim, exclusive, reverse)


@means("argsort", "x | axis:i32=-1 descending:bool=False | stable:bool=True -> out indices")
def _argsort(x: Tensor, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    order = paddle.argsort(x, axis, descending)
    return paddle.take_along_axis(x, order, axis), order


define(
    "topk",
    "x k:number | axis:i32=-1 largest:bool=True | sorted:bool=True -> out indices",
    paddle.topk,
)
define("matmul", "x y | transpose_x:bool=False transpose_y:bool=False", paddle.matmul)
define(
    "einsum",
    "x:list | equation:str -> out -cache:list -shapes:list",
    lambda xs, equation: paddle.einsum(equation, *xs),
)


define_each(paddle, "heaviside kron mv", "x y")
define("equal_all", "x y", paddle.equal_all)
define_each(paddle, "allclose isclose", "x y rtol:number atol:number | equal_nan:bool")
define("addmm", "input x y | beta:f32 alpha:f32", paddle.addmm)
define("bilinear", "x y weight bias?", F.bilinear)
define("cross", "x y | axis:i32", paddle.cross)
define("dist", "x y | p:f32", paddle.dist)
define("lerp", "x y weight", paddle.lerp)
define("logit", "x | eps:f64", lambda x, eps: paddle.logit(x, eps or None))
define("maxout", "x | groups:i32 axis:i32", F.maxout)
define("swiglu", "x y?", F.swiglu)
define("trace", "x | offset:i32 axis1:i32 axis2:i32", paddle.trace)
define_each(paddle, "cummax cummin", "x | axis:i32 dtype:dtype -> out indices")
define("kthvalue", "x | k:i64 axis:i32 keepdim:bool -> out indices", paddle.kthvalue)
define(
    "frobenius_norm",
    "x axis:ints | keep_dim:bool reduce_all:bool",
    _reducing(lambda x, **how: paddle.sum(x * x, **how).sqrt()),
)
define("searchsorted", "sorted_sequence values | out_int32:bool right:bool", paddle.searchsorted)
