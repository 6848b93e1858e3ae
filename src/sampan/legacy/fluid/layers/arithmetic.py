"""Arithmetic, comparisons and reductions. A single number has the shape [1]."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan import Tensor
from sampan.legacy.fluid.layers.activation import activated

__all__ = [
    "argmax", "argmin", "argsort", "clip_by_norm", "cumsum", "elementwise_add", "elementwise_div",
    "elementwise_floordiv", "elementwise_max", "elementwise_min", "elementwise_mod",
    "elementwise_mul", "elementwise_pow", "elementwise_sub", "equal", "greater_equal",
    "greater_than", "has_inf", "has_nan", "increment", "isfinite", "l2_normalize", "less_equal",
    "less_than", "matmul", "mean", "mul", "not_equal", "pow", "reduce_all", "reduce_any",
    "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum", "scale", "sum", "sums",
    "topk",
]  # fmt: skip

Function = Callable[..., Tensor]


def with_an_axis(x: Tensor) -> Tensor:
    """`x`, with the shape [1] if it has no axes."""
    return x if x.ndim else x.unsqueeze(0)


def into(target: Tensor | None, result: Tensor) -> Tensor:
    """`result`, written to `target` if there is one."""
    if target is None:
        return result
    return sampan.assign(with_an_axis(result) if target.ndim else result, target)


def _named(function: Function, name: str) -> Function:
    function.__name__ = function.__qualname__ = name
    return function


def _from_axis(name: str, x: Tensor, axis: int, rank: int) -> Tensor:
    """`x` with the trailing axes that make it broadcast from `axis` of `rank` axes."""
    missing = rank - axis - x.ndim
    if axis < 0 or (missing < 0 and set(x.shape[missing:]) != {1}):
        raise ValueError(f"{name}: the shape {list(x.shape)} does not fit at axis {axis} of {rank}")
    if missing < 0:
        return x.squeeze(list(range(missing, 0)))
    return x.unsqueeze(list(range(x.ndim, x.ndim + missing))) if missing else x


def _elementwise(label: str, combine: Function) -> Function:
    def apply(
        x: Tensor, y: Tensor, axis: int = -1, act: str | None = None, name: str | None = None
    ) -> Tensor:
        """Combine elements. The operand with fewer axes lines up with the other's from `axis`."""
        if axis != -1 and x.ndim > y.ndim:
            y = _from_axis(label, y, axis, x.ndim)
        elif axis != -1 and x.ndim < y.ndim:
            x = _from_axis(label, x, axis, y.ndim)
        return activated(combine(x, y), act)

    return _named(apply, label)


def _divide(x: Tensor, y: Tensor) -> Tensor:
    if x.is_integer() and y.is_integer():
        return x.abs() // y.abs() * x.sign() * y.sign()
    return x / y


elementwise_add = _elementwise("elementwise_add", sampan.add)
elementwise_sub = _elementwise("elementwise_sub", sampan.subtract)
elementwise_mul = _elementwise("elementwise_mul", sampan.multiply)
elementwise_div = _elementwise("elementwise_div", _divide)
elementwise_floordiv = _elementwise("elementwise_floordiv", sampan.floor_divide)
elementwise_mod = _elementwise("elementwise_mod", sampan.remainder)
elementwise_pow = _elementwise("elementwise_pow", sampan.pow)
elementwise_max = _elementwise("elementwise_max", sampan.maximum)
elementwise_min = _elementwise("elementwise_min", sampan.minimum)


def _comparison(label: str) -> Function:
    current = getattr(sampan, label)

    def compare(
        x: Tensor, y: Tensor, cond: Tensor | None = None, name: str | None = None
    ) -> Tensor:
        """Compare elements, into `cond` if that is given."""
        return into(cond, current(x, y))

    return _named(compare, label)


equal, not_equal, less_equal = map(_comparison, ("equal", "not_equal", "less_equal"))
greater_than, greater_equal = map(_comparison, ("greater_than", "greater_equal"))


