"""Linear algebra, under the names of `paddle.linalg`."""

from sampan.tensor.decomposition import (
    cholesky,
    cholesky_inverse,
    cholesky_solve,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    lstsq,
    matrix_exp,
    matrix_power,
    matrix_rank,
    pinv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
    triangular_solve,
)
from sampan.tensor.linalg import corrcoef, cov, cross, matmul, matrix_transpose, multi_dot, vecdot
from sampan.tensor.manipulation import diagonal
from sampan.tensor.norms import cond, matrix_norm, norm, vector_norm

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "cond", "corrcoef", "cov", "cross", "det",
    "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq", "matmul", "matrix_exp",
    "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "pinv",
    "qr", "slogdet", "solve", "svd", "svdvals", "triangular_solve", "vecdot", "vector_norm",
]  # fmt: skip
