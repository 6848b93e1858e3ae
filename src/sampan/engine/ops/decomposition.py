"""Inverses, determinants and factorizations of stacks of matrices, computed by LAPACK."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.complex import conj, imag, real
from sampan.engine.ops.creation import coordinates, zeros_like
from sampan.engine.ops.elementwise import equal, where
from sampan.engine.ops.hosted import hosted
from sampan.engine.ops.matmul import matmul
from sampan.engine.ops.movement import concat, transpose, unsqueeze
from sampan.engine.ops.operation import Value
from sampan.engine.ops.rearrangement import split
from sampan.engine.ops.reduction import sum_

Array = NDArray[Any]


def _matrices(x: TensorType) -> tuple[Shape, int, int]:
    rules.require_kind(x, "fc", "the input")
    if x.ndim < 2:
        raise ValueError(f"expected matrices, but got shape {list(x.shape)}")
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def square_type(x: TensorType, **_: Any) -> TensorType:
    """The type of `x`, which must be a stack of square matrices."""
    if not rules.agree(*_matrices(x)[1:]):
        raise ValueError(f"expected square matrices, but got shape {list(x.shape)}")
    return rules.same_type(x)


def _real(x: TensorType, shape: Shape) -> TensorType:
    return tensor_type(shape, dtypes.real_part(x.dtype))


def _t(x: Value) -> Value:
    return transpose(x, axes=(*range(x.ndim - 2), -1, -2))


def _mm(x: Value, *others: Value) -> Value:
    for y in others:
        x = matmul(x, y, tx=False, ty=False)
    return x


def below_diagonal(x: Value) -> Value:
    """For each element of a matrix, its row less its column."""
    return coordinates(x, axis=-2) - coordinates(x, axis=-1)


def _each(g: Value) -> Value:
    return unsqueeze(g, axes=(-1, -1))


def _row(x: Value) -> Value:
    return unsqueeze(x, axes=(-2,))


def _h(x: Value) -> Value:
    return _t(_conj(x))


def _conj(x: Value) -> Value:
    return conj(x) if x.dtype.is_complex else x


def _mirrored(x: Value) -> Value:
    """The Hermitian matrix with the lower triangle of `x`."""
    depth = below_diagonal(x)
    lower = where(equal(depth, 0), real(x), x) if x.dtype.is_complex else x
    return where(depth >= 0, lower, _h(x))


def _over(x: Value, y: Value) -> Value:
    """`x` times the inverse of the adjoint of `y`."""
    return _h(solve(y, _h(x)))


def _or_zeros(g: tuple[Value, ...], *results: Value) -> list[Value]:
    return [zeros_like(z) if d is None else d for d, z in zip(g, results, strict=True)]


@hosted(square_type)
def inverse(x: Array) -> Array:
    return np.linalg.inv(x)


inverse.derive(x=lambda g, out: -_mm(_t(out), g, _t(out)))


def _infer_solve(x: TensorType, y: TensorType) -> TensorType:
    stack, rows, columns = _matrices(y)
    if not rules.agree(square_type(x).shape[-1], rows):
        raise ValueError(f"shapes {list(x.shape)} and {list(y.shape)} differ in their rows")
    shape = (*rules.broadcast_shape(x.shape[:-2], stack), rows, columns)
    return tensor_type(shape, rules.promoted(x, y))


@hosted(_infer_solve)
def solve(x: Array, y: Array) -> Array:
    return np.linalg.solve(x, y)


solve.derive(x=lambda g, x, out: -_mm(solve(_t(x), g), _t(out)), y=lambda g, x: solve(_t(x), g))


def _infer_det(x: TensorType) -> TensorType:
    return x.with_shape(square_type(x).shape[:-2])


@hosted(_infer_det)
def det(x: Array) -> Array:
    return np.linalg.det(x)


@hosted(square_type)
def cofactors(x: Array) -> Array:
    """The determinant's derivative. Unlike det(x) * inverse(x).T, it exists for singular `x`."""
    u, s, vh = np.linalg.svd(x)
    others = np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    return np.linalg.det(u @ vh)[..., None, None] * ((u * others[..., None, :]) @ vh).conj()


