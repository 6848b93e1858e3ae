"""Inverses, linear systems and factorizations of stacks of matrices."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import complex as parts
from sampan.engine.ops import creation, decomposition, elementwise, movement
from sampan.engine.ops.decomposition import below_diagonal
from sampan.engine.ops.elementwise import where
from sampan.tensor import reduction
from sampan.tensor.joining import stack
from sampan.tensor.linalg import matmul, matrix_transpose
from sampan.tensor.manipulation import cast
from sampan.tensor.misuse import clarified
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import with_out

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "det", "eig", "eigh", "eigvals", "eigvalsh",
    "inv", "inverse", "lstsq", "matrix_exp", "matrix_power", "matrix_rank", "pinv", "qr", "slogdet",
    "solve", "svd", "svdvals", "triangular_solve",
]  # fmt: skip


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(parts.conj(x) if x.dtype.is_complex else x)


def _triangle(x: Tensor, upper: bool) -> Tensor:
    return where(below_diagonal(x) <= 0 if upper else below_diagonal(x) >= 0, x, 0)


def _rounding_level(x: Tensor) -> float:
    """The share of the largest singular value that rounding alone can explain."""
    return float(dtypes.float_limits(x.dtype).eps) * max(known(x.shape[-2:]))


def _largest(sizes: Tensor) -> Tensor:
    """Along the last axis; 0 if that is empty."""
    return (reduction.max if sizes.shape[-1] else reduction.sum)(sizes, -1)


def inverse(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse of each matrix."""
    return decomposition.inverse(x)


