"""Functions that are built on sparse products."""

from __future__ import annotations

from sampan import linalg
from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor
from sampan.sparse.binary import matmul
from sampan.sparse.tensor import sparse_only


def addmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """beta * input + alpha * x @ y, where `input` and `y` are both dense or both sparse."""
    return input * beta + matmul(x, y) * alpha


def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of `q` principal components, by `niter` rounds of subspace iteration."""
    *batch, height, width = sparse_only("sparse.pca_lowrank", x).shape
    q = min(6, height, width) if q is None else q
    if not 0 <= q <= min(height, width) or niter < 0:
        raise ValueError(
            f"sparse.pca_lowrank: q must be in [0, {min(height, width)}] and niter not negative, "
            f"but they are {q} and {niter}"
        )
    # Subtracting the mean would fill the matrix, so it is subtracted from the products.
    mean = matmul(x.new_full([*batch, 1, height], bool(center) / height), x)

    def projected(basis: Tensor) -> Tensor:
        return matmul(basis.mT, x) - basis.sum(-2).unsqueeze(-1) * mean

    def range_of(directions: Tensor) -> Tensor:
        return linalg.qr(matmul(x, directions) - mean @ directions)[0]

    basis = range_of(T.randn([*batch, width, q], x.dtype, device=x.place))
    for _ in range(niter):
        basis = range_of(linalg.qr(projected(basis).mT)[0])
    u, s, vh = linalg.svd(projected(basis))
    return basis @ u, s, vh.mT
