"""What Paddle's operator names mean, for `Block.append_op`.

A rule's parameters name what it reads: inputs in capitals, as in Paddle, and attributes in lower
case. Attributes that it does not name are ignored, as Paddle ignores unknown ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import sampan as paddle
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import movement
from sampan.nn import functional as F
from sampan.tensor.random import gaussian

Rule = Callable[..., Any]


class Meaning(NamedTuple):
    """How to compute an operator's outputs, and the names of those."""

    rule: Rule
    outputs: tuple[str, ...] = ("Out",)
    takes_list: bool = False  # as its input X


# The numbers of `VarDesc.VarType` in Paddle's serialised programs.
_DTYPE_NUMBERS = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128",
}  # fmt: skip


def _dtype(spelling: Any) -> dtypes.DType:
    return dtypes.as_dtype(_DTYPE_NUMBERS.get(spelling, spelling))


def _elementwise(function: Rule) -> Rule:
    def rule(X: Tensor, Y: Tensor, axis: int = -1) -> Tensor:
        if axis < 0 or X.ndim == Y.ndim:
            return function(X, Y)
        # The operand with fewer axes lines up with the other from `axis` on.
        ndim = max(X.ndim, Y.ndim)
        padding = [(-1,) * (ndim - axis - z.ndim) for z in (X, Y)]
        return function(*map(paddle.unsqueeze, (X, Y), padding))

    return rule


def _reduction(function: Rule) -> Rule:
    def rule(X: Tensor, dim: Any = (0,), keep_dim: bool = False, reduce_all: bool = False) -> Any:
        return function(X, axis=None if reduce_all else dim, keepdim=keep_dim)

    return rule


def _unary(function: Rule) -> Rule:
    return lambda X: function(X)


def _arg_extreme(function: Rule) -> Rule:
    return lambda X, axis=-1, keepdims=False, flatten=False, dtype=3: function(
        X, None if flatten else axis, keepdims, _dtype(dtype)
    )


