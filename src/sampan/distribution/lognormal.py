"""The log-normal distribution."""

from __future__ import annotations

from sampan.distribution._common import Parameter
from sampan.distribution.normal import Normal
from sampan.distribution.transform.basic import ExpTransform
from sampan.distribution.transformed_distribution import TransformedDistribution
from sampan.engine.eager.tensor import Tensor


class LogNormal(TransformedDistribution):
    """The exponential of a normal variable with mean `loc` and standard deviation `scale`."""

    _base: Normal

    def __init__(self, loc: Parameter, scale: Parameter) -> None:
        super().__init__(Normal(loc, scale), [ExpTransform()])
        self.loc, self.scale = self._base.loc, self._base.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self._base.variance / 2).exp()

    @property
    def variance(self) -> Tensor:
        return self._base.variance.expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc
