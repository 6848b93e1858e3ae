"""Products of vectors and matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ops import complex as parts
from sampan.engine.ops import creation, movement, reduction, rules
from sampan.engine.ops import matmul as products
from sampan.tensor.arguments import as_ints
from sampan.tensor.einsum import Label, contract
from sampan.tensor.manipulation import atleast_2d, diagonal, known_extent, ravel, roll, swapped
from sampan.tensor.math import clip, same_shape
from sampan.tensor.misuse import clarified
from sampan.tensor.postponing import known, postponable
from sampan.tensor.reduction import converted, sum
from sampan.tensor.variants import aliased, also_from_siblings, in_place, rebinding, with_out

__all__ = [
    "addmm", "addmm_", "baddbmm", "baddbmm_", "bmm", "corrcoef", "cov", "cross", "dot", "ger",
    "inner", "kron", "matmul", "matrix_transpose", "mm", "multi_dot", "mv", "outer", "t", "t_",
    "tensordot", "vander", "vecdot",
]  # fmt: skip
__getattr__ = also_from_siblings(__name__)


@with_out
def matmul(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of matrices or stacks of them; a vector is a row on the left, else a column."""
    if x.ndim > 1 and y.ndim > 1:
        return products.matmul(x, y, tx=bool(transpose_x), ty=bool(transpose_y))
    if x.ndim == 0 or y.ndim == 0:
        raise ValueError(f"matmul: shapes {list(x.shape)} and {list(y.shape)} need an axis each")
    added: tuple[int, ...] = ()
    if x.ndim == 1:
        x, transpose_x, added = movement.unsqueeze(x, axes=(0,)), False, (-2,)
    if y.ndim == 1:
        y, transpose_y, added = movement.unsqueeze(y, axes=(1,)), False, (*added, -1)
    return movement.squeeze(matmul(x, y, transpose_x, transpose_y), axes=added)


def require_shapes(fits: bool, caller: str, wanted: str, *tensors: Tensor) -> None:
    """Raise unless the tensors' shapes fit."""
    if not fits:
        shapes = " and ".join(str(list(x.shape)) for x in tensors)
        raise ValueError(f"{caller}: expected {wanted}, but got shapes {shapes}")


def mm(input: Tensor, mat2: Tensor, name: str | None = None) -> Tensor:
    """The same as `matmul`."""
    return matmul(input, mat2)


@with_out
@as_operator("bmm")
def bmm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The products of two equally long stacks of matrices."""
    fits = x.ndim == y.ndim == 3 and rules.agree(x._type.shape[0], y._type.shape[0])
    require_shapes(fits, "bmm", "two equally long stacks of matrices", x, y)
    return products.matmul(x, y, tx=False, ty=False)


@as_operator("mv")
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    require_shapes(x.ndim == 2 and vec.ndim == 1, "mv", "a matrix and a vector", x, vec)
    return matmul(x, vec)


@with_out
def dot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The scalar product of two vectors, or of the rows of two matrices in pairs."""
    fits = x.ndim in (1, 2) and same_shape(x, y)
    require_shapes(fits, "dot", "vectors or matrices of one shape", x, y)
    return reduction.sum_(x * y, axes=(-1,), keepdim=False)


def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The sum of conj(x) * y along an axis."""
    return sum(parts.conj(x) * y, axis)


@clarified
def inner(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The scalar products of all vectors along the last axes."""
    return tensordot(x, y, [[-1], [-1]]) if x.ndim and y.ndim else x * y


