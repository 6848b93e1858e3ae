"""Factors in LAPACK's packed forms, and factors of low rank."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import creation, decomposition, movement, rules
from sampan.engine.ops.decomposition import below_diagonal
from sampan.engine.ops.elementwise import where
from sampan.tensor.decomposition import adjoint, qr, svd, triangular_solve
from sampan.tensor.linalg import matmul, matrix_transpose, require_shapes
from sampan.tensor.manipulation import along, known_extent
from sampan.tensor.postponing import known, postponable
from sampan.tensor.random import randn
from sampan.tensor.stat import mean

__all__ = [
    "householder_product", "lu", "lu_solve", "lu_unpack", "ormqr", "pca_lowrank", "svd_lowrank",
]  # fmt: skip

_USUAL_RANK = 6


@postponable
def lu(
    x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None
) -> tuple[Tensor, ...]:
    """Both triangular factors in one matrix, and the row, from 1, that each step swaps in.

    `get_infos` adds the first step whose pivot is zero, or 0 if there is none.
    """
    known(x._type.shape[-2:])  # which decide the form of the gradient
    results = decomposition.lu(x, pivot=bool(pivot))
    return tuple(results if get_infos else results[:2])


@postponable
def lu_unpack(
    x: Tensor,
    y: Tensor,
    unpack_ludata: bool = True,
    unpack_pivots: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """p, l and u, whose product is the matrix that `lu` turned into `x` and `y`."""
    known(x._type.shape[-2:])
    nothing = creation.full(0, shape=(0,), dtype=x.dtype)
    rows = decomposition.swapped_rows(x, y) if unpack_pivots else nothing
    lower, upper = decomposition.triangles(x) if unpack_ludata else (nothing, nothing)
    return rows, lower, upper


@as_operator("linalg")
def lu_solve(
    b: Tensor, lu: Tensor, pivots: Tensor, trans: str = "N", name: str | None = None
) -> Tensor:
    """The z with a @ z = b, given the factors of a; "T" transposes a and "C" conjugates it too."""
    if trans not in ("N", "T", "C"):
        raise ValueError(f"lu_solve: trans must be N, T or C, not {trans!r}")
    rows = decomposition.swapped_rows(lu, pivots)
    if trans == "N":
        z = triangular_solve(lu, matmul(rows, b, transpose_x=True), False, unitriangular=True)
        return triangular_solve(lu, z)
    turned = adjoint(lu) if trans == "C" else matrix_transpose(lu)
    z = triangular_solve(turned, b, upper=False)
    return matmul(rows, triangular_solve(turned, z, unitriangular=True))


@as_operator("linalg")
@postponable
def householder_product(x: Tensor, tau: Tensor, name: str | None = None) -> Tensor:
    """The first columns of the product of the reflections below the diagonal of `x`."""
    fits = x.ndim == tau.ndim + 1 >= 2 and all(map(rules.agree, x.shape[:-2], tau.shape))
    if not fits or not known_extent(x, -2) >= known_extent(x, -1) >= known_extent(tau, -1):
        raise AssertionError(
            f"householder_product: shapes {list(x.shape)} and {list(tau.shape)} must be "
            "[..., m, n] and [..., k] with m >= n >= k"
        )
    depth = below_diagonal(x)
    unit = (depth == 0).astype(x.dtype)
    vectors = along(where(depth > 0, x, unit), -1, 0, tau.shape[-1])
    # All reflections at once are 1 - v t v*, and a triangular system gives t v*.
    scaled = movement.unsqueeze(tau, axes=(-1,)) * adjoint(vectors)
    first = along(scaled, -1, 0, x.shape[-1])
    return unit - matmul(
        vectors, triangular_solve(matmul(scaled, vectors), first, True, False, True)
    )


@as_operator("linalg")
def ormqr(
    x: Tensor,
    tau: Tensor,
    y: Tensor,
    left: bool = True,
    transpose: bool = False,
    name: str | None = None,
) -> Tensor:
    """`y` times `householder_product(x, tau)` or its transpose, from the left or the right."""
    q = householder_product(x, tau)
    q = matrix_transpose(q) if transpose else q
    return matmul(q, y) if left else matmul(y, q)


def _rank(caller: str, x: Tensor, q: int | None, niter: int) -> int:
    require_shapes(x.ndim >= 2, caller, "matrices", x)
    most = min(known(x.shape[-2:]))
    if niter < 0 or not 0 <= (q or 0) <= most:
        raise ValueError(f"{caller}: q must be in [0, {most}] and niter >= 0, not {q} and {niter}")
    return min(_USUAL_RANK, most) if q is None else q


@as_operator("linalg")
@postponable
def svd_lowrank(
    x: Tensor, q: int | None = None, niter: int = 2, M: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """u, s and v of rank `q` with x - M near u @ diag(s) @ v.T, from a random projection."""
    rank = _rank("svd_lowrank", x, q, niter)
    x = x if M is None else x - M
    if x.shape[-2] < x.shape[-1]:  # the projection misses less of the shorter side
        v, s, u = svd_lowrank(adjoint(x), rank, niter)
        return u, s, v
    basis = qr(matmul(x, randn([x.shape[-1], rank], x.dtype)))[0]
    for _ in range(niter):
        basis = qr(matmul(x, qr(matmul(adjoint(x), basis))[0]))[0]
    u, s, vh = svd(matmul(adjoint(basis), x))
    return matmul(basis, u), s, adjoint(vh)


@postponable
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of rows of samples, whose principal directions are the columns of v."""
    rank = _rank("pca_lowrank", x, q, niter)
    return svd_lowrank(x, rank, niter, mean(x, -2, keepdim=True) if center else None)
