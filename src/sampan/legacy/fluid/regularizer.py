"""Weight penalties, with their old argument name."""

from __future__ import annotations

from sampan import regularizer
from sampan.regularizer import WeightDecayRegularizer

__all__ = ["L1Decay", "L1DecayRegularizer", "L2Decay", "L2DecayRegularizer"]


def L1Decay(regularization_coeff: float = 0.0) -> WeightDecayRegularizer:
    """The penalty `regularization_coeff * sum(abs(w))`."""
    return regularizer.L1Decay(regularization_coeff)


def L2Decay(regularization_coeff: float = 0.0) -> WeightDecayRegularizer:
    """The penalty `regularization_coeff * sum(w * w) / 2`."""
    return regularizer.L2Decay(regularization_coeff)


L1DecayRegularizer, L2DecayRegularizer = L1Decay, L2Decay
