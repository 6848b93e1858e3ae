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
from sampan.tensor.factors import (
    householder_product,
    lu,
    lu_solve,
    lu_unpack,
    ormqr,
    pca_lowrank,
    svd_lowrank,
)
from sampan.tensor.linalg import (
    corrcoef,
    cov,
    cross,
    fp8_fp8_half_gemm_fused,
    matmul,
    matrix_transpose,
    multi_dot,
    vecdot,
)
from sampan.tensor.manipulation import diagonal
from sampan.tensor.norms import cond, matrix_norm, norm, vector_norm

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "cond", "corrcoef", "cov", "cross", "det",
    "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "fp8_fp8_half_gemm_fused",
    "householder_product", "inv", "lstsq", "lu", "lu_solve", "lu_unpack", "matmul", "matrix_exp",
    "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "ormqr",
    "pca_lowrank", "pinv", "qr", "slogdet", "solve", "svd", "svd_lowrank", "svdvals",
    "triangular_solve", "vecdot", "vector_norm",
]  # fmt: skip
