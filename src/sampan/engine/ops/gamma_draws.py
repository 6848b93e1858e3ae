"""Gamma-distributed draws that have a gradient: each keeps its quantile as its shape moves."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from sampan.engine.ops import rules, sampling
from sampan.engine.ops.hosted import hosted
from sampan.engine.ops.operation import Operation


@hosted(rules.same_type)
def gamma_slope(x: Any, y: Any) -> Any:
    """How a draw `y` changes with its shape parameter `x`: minus dCDF/dx over the density."""
    special = importlib.import_module("scipy.special")
    x, y = x.astype(np.float64), y.astype(np.float64)
    step = 1e-5 * np.minimum(x, np.sqrt(x))

    def change(tail: Any) -> Any:
        return (tail(x + step, y) - tail(x - step, y)) / (2 * step)

    # The smaller tail has the more exact differences.
    slope = np.where(y < x, -change(special.gammainc), change(special.gammaincc))
    with np.errstate(all="ignore"):
        slope = slope * np.exp(y + special.gammaln(x) - special.xlogy(x - 1, y))
    return np.where(y > 0, slope, 0)


gamma_draw = Operation("gamma_draw", sampling.standard_gamma.infer, sampling.standard_gamma.lower)
gamma_draw.derive(x=lambda g, x, out: g * gamma_slope(x, out))