def _cofactors_gradient(g: Value, x: Value, out: Value) -> Value:
    back = _t(inverse(x))
    return sum_(g * back, axes=(-2, -1), keepdim=True) * out - _mm(out, _t(g), back)


det.derive(x=lambda g, x: _each(g) * cofactors(x))
cofactors.derive(x=_cofactors_gradient)


@hosted(lambda x: (_infer_det(x), _infer_det(x)), holomorphic=False)
def slogdet(x: Array) -> Any:
    return np.linalg.slogdet(x)


def _slogdet_gradient(g: tuple[Value, Value], x: Value, out_0: Value) -> Value:
    by_sign, weight = _or_zeros(g, out_0, out_0)
    if x.dtype.is_complex:
        weight = real(weight) + imag(conj(out_0) * by_sign) * 1j
    return _each(weight) * _h(inverse(x))


slogdet.derive(x=_slogdet_gradient)


@hosted(square_type, holomorphic=False)
def cholesky(x: Array) -> Array:
    return np.linalg.cholesky(x)


def _cholesky_gradient(g: Value, out: Value) -> Value:
    back = inverse(out)
    return _mm(_h(back), _mirrored(_mm(_h(out), g)), back) * 0.5


cholesky.derive(x=_cholesky_gradient)


def _infer_qr(x: TensorType, *, complete: bool) -> tuple[TensorType, ...]:
    stack, rows, columns = _matrices(x)
    inner = rows if complete else min(rows, columns)
    return x.with_shape((*stack, rows, inner)), x.with_shape((*stack, inner, columns))


@hosted(_infer_qr, holomorphic=False)
def qr(x: Array, *, complete: bool) -> Any:
    return np.linalg.qr(x, "complete" if complete else "reduced")


def _qr_gradient(g: tuple[Value, Value], out_0: Value, out_1: Value) -> Value:
    q, r = out_0, out_1
    by_q, by_r = _or_zeros(g, q, r)
    rows, columns = r.shape[-2:]
    if rows > columns:
        raise NotImplementedError("qr: mode='complete' has no gradient for tall matrices")
    # The columns beyond the square part are just q.T @ x.
    (r, rest), (by_r, by_rest) = (split(z, sections=(rows, -1), axis=-1) for z in (r, by_r))
    by_q = by_q + _mm(q, rest, _h(by_rest))
    total = by_q + _mm(q, _mirrored(_mm(r, _h(by_r)) - _mm(_h(by_q), q)))
    return concat(_over(total, r), _mm(q, by_rest), axis=-1)


qr.derive(x=_qr_gradient)


def _turn(vectors: Value, g: Value, values: Value) -> Value:
    """How a gradient turns orthonormal columns into each other, over the gaps of their values."""
    inner = _mm(_h(vectors), g)
    gaps = _row(values) - _t(_row(values))
    return (inner - _h(inner)) / where(equal(gaps, 0), np.inf, gaps)


def _infer_svd(x: TensorType, *, full: bool) -> tuple[TensorType, ...]:
    stack, rows, columns = _matrices(x)
    inner = min(rows, columns)
    u = x.with_shape((*stack, rows, rows if full else inner))
    return u, _real(x, (*stack, inner)), x.with_shape((*stack, columns if full else inner, columns))


@hosted(_infer_svd, holomorphic=False)
def svd(x: Array, *, full: bool) -> Any:
    return np.linalg.svd(x, full)


def _by_left_vectors(g: Value, u: Value, s: Value, vh: Value) -> Value:
    inside = _mm(u, _turn(u, g, s * s) * _row(s))
    divisor = where(equal(_row(s), 0), np.inf, _row(s))
    if u.dtype.is_complex:  # a pair of vectors shares one phase, so each side turns half of it
        inside = inside + u * (imag(sum_(conj(u) * g, axes=(-2,), keepdim=True)) / divisor * 0.5j)
    if u.shape[-2] == u.shape[-1] != UNKNOWN:
        return _mm(inside, vh)
    return _mm(inside + (g - _mm(u, _mm(_h(u), g))) / divisor, vh)


