"""The multinomial distribution."""

from __future__ import annotations

import math

from sampan import tensor as T
from sampan.distribution._common import (
    Parameter,
    SampleShape,
    as_tensors,
    counts_up_to,
    like,
    log_factorial,
    repeated,
    xlogy,
)
from sampan.distribution.binomial import Binomial
from sampan.distribution.categorical import choices
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor


class Multinomial(Distribution):
    """How often each category comes up in `total_count` draws with the weights `probs`."""

    def __init__(self, total_count: int, probs: Parameter) -> None:
        if not isinstance(total_count, int) or total_count < 1:
            raise ValueError(
                f"Multinomial: total_count must be a positive int, not {total_count!r}"
            )
        (probs,) = as_tensors(probs)
        if not probs.ndim:
            raise ValueError("Multinomial: probs needs an axis of categories")
        self.total_count, self.probs = total_count, probs / probs.sum(-1, keepdim=True)
        super().__init__(probs.shape[:-1], probs.shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: SampleShape = []) -> Tensor:
        zeros = T.zeros_like(repeated(self.probs, shape))
        drawn = T.moveaxis(choices(self.probs, [self.total_count, *shape]), 0, -1)
        return T.put_along_axis(zeros, drawn, 1, -1, "add")

    def log_prob(self, value: Tensor) -> Tensor:
        counts = like(self.probs, value).astype("float64")  # the factorials nearly cancel
        terms = xlogy(counts, self.probs) - log_factorial(counts)
        return like(self.probs, log_factorial(counts.sum(-1)) + terms.sum(-1))

    def entropy(self) -> Tensor:
        probs = self.probs.astype("float64")
        each = Binomial(self.total_count, probs)
        counts = counts_up_to(each.total_count)
        terms = (each.prob(counts) * log_factorial(counts)).sum(0) - xlogy(each.mean, probs)
        return like(self.probs, terms.sum(-1) - math.lgamma(self.total_count + 1))
