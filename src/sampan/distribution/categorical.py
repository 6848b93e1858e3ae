"""The categorical distribution."""

from __future__ import annotations

from sampan import tensor as T
from sampan.distribution._common import Parameter, SampleShape, as_tensors, repeated
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import indexing
from sampan.engine.ops.requirements import required
from sampan.nn import functional as F
from sampan.tensor.creation import copy_of


class Categorical(Distribution):
    """A choice among the positions of the last axis.

    As in Paddle, `logits` is read in two ways. Sampling, entropy and divergence take its softmax;
    `probs`, `prob` and `log_prob` take it as weights, and divide it by its sum.
    """

    def __init__(self, logits: Parameter, name: str | None = None) -> None:
        (self.logits,) = as_tensors(logits)
        if not self.logits.ndim:
            raise ValueError("Categorical: logits needs an axis of categories")
        self.name, self.dtype = name or "Categorical", self.logits.dtype
        super().__init__(self.logits.shape[:-1])

    def sample(self, shape: SampleShape = []) -> Tensor:
        return choices(F.softmax(self.logits), shape)

    def entropy(self) -> Tensor:
        chances = F.softmax(self.logits)
        return -(chances * T.where(chances > 0, F.log_softmax(self.logits), 0)).sum(-1)

    def prob(self, value: Tensor) -> Tensor:
        """The shares of the categories in `value`. A vector is read in each distribution."""
        shares = self.logits / self.logits.sum(-1, keepdim=True)
        index = copy_of(value, "int64")
        if shares.ndim == 1 or index.ndim < 2:
            return indexing.take(shares, index, axis=-1, bounds=_CATEGORIES)
        return indexing.take_along(shares, index, axis=-1, bounds=_CATEGORIES)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.prob(value).log()


_CATEGORIES = indexing.Bounds("Categorical", wraps=False)


def choices(weights: Tensor, shape: SampleShape) -> Tensor:
    """Positions along the last axis, drawn in proportion to `weights` by inverting their CDF."""
    reached = weights.astype("float64").cumsum(-1)
    total = reached[..., -1:]
    total = required(total, total > 0, message="the probabilities to draw with sum to {}")
    return (reached <= T.rand_like(repeated(total, shape)) * total).sum(-1)