def _first(x: Value, count: int, axis: int) -> Value:
    whole = x is None or x.shape[axis] == count
    return x if whole else split(x, sections=(count, -1), axis=axis)[0]


def _svd_gradient(g: tuple[Value, ...], out_0: Value, out_1: Value, out_2: Value) -> Value:
    (by_u, by_s, by_vh), u, s, vh = g, out_0, out_1, out_2
    # The vectors that only complete a basis are arbitrary, and count as constants.
    u, by_u = (_first(z, s.shape[-1], -1) for z in (u, by_u))
    vh, by_vh = (_first(z, s.shape[-1], -2) for z in (vh, by_vh))
    total = _mm(u * _row(zeros_like(s) if by_s is None else by_s), vh)
    if by_u is not None:
        total = total + _by_left_vectors(by_u, u, s, vh)
    if by_vh is not None:
        total = total + _h(_by_left_vectors(_h(by_vh), _h(vh), s, _h(u)))
    return total


svd.derive(x=_svd_gradient)


@hosted(lambda x, *, lower: (_real(x, x.shape[:-1]), square_type(x)), holomorphic=False)
def eigh(x: Array, *, lower: bool) -> Any:
    return np.linalg.eigh(x, "L" if lower else "U")


def _eigh_gradient(g: tuple[Value, Value], out_0: Value, out_1: Value) -> Value:
    (by_values, by_vectors), values, vectors = g, out_0, out_1
    left = vectors * _row(zeros_like(values) if by_values is None else by_values)
    if by_vectors is not None:
        left = left + _mm(vectors, _turn(vectors, by_vectors, values)) * 0.5
    return _mm(left, _h(vectors))


eigh.derive(x=_eigh_gradient)


def _infer_eig(x: TensorType) -> tuple[TensorType, ...]:
    vectors = square_type(x).with_dtype(dtypes.common_dtype(x.dtype, dtypes.complex64))
    return vectors.with_shape(x.shape[:-1]), vectors


@hosted(_infer_eig, holomorphic=False)
def eig(x: Array) -> Any:
    return np.linalg.eig(x)


def _eig_gradient(g: tuple[Value, Value], out_0: Value, out_1: Value) -> Value:
    values, vectors = out_0, out_1
    by_values, by_vectors = _or_zeros(g, values, vectors)
    # Eigenvectors keep their length, so the part of a gradient that would stretch one is dropped.
    stretch = real(sum_(conj(vectors) * by_vectors, axes=(-2,), keepdim=True))
    turn = _mm(_h(vectors), by_vectors - vectors * stretch)
    gaps = conj(_row(values) - _t(_row(values)))
    turn = where(equal(gaps, 0), 0, turn / where(equal(gaps, 0), 1, gaps))
    inner = where(equal(below_diagonal(turn), 0), _row(by_values), turn)
    return solve(_h(vectors), _mm(inner, _h(vectors)))


eig.derive(x=_eig_gradient)


@hosted(square_type)
def matrix_exp(x: Array) -> Array:
    from scipy.linalg import expm

    return expm(x)


def _matrix_exp_gradient(g: Value, x: Value) -> Value:
    # The exponential of [[a, g], [0, a]] holds its derivative at `a` along `g` in the corner.
    block = concat(concat(_t(x), g, axis=-1), concat(zeros_like(g), _t(x), axis=-1), axis=-2)
    return split(split(matrix_exp(block), sections=2, axis=-2)[0], sections=2, axis=-1)[1]


matrix_exp.derive(x=_matrix_exp_gradient)