def less_than(
    x: Tensor, y: Tensor, force_cpu: Any = None, cond: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`x < y`, into `cond` if that is given."""
    return into(cond, x < y)


def _reduction(kind: str) -> Function:
    current = getattr(sampan, kind)

    def reduce(
        input: Tensor, dim: Any = None, keep_dim: bool = False, name: str | None = None
    ) -> Tensor:
        """Reduce the axes `dim`, by default all."""
        return with_an_axis(current(input, axis=dim, keepdim=keep_dim))

    return _named(reduce, f"reduce_{kind}")


reduce_sum, reduce_mean, reduce_prod = map(_reduction, ("sum", "mean", "prod"))
reduce_max, reduce_min, reduce_all, reduce_any = map(_reduction, ("max", "min", "all", "any"))


def mean(x: Tensor, name: str | None = None) -> Tensor:
    """The mean of all elements."""
    return reduce_mean(x)


def isfinite(x: Tensor) -> Tensor:
    """Whether all elements are finite."""
    return reduce_all(x.isfinite())


def has_nan(x: Tensor) -> Tensor:
    """Whether any element is NaN."""
    return reduce_any(x.isnan())


def has_inf(x: Tensor) -> Tensor:
    """Whether any element is infinite."""
    return reduce_any(x.isinf())


def sum(x: Tensor | Sequence[Tensor]) -> Tensor:
    """The elementwise sum of some tensors."""
    return sampan.add_n(x)


def sums(input: Sequence[Tensor], out: Tensor | None = None) -> Tensor:
    """The elementwise sum of some tensors, into `out` if that is given."""
    return into(out, sampan.add_n(input))


def cumsum(
    x: Tensor, axis: int | None = None, exclusive: Any = None, reverse: Any = None
) -> Tensor:
    """Running sums along `axis`, by default the last; `exclusive` ones leave each element out."""
    axis = -1 if axis is None else axis
    sums = (x.flip(axis) if reverse else x).cumsum(axis)
    if exclusive:  # by a shift, since subtracting a large element would lose the small ones
        zeros = sampan.zeros_like(sampan.slice(sums, [axis], [0], [1]))
        sums = sampan.concat([zeros, sampan.slice(sums, [axis], [0], [-1])], axis)
    return sums.flip(axis) if reverse else sums


def pow(x: Tensor, factor: Any = 1.0, name: str | None = None) -> Tensor:
    """`x` to the power `factor`."""
    return sampan.pow(x, factor)


def scale(
    x: Tensor,
    scale: Any = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`x * scale + bias`, or `(x + bias) * scale`."""
    return activated(sampan.scale(x, scale, bias, bias_after_scale), act)


def increment(x: Tensor, value: float = 1.0, in_place: bool = True) -> Tensor:
    """Add `value` to a single number."""
    return sampan.increment(x if in_place else x.clone(), value)


def matmul(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """The matrix product, times `alpha`."""
    product = with_an_axis(sampan.matmul(x, y, transpose_x, transpose_y))
    return product if alpha == 1 else product * alpha


def mul(
    x: Tensor, y: Tensor, x_num_col_dims: int = 1, y_num_col_dims: int = 1, name: str | None = None
) -> Tensor:
    """The product over `x`'s axes from `x_num_col_dims` on and `y`'s first `y_num_col_dims`."""
    columns = list(y.shape[y_num_col_dims:])
    product = x.flatten(x_num_col_dims) @ y.reshape([-1, math.prod(columns)])
    return product.reshape([0] * x_num_col_dims + columns)


def clip_by_norm(x: Tensor, max_norm: float, name: str | None = None) -> Tensor:
    """`x`, scaled down if its Euclidean norm is above `max_norm`."""
    return x * (max_norm / x.square().sum().sqrt().clip(min=max_norm))


def l2_normalize(x: Tensor, axis: int, epsilon: float = 1e-12, name: str | None = None) -> Tensor:
    """`x / sqrt(sum(x * x) + epsilon)` along `axis`."""
    return x * (x.square().sum(0 if x.ndim == 1 else axis, keepdim=True) + epsilon).rsqrt()


def argmax(x: Tensor, axis: int = 0) -> Tensor:
    """Where the largest elements are along `axis`."""
    return with_an_axis(sampan.argmax(x, axis))


def argmin(x: Tensor, axis: int = 0) -> Tensor:
    """Where the smallest elements are along `axis`."""
    return with_an_axis(sampan.argmin(x, axis))


def argsort(
    input: Tensor, axis: int = -1, descending: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The sorted values, and where they were."""
    order = sampan.argsort(input, axis, descending)
    return sampan.take_along_axis(input, order, axis), order


def topk(input: Tensor, k: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The `k` largest values along the last axis, and where they were."""
    return sampan.topk(input, k)
