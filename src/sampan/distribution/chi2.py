"""The chi-squared distribution."""

from __future__ import annotations

from sampan.distribution._common import Parameter, as_tensors, positive
from sampan.distribution.gamma import Gamma


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal variables."""

    def __init__(self, df: Parameter) -> None:
        (self.df,) = as_tensors(df)
        super().__init__(positive(self.df, "Chi2: df") / 2, 0.5)