def _infer_lu(x: TensorType, *, pivot: bool) -> tuple[TensorType, ...]:
    stack, rows, columns = _matrices(x)
    swaps = tensor_type((*stack, min(rows, columns)), dtypes.int32)
    return rules.same_type(x), swaps, swaps.with_shape(stack)


@hosted(_infer_lu, holomorphic=False)
def lu(x: Array, *, pivot: bool) -> Any:
    """Both factors in one matrix, the row that each step swaps in, and the first zero pivot."""
    from scipy.linalg import get_lapack_funcs

    packed, steps = x.copy(), min(x.shape[-2:])
    swaps = np.tile(np.arange(steps), (*x.shape[:-2], 1))
    if pivot and x.size:
        factorize = get_lapack_funcs("getrf", (x,))
        for matrix in np.ndindex(x.shape[:-2]):
            packed[matrix], swaps[matrix], _ = factorize(x[matrix])
    for i in range(0 if pivot else steps):
        packed[..., i + 1 :, i] /= packed[..., i, i, None]
        packed[..., i + 1 :, i + 1 :] -= (
            packed[..., i + 1 :, i, None] * packed[..., None, i, i + 1 :]
        )
    regular = np.logical_and.accumulate(np.diagonal(packed, 0, -2, -1) != 0, -1).sum(-1)
    return packed, swaps + 1, np.where(regular == steps, 0, regular + 1)


def _infer_swapped_rows(x: TensorType, y: TensorType) -> TensorType:
    stack, rows, columns = _matrices(x)
    rules.require_kind(y, "i", "the pivots")
    if y.ndim != x.ndim - 1 or not all(map(rules.agree, y.shape, (*stack, min(rows, columns)))):
        raise ValueError(f"pivots of shape {list(y.shape)} do not fit factors of {list(x.shape)}")
    return x.with_shape((*stack, rows, rows))


@hosted(_infer_swapped_rows, name="lu_unpack")
def swapped_rows(x: Array, y: Array) -> Array:
    """The permutation matrix of the factors `x` and their pivots `y`."""
    rows = x.shape[-2]
    if ((y < 1) | (y > rows)).any():
        raise ValueError(f"lu_unpack: pivots must be between 1 and {rows}, but got {y}")
    order = np.tile(np.arange(rows), (*y.shape[:-1], 1))
    for i in range(y.shape[-1]):
        other, own = y[..., i, None] - 1, order[..., i, None].copy()
        order[..., i, None] = np.take_along_axis(order, other, -1)
        np.put_along_axis(order, other, own, -1)
    return np.arange(rows)[:, None] == order[..., None, :]


def triangles(packed: Value) -> tuple[Value, Value]:
    """The two factors that `lu` packs into one matrix."""
    depth, steps = below_diagonal(packed), min(packed.shape[-2:])
    lower = where(equal(depth, 0), 1, where(depth > 0, packed, 0))
    return _first(lower, steps, -1), _first(where(depth > 0, 0, packed), steps, -2)


def _lu_gradient(g: tuple[Value, ...], out_0: Value, out_1: Value) -> Value:
    rows, columns = out_0.shape[-2:]
    steps, axis = min(rows, columns), -2 if rows > columns else -1
    square, rest = split(out_0, sections=(steps, -1), axis=axis)
    by_square, by_rest = split(g[0], sections=(steps, -1), axis=axis)
    lower, upper = triangles(square)
    # What lies beyond the square part is that much of x, divided by one of the square factors.
    if rows > columns:
        by_rest = _over(by_rest, upper)
        by_lower, by_upper = by_square, by_square - _mm(_h(rest), by_rest)
    else:
        by_rest = solve(_h(lower), by_rest)
        by_lower, by_upper = by_square - _mm(by_rest, _h(rest)), by_square
    inner = where(below_diagonal(square) > 0, _mm(_h(lower), by_lower), _mm(by_upper, _h(upper)))
    total = concat(_over(solve(_h(lower), inner), upper), by_rest, axis=axis)
    return _mm(swapped_rows(out_0, out_1), total)


lu.derive(x=_lu_gradient)