def det(x: Tensor, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return decomposition.det(x)


def slogdet(x: Tensor, name: str | None = None) -> Tensor:
    """The determinant's sign and the logarithm of its magnitude, along a new first axis."""
    return stack(decomposition.slogdet(x))


@with_out
def solve(x: Tensor, y: Tensor, left: bool = True, name: str | None = None) -> Tensor:
    """The z with x @ z = y, or else with z @ x = y."""
    if not left:
        return matrix_transpose(decomposition.solve(matrix_transpose(x), matrix_transpose(y)))
    if y.ndim == 1 or (y.ndim == x.ndim - 1 and known(y.shape) == known(x.shape[:-1])):
        column = decomposition.solve(x, movement.unsqueeze(y, axes=(-1,)))
        return movement.squeeze(column, axes=(-1,))
    return decomposition.solve(x, y)


def triangular_solve(
    x: Tensor,
    y: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    name: str | None = None,
) -> Tensor:
    """The z with x @ z = y, reading only one triangle of `x`."""
    x = _triangle(x, upper)
    if unitriangular:
        x = where(below_diagonal(x) == 0, 1, x)
    return decomposition.solve(matrix_transpose(x) if transpose else x, y)


def cholesky(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The triangular factor of each positive definite matrix."""
    return adjoint(decomposition.cholesky(adjoint(x))) if upper else decomposition.cholesky(x)


def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The z with a @ z = x, where `y` is the Cholesky factor of a."""
    lower = _triangle(adjoint(y) if upper else y, upper=False)
    return decomposition.solve(adjoint(lower), decomposition.solve(lower, x))


@as_operator("linalg")
def cholesky_inverse(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `x`."""
    back = inverse(_triangle(adjoint(x) if upper else x, upper=False))
    return matmul(adjoint(back), back)


@postponable
def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> Any:
    """Orthonormal and upper triangular factors, "reduced" or "complete"; "r" gives the latter."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode must be reduced, complete or r, not {mode!r}")
    known(x._type.shape[-2:])  # which decide the form of the gradient
    factors = decomposition.qr(x, complete=mode == "complete")
    return factors[1] if mode == "r" else factors


@with_out
def svd(x: Tensor, full_matrices: bool = False, name: str | None = None) -> tuple[Tensor, ...]:
    """u, s and vh with x = u @ diag(s) @ vh."""
    if full_matrices:
        known(x._type.shape[-2:])  # which decide the form of the gradient
    return decomposition.svd(x, full=bool(full_matrices))


def svdvals(x: Tensor, name: str | None = None) -> Tensor:
    """The singular values, in descending order."""
    return svd(x)[1]


def eigh(x: Tensor, UPLO: str = "L", name: str | None = None) -> tuple[Tensor, Tensor]:
    """Ascending eigenvalues and eigenvectors of Hermitian matrices, read from one triangle."""
    if UPLO not in ("L", "U"):
        raise ValueError(f"eigh: UPLO must be L or U, not {UPLO!r}")
    return decomposition.eigh(x, lower=UPLO == "L")


def eigvalsh(x: Tensor, UPLO: str = "L", name: str | None = None) -> Tensor:
    """The eigenvalues of Hermitian matrices, in ascending order."""
    return eigh(x, UPLO)[0]


def eig(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues and eigenvectors of square matrices."""
    return decomposition.eig(x)


def eigvals(x: Tensor, name: str | None = None) -> Tensor:
    """The complex eigenvalues of square matrices."""
    return eig(x)[0]


@as_operator("linalg")
def pinv(x: Tensor, rcond: Any = 1e-15, hermitian: bool = False, name: str | None = None) -> Tensor:
    """The pseudo-inverse, without the singular values up to `rcond` times the largest."""
    if hermitian:
        s, u = eigh(x)
        vh = adjoint(u)
    else:
        u, s, vh = svd(x)
    kept = abs(s) > movement.unsqueeze(_largest(abs(s)), axes=(-1,)) * rcond
    inverted = movement.unsqueeze(where(kept, 1 / where(kept, s, 1), 0), axes=(-2,))
    return matmul(adjoint(vh) * inverted, adjoint(u))


@postponable
def matrix_rank(
    x: Tensor,
    tol: Any = None,
    hermitian: bool = False,
    atol: Any = None,
    rtol: Any = None,
    name: str | None = None,
) -> Tensor:
    """How many singular values exceed both `atol` (or `tol`) and `rtol` times the largest."""
    if tol is not None and (atol is not None or rtol is not None):
        raise ValueError("matrix_rank: give tol, or atol and rtol, but not both")
    atol, s = atol if tol is None else tol, abs(eigvalsh(x)) if hermitian else svdvals(x)
    if rtol is None:
        usual = _rounding_level(x)
        rtol = usual if atol is None else where(elementwise.greater_than(atol, 0), 0.0, usual)
    limit = elementwise.maximum(_largest(s) * rtol, 0 if atol is None else atol)
    return reduction.sum(s > movement.unsqueeze(limit, axes=(-1,)), -1)


@as_operator("linalg")
@postponable
def lstsq(
    x: Tensor,
    y: Tensor,
    rcond: float | None = None,
    driver: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """The least-squares solution, then residuals, rank and singular values, as the driver has."""
    driver = driver or "gelsy"
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f"lstsq: driver must be gels, gelsy, gelsd or gelss, not {driver!r}")
    rcond = _rounding_level(x) if rcond is None else rcond
    solution, rank = matmul(pinv(x, rcond), y), matrix_rank(x, rtol=rcond)
    nothing = creation.full(0, shape=(0,), dtype=x.dtype)
    overdetermined = known(x.shape)[-2] > x.shape[-1] and driver != "gelsy"
    return (
        solution,
        reduction.sum(abs(matmul(x, solution) - y) ** 2, -min(y.ndim, 2))
        if overdetermined
        else nothing,
        cast(nothing, "int64") if driver == "gels" else cast(rank, "int32"),
        svdvals(x) if driver in ("gelsd", "gelss") else nothing,
    )


@clarified
@as_operator("linalg")
def matrix_power(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """Each square matrix multiplied by itself `n` times, or its inverse if `n` is negative."""
    decomposition.square_type(x._type)
    if n == 0:
        return where(below_diagonal(x) == 0, 1, where(False, x, 0))
    if n < 0:
        return matrix_power(inverse(x), -n)
    if n == 1:
        return elementwise.assign(x)
    half = matrix_power(matmul(x, x), n // 2)
    return matmul(half, x) if n % 2 else half


def matrix_exp(x: Tensor, name: str | None = None) -> Tensor:
    """The exponential of each square matrix."""
    return decomposition.matrix_exp(x) if x.ndim else elementwise.exp(x)


inv = inverse