def _mul(X: Tensor, Y: Tensor, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Tensor:
    rows = movement.flatten(X, first=x_num_col_dims, last=-1)
    columns = movement.flatten(Y, first=0, last=y_num_col_dims - 1)
    return paddle.tensordot(rows, columns, 1)


def _fill(
    shape: Any = (),
    dtype: Any = 5,
    value: Any = 0.0,
    str_value: str = "",
    ShapeTensor: Any = None,
    ValueTensor: Any = None,
) -> Tensor:
    shape = shape if ShapeTensor is None else ShapeTensor
    value = (str_value or value) if ValueTensor is None else ValueTensor
    return paddle.full(shape, value, _dtype(dtype))


def _sgd(Param: Tensor, Grad: Tensor, LearningRate: Tensor) -> Tensor:
    return Param - Grad * LearningRate.reshape([]).astype(Param.dtype)


_ELEMENTWISE = {
    "add": paddle.add, "sub": paddle.subtract, "mul": paddle.multiply, "div": paddle.divide,
    "max": paddle.maximum, "min": paddle.minimum, "pow": paddle.pow, "mod": paddle.remainder,
    "floordiv": paddle.floor_divide,
}  # fmt: skip
_BINARY = """
    equal not_equal less_than less_equal greater_than greater_equal logical_and logical_or
    logical_xor bitwise_and bitwise_or bitwise_xor
"""
_UNARY = """
    abs acos asin assign atan bitwise_not ceil cos cosh erf exp expm1 floor log log10 log1p log2
    logical_not mean reciprocal round rsqrt sign sin sinh sqrt square tan tanh
"""
_ACTIVATIONS = "relu relu6 sigmoid silu softsign swish"
_RULES: dict[str, Rule] = {
    **{f"elementwise_{name}": _elementwise(function) for name, function in _ELEMENTWISE.items()},
    **{name: _elementwise(getattr(paddle, name)) for name in _BINARY.split()},
    **{name: _unary(getattr(paddle, name)) for name in _UNARY.split()},
    **{name: _unary(getattr(F, name)) for name in _ACTIVATIONS.split()},
    **{
        f"reduce_{name}": _reduction(getattr(paddle, name))
        for name in ("all", "any", "max", "mean", "min", "prod", "sum")
    },
    "arg_max": _arg_extreme(paddle.argmax),
    "arg_min": _arg_extreme(paddle.argmin),
    "cast": lambda X, out_dtype: paddle.cast(X, _dtype(out_dtype)),
    "clip": lambda X, min, max: paddle.clip(X, min, max),
    "elu": lambda X, alpha=1.0: F.elu(X, alpha),
    "expand_v2": lambda X, shape: paddle.expand(X, shape),
    "fill_any_like": lambda X, value=0.0, dtype=-1: paddle.full_like(
        X, value, None if dtype == -1 else _dtype(dtype)
    ),
    "fill_constant": _fill,
    "fill_zeros_like": _unary(paddle.zeros_like),
    "flatten_contiguous_range": lambda X, start_axis=1, stop_axis=1: paddle.flatten(
        X, start_axis, stop_axis
    ),
    "gather": lambda X, Index, axis=0: paddle.gather(X, Index, axis),
    "gaussian_random": lambda shape, mean=0.0, std=1.0, seed=0, dtype=5: gaussian(
        shape, mean, std, seed, _dtype(dtype)
    ),
    "gelu": lambda X, approximate=False: F.gelu(X, approximate),
    "increment": lambda X, step=1.0: paddle.scale(X, 1.0, step),
    "leaky_relu": lambda X, alpha=0.02: F.leaky_relu(X, alpha),
    "log_softmax": lambda X, axis=-1: F.log_softmax(X, axis),
    "lookup_table_v2": lambda W, Ids, padding_idx=-1: F.embedding(
        Ids, W, None if padding_idx == -1 else padding_idx
    ),
    "matmul": lambda X, Y, transpose_X=False, transpose_Y=False, alpha=1.0: paddle.scale(
        paddle.matmul(X, Y, transpose_X, transpose_Y), alpha
    ),
    "matmul_v2": lambda X, Y, trans_x=False, trans_y=False: paddle.matmul(X, Y, trans_x, trans_y),
    "mul": _mul,
    "pow": lambda X, factor=1.0: paddle.pow(X, factor),
    "reshape2": lambda X, shape=(), Shape=None: X.reshape(shape if Shape is None else Shape),
    "scale": lambda X, scale=1.0, bias=0.0, bias_after_scale=True, ScaleTensor=None: paddle.scale(
        X, scale if ScaleTensor is None else ScaleTensor, bias, bias_after_scale
    ),
    "shape": lambda Input: paddle.shape(Input).astype("int32"),
    "slice": lambda Input, axes, starts, ends, decrease_axis=(): movement.squeeze(
        paddle.slice(Input, axes, starts, ends), axes=tuple(decrease_axis)
    ),
    "softmax": lambda X, axis=-1: F.softmax(X, axis),
    "softplus": lambda X, beta=1.0, threshold=20.0: F.softplus(X, beta, threshold),
    "split": lambda X, num=0, sections=(), axis=0: paddle.split(X, sections or num, axis),
    "squeeze2": lambda X, axes=(): paddle.squeeze(X, axes),
    "transpose2": lambda X, axis: paddle.transpose(X, axis),
    "uniform_random": lambda shape, min=-1.0, max=1.0, seed=0, dtype=5: paddle.uniform(
        shape, _dtype(dtype), min, max, seed
    ),
    "unsqueeze2": lambda X, axes: paddle.unsqueeze(X, axes),
    "where": lambda Condition, X, Y: paddle.where(Condition, X, Y),
}
MEANINGS: dict[str, Meaning] = {
    **{name: Meaning(rule) for name, rule in _RULES.items()},
    "concat": Meaning(lambda X, axis=0: paddle.concat(X, axis), takes_list=True),
    "sgd": Meaning(_sgd, ("ParamOut",)),
    "stack": Meaning(lambda X, axis=0: paddle.stack(X, axis), ("Y",), takes_list=True),
    "sum": Meaning(lambda X: paddle.add_n(X), takes_list=True),
    "top_k_v2": Meaning(
        lambda X, k=1, axis=-1, largest=True: paddle.topk(X, k, axis, largest), ("Out", "Indices")
    ),
}