@with_out
def outer(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The matrix of the products of all elements of `x` with all of `y`."""
    return movement.unsqueeze(ravel(x), axes=(1,)) * ravel(y)


def _scaled_sum(input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    rules.require_broadcast(input._type.shape, product._type.shape, "an input")
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (input if beta == 1 else input * beta)


@clarified
@as_operator("addmm")
def addmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """beta * input + alpha * x @ y, for matrices."""
    require_shapes(x.ndim == y.ndim == 2, "addmm", "two matrices", x, y)
    return _scaled_sum(input, matmul(x, y), beta, alpha)


@as_operator("baddbmm")
def baddbmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """beta * input + alpha * x @ y, for stacks of matrices."""
    return _scaled_sum(input, bmm(x, y), beta, alpha)


@clarified
def fp8_fp8_half_gemm_fused(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    bias: Tensor | None = None,
    scale: float = 1.0,
    output_dtype: str = "float16",
    act: str = "identity",
    name: str | None = None,
) -> Tensor:
    """act(scale * x @ y + bias) for 8-bit floats, summed in float32, in half precision."""
    from sampan.nn import functional

    if act not in ("identity", "relu", "gelu") or output_dtype not in ("float16", "bfloat16"):
        raise ValueError(
            "fp8_fp8_half_gemm_fused: act must be identity, relu or gelu, and output_dtype float16 "
            f"or bfloat16, but got {act!r} and {output_dtype!r}"
        )
    result = matmul(x.float32(), y.float32(), transpose_x, transpose_y) * scale
    result = result if bias is None else result + bias.float32()
    return converted(
        result if act == "identity" else getattr(functional, act)(result), output_dtype
    )


@clarified
@as_operator("multi_dot")
def multi_dot(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The product of a chain of matrices, in the cheapest order; the ends may be vectors."""
    fits = len(x) > 1 and all(z.ndim == 2 for z in x[1:-1]) and {x[0].ndim, x[-1].ndim} <= {1, 2}
    require_shapes(fits, "multi_dot", "two or more matrices", *x)
    labels: list[list[Label]] = [[i, i + 1] for i in range(len(x))]
    labels[0], labels[-1] = labels[0][-x[0].ndim :], labels[-1][: x[-1].ndim]
    return contract("multi_dot", x, labels, labels[0][:-1] + labels[-1][1:])


@clarified
def tensordot(x: Tensor, y: Tensor, axes: Any = 2, name: str | None = None) -> Tensor:
    """The sum of products over pairs of axes; a number n pairs the last n with the first n."""
    axes = host_array(axes).tolist() if isinstance(axes, Tensor) else axes
    if isinstance(axes, int):
        require_shapes(0 <= axes <= min(x.ndim, y.ndim), "tensordot", f"at least {axes} axes", x, y)
        axes = [range(-axes, 0), range(axes)]
    elif all(isinstance(axis, int) for axis in axes):
        axes = [axes]
    left, right = as_ints(axes[0]), as_ints(axes[min(1, len(axes) - 1)])
    left, right = left + right[len(left) :], right + left[len(right) :]
    of_x: list[Label] = list(range(x.ndim))
    of_y: list[Label] = list(range(x.ndim, x.ndim + y.ndim))
    for a, b in zip(left, right, strict=True):
        of_y[rules.axis_index(b, y.ndim)] = rules.axis_index(a, x.ndim)
    kept = [label for label in of_x + of_y if (label in of_x) != (label in of_y)]
    return contract("tensordot", [x, y], [of_x, of_y], kept)


def kron(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The Kronecker product: a copy of `y` for each element of `x`, scaled by it."""
    ndim = max(x.ndim, y.ndim)
    x = movement.unsqueeze(x, axes=(*(0,) * (ndim - x.ndim), *range(1, 2 * ndim, 2)))
    y = movement.unsqueeze(y, axes=(*(0,) * (ndim - y.ndim), *range(0, 2 * ndim, 2)))
    result = x * y
    for axis in range(ndim):
        result = movement.flatten(result, first=axis, last=axis + 1)
    return result


@aliased
def cross(x: Tensor, y: Tensor, axis: int | None = 9, name: str | None = None) -> Tensor:
    """The cross product along an axis of three elements, by default the first such."""
    if axis is None or axis == 9:
        axis = x.shape.index(3) if 3 in x.shape else 0
        known(x.shape[:axis])  # an earlier axis might turn out to have three elements
    fits = x.ndim > 0 and same_shape(x, y) and known_extent(x, axis) == 3
    require_shapes(fits, "cross", f"one shape, with 3 elements along axis {axis}", x, y)
    return roll(x * roll(y, -1, axis) - roll(x, -1, axis) * y, -1, axis)


@postponable
def vander(
    x: Tensor, n: int | None = None, increasing: bool = False, name: str | None = None
) -> Tensor:
    """A row of the first `n` powers of each element of a vector."""
    require_shapes(x.ndim == 1 and (n or 0) >= 0, "vander", "a vector and n of at least 0", x)
    n = known(x.shape)[0] if n is None else n
    start, step = (0, 1) if increasing else (n - 1, -1)
    return movement.unsqueeze(x, axes=(1,)) ** creation.arange(start, step, count=n, dtype=x.dtype)


def t(input: Tensor, name: str | None = None) -> Tensor:
    """A matrix transposed; a vector or a 0-d tensor as it is."""
    require_shapes(input.ndim <= 2, "t", "at most two axes", input)
    return swapped(input, 0, -1)


def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """A view with the last two axes exchanged."""
    return swapped(x, -2, -1)


def cov(
    x: Tensor,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The covariances of rows or columns; observations may have frequencies and importances."""
    require_shapes(x.ndim in (1, 2), "cov", "a vector or a matrix", x)
    x = atleast_2d(x if rowvar else t(x))
    ones = creation.full_like(creation.coordinates(x, axis=1), 1, dtype=x.dtype)
    counts, importance = (
        ones if w is None else converted(w, x.dtype) for w in (fweights, aweights)
    )
    weights = counts * importance
    total = sum(weights)
    centred = x - sum(x * weights, 1, keepdim=True) / total
    freedom = total - sum(weights * importance) / total if ddof else total
    result = matmul(centred * weights, parts.conj(centred), transpose_y=True) / freedom
    return movement.squeeze(result, axes=None)


@clarified
def corrcoef(x: Tensor, rowvar: bool = True, name: str | None = None) -> Tensor:
    """The Pearson correlations of rows or columns."""
    covariance = cov(x, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = diagonal(covariance) ** 0.5
    result = covariance / outer(spread, spread)
    return result if x.dtype.is_complex else clip(result, -1, 1)


addmm_ = in_place(addmm)
baddbmm_ = in_place(baddbmm)
t_ = rebinding(t)

ger = outer
