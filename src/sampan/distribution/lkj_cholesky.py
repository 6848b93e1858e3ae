"""The LKJ distribution, over the Cholesky factors of correlation matrices."""

from __future__ import annotations

import math

from sampan import tensor as T
from sampan.autograd import no_grad
from sampan.distribution._common import (
    Parameter,
    SampleShape,
    as_tensors,
    like,
    positive,
    standard_gamma,
)
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class LKJCholesky(Distribution):
    """Factors of `dim` x `dim` correlations R, weighted by det(R)**(concentration - 1).

    Both of Paddle's sample methods draw from this one distribution.
    """

    def __init__(
        self, dim: int = 2, concentration: Parameter = 1.0, sample_method: str = "onion"
    ) -> None:
        if not isinstance(dim, int):
            raise TypeError(f"LKJCholesky: dim must be an int, but got {dim!r}")
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, but is {dim}")
        if sample_method not in ("onion", "cvine"):
            raise ValueError(f"LKJCholesky: sample_method is onion or cvine, not {sample_method!r}")
        self.concentration = positive(as_tensors(concentration)[0], "LKJCholesky: concentration")
        self.dim, self.sample_method, self.dtype = dim, sample_method, self.concentration.dtype
        super().__init__(self.concentration.shape, (dim, dim))

    def _rows(self) -> tuple[Tensor, Tensor]:
        """Each row's number, and the shape of the gamma variable behind its diagonal element."""
        rows = like(self.concentration, list(range(self.dim)))
        return rows, self.concentration.unsqueeze(-1) + (self.dim - 1 - rows) / 2

    def sample(self, sample_shape: SampleShape = []) -> Tensor:
        # The rows of a Wishart matrix's Bartlett factor, each scaled to length 1.
        with no_grad():
            diagonal = T.diag_embed((2 * standard_gamma(self._rows()[1], sample_shape)).sqrt())
            factor = diagonal + T.randn_like(diagonal).tril(-1)
            return factor / factor.square().sum(-1, keepdim=True).sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        # The rows are independent; that of number i has i free elements, inside a unit ball.
        rows, shapes = (x[..., 1:] for x in self._rows())
        diagonal = like(rows, value).diagonal(0, -2, -1)[..., 1:]
        volume = rows / 2 * math.log(math.pi) + shapes.lgamma() - (shapes + rows / 2).lgamma()
        return (2 * (shapes - 1) * diagonal.log() - volume).sum(-1)
