"""Inverses, determinants and factorizations of stacks of matrices, computed by LAPACK."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType, tensor_type
from sampan.engine.ops import rules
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


def _require_real(x: Value, name: str) -> None:
    if x.dtype.is_complex:
        raise NotImplementedError(f"{name}: complex matrices have no gradient")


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


@hosted(lambda x: (_infer_det(x), _infer_det(x)))
def slogdet(x: Array) -> Any:
    return np.linalg.slogdet(x)


def _slogdet_gradient(g: tuple[Value, Value], x: Value) -> Value:
    _require_real(x, "slogdet")
    return zeros_like(x) if g[1] is None else _each(g[1]) * _t(inverse(x))


slogdet.derive(x=_slogdet_gradient)


@hosted(square_type)
def cholesky(x: Array) -> Array:
    return np.linalg.cholesky(x)


def _cholesky_gradient(g: Value, out: Value) -> Value:
    _require_real(out, "cholesky")
    inner, depth, back = _mm(_t(out), g), below_diagonal(out), inverse(out)
    return _mm(_t(back), where(depth >= 0, inner, _t(inner)), back) * 0.5


cholesky.derive(x=_cholesky_gradient)


def _infer_qr(x: TensorType, *, complete: bool) -> tuple[TensorType, ...]:
    stack, rows, columns = _matrices(x)
    inner = rows if complete else min(rows, columns)
    return x.with_shape((*stack, rows, inner)), x.with_shape((*stack, inner, columns))


@hosted(_infer_qr)
def qr(x: Array, *, complete: bool) -> Any:
    return np.linalg.qr(x, "complete" if complete else "reduced")


def _qr_gradient(g: tuple[Value, Value], out_0: Value, out_1: Value) -> Value:
    q, r = out_0, out_1
    _require_real(q, "qr")
    by_q, by_r = (zeros_like(z) if d is None else d for d, z in zip(g, (q, r), strict=True))
    rows, columns = r.shape[-2:]
    if rows > columns:
        raise NotImplementedError("qr: mode='complete' has no gradient for tall matrices")
    # The columns beyond the square part are just q.T @ x.
    (r, rest), (by_r, by_rest) = (split(z, sections=(rows, -1), axis=-1) for z in (r, by_r))
    by_q = by_q + _mm(q, rest, _t(by_rest))
    inner = _mm(r, _t(by_r)) - _mm(_t(by_q), q)
    total = by_q + _mm(q, where(below_diagonal(inner) >= 0, inner, _t(inner)))
    return concat(_t(solve(r, _t(total))), _mm(q, by_rest), axis=-1)


qr.derive(x=_qr_gradient)


def _turn(vectors: Value, g: Value, values: Value) -> Value:
    """How a gradient turns orthonormal columns into each other, over the gaps of their values."""
    inner = _mm(_t(vectors), g)
    gaps = _row(values) - _t(_row(values))
    return (inner - _t(inner)) / where(equal(gaps, 0), np.inf, gaps)


def _infer_svd(x: TensorType, *, full: bool) -> tuple[TensorType, ...]:
    stack, rows, columns = _matrices(x)
    inner = min(rows, columns)
    u = x.with_shape((*stack, rows, rows if full else inner))
    return u, _real(x, (*stack, inner)), x.with_shape((*stack, columns if full else inner, columns))


@hosted(_infer_svd)
def svd(x: Array, *, full: bool) -> Any:
    return np.linalg.svd(x, full)


def _by_left_vectors(g: Value, u: Value, s: Value, vh: Value) -> Value:
    inside = _mm(u, _turn(u, g, s * s) * _row(s))
    if u.shape[-2] == u.shape[-1] != UNKNOWN:
        return _mm(inside, vh)
    return _mm(inside + (g - _mm(u, _mm(_t(u), g))) / where(equal(_row(s), 0), np.inf, _row(s)), vh)


def _svd_gradient(g: tuple[Value, ...], out_0: Value, out_1: Value, out_2: Value) -> Value:
    (by_u, by_s, by_vh), u, s, vh = g, out_0, out_1, out_2
    _require_real(u, "svd")
    if u.shape[-1] != vh.shape[-2]:
        raise NotImplementedError("svd: full_matrices has a gradient only for square matrices")
    total = _mm(u * _row(zeros_like(s) if by_s is None else by_s), vh)
    if by_u is not None:
        total = total + _by_left_vectors(by_u, u, s, vh)
    if by_vh is not None:
        total = total + _t(_by_left_vectors(_t(by_vh), _t(vh), s, _t(u)))
    return total


svd.derive(x=_svd_gradient)


@hosted(lambda x, *, lower: (_real(x, x.shape[:-1]), square_type(x)))
def eigh(x: Array, *, lower: bool) -> Any:
    return np.linalg.eigh(x, "L" if lower else "U")


def _eigh_gradient(g: tuple[Value, Value], out_0: Value, out_1: Value) -> Value:
    (by_values, by_vectors), values, vectors = g, out_0, out_1
    _require_real(vectors, "eigh")
    left = vectors * _row(zeros_like(values) if by_values is None else by_values)
    if by_vectors is not None:
        left = left + _mm(vectors, _turn(vectors, by_vectors, values)) * 0.5
    return _mm(left, _t(vectors))


eigh.derive(x=_eigh_gradient)


def _infer_eig(x: TensorType) -> tuple[TensorType, ...]:
    vectors = square_type(x).with_dtype(dtypes.common_dtype(x.dtype, dtypes.complex64))
    return vectors.with_shape(x.shape[:-1]), vectors


@hosted(_infer_eig)
def eig(x: Array) -> Any:
    return np.linalg.eig(x)


def _eig_gradient(g: Value) -> Value:
    raise NotImplementedError("eig: only symmetric matrices have a gradient, through eigh")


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
