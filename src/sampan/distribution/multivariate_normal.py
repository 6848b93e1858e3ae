"""The normal distribution over vectors."""

from __future__ import annotations

import math

from sampan import tensor as T
from sampan.distribution._common import Parameter, SampleShape, as_tensors, like, repeated
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import rules


class MultivariateNormal(Distribution):
    """A Gaussian around `loc`, given its covariance, its precision, or its Cholesky factor."""

    def __init__(
        self,
        loc: Parameter,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:
        given = [x for x in (covariance_matrix, precision_matrix, scale_tril) if x is not None]
        if len(given) != 1:
            raise ValueError(
                "MultivariateNormal: give one of covariance_matrix, precision_matrix and scale_tril"
            )
        loc, matrix = as_tensors(loc, *given)
        loc = T.atleast_1d(loc)
        if matrix.ndim < 2 or not all(rules.agree(n, loc.shape[-1]) for n in matrix.shape[-2:]):
            raise ValueError(
                f"MultivariateNormal: a matrix of shape {list(matrix.shape)} does not fit a loc of "
                f"shape {list(loc.shape)}"
            )
        self.loc, self.dtype = loc + T.zeros_like(matrix[..., 0]), loc.dtype
        spread = matrix + T.zeros_like(self.loc).unsqueeze(-1)
        self.covariance_matrix = None if covariance_matrix is None else spread
        self.precision_matrix = None if precision_matrix is None else spread
        self.scale_tril = None if scale_tril is None else spread
        if precision_matrix is not None:
            matrix = T.inverse(matrix)
        self._factor = matrix.tril() if scale_tril is not None else T.cholesky(matrix)
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1) + T.zeros_like(self.loc)

    def rsample(self, shape: SampleShape = []) -> Tensor:
        return self.loc + _applied(self._factor, T.randn_like(repeated(self.loc, shape)))

    def _whitening(self) -> Tensor:
        """The factor's inverse, which serves any number of values with one solve."""
        identity = T.diag_embed(T.ones_like(self._factor[..., 0]))
        return T.triangular_solve(self._factor, identity, upper=False)

    def _log_scales(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log()

    def log_prob(self, value: Tensor) -> Tensor:
        z = _applied(self._whitening(), like(self.loc, value) - self.loc)
        return -(0.5 * z.square() + self._log_scales() + 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self) -> Tensor:
        each = self._log_scales() + 0.5 * math.log(2 * math.pi * math.e)
        return (each + T.zeros_like(self.loc)).sum(-1)


def _applied(matrix: Tensor, vectors: Tensor) -> Tensor:
    return (vectors.unsqueeze(-2) @ matrix.mT).squeeze(-2)
