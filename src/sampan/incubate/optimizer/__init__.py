"""Optimizers that work on the weights which another one produces."""

from sampan.incubate.optimizer.lookahead import LookAhead
from sampan.incubate.optimizer.modelaverage import ModelAverage
from sampan.optimizer.lbfgs import LBFGS

__all__ = ["LBFGS", "LookAhead", "ModelAverage"]
