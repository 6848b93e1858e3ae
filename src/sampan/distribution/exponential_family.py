"""Distributions whose entropy and divergences follow from their log-normalizer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan.autograd import enable_grad, grad, is_grad_enabled
from sampan.distribution._common import sum_last
from sampan.distribution.distribution import Distribution
from sampan.engine.eager.tensor import Tensor
from sampan.framework import in_dynamic_mode


class ExponentialFamily(Distribution):
    """A density of the form exp(<natural parameters, t(x)> - log-normalizer + carrier(x))."""

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        return self._lacks("natural parameters")

    def _log_normalizer(self, *parameters: Any) -> Tensor:
        return self._lacks("log-normalizer")

    @property
    def _mean_carrier_measure(self) -> Any:
        return self._lacks("mean carrier measure")

    def _tangent_at(self, targets: Sequence[Any]) -> Tensor:
        """The log-normalizer's tangent plane at this distribution, read at other parameters."""
        own = self._natural_parameters
        given = [x for x in (*own, *targets) if isinstance(x, Tensor)]
        tracked = is_grad_enabled() and not all(x.stop_gradient for x in given)
        with enable_grad():
            points = [x.clone() for x in own]
            for x in points:
                x.stop_gradient = False
            height = self._log_normalizer(*points)
            if in_dynamic_mode():
                slopes = grad(height, points, create_graph=tracked)
            else:
                from sampan.static import gradients

                slopes = gradients(height, points)
        height = height if tracked else height.detach()
        for slope, x, target in zip(slopes, own, targets, strict=True):
            height = height + sum_last(slope * (target - x), x.ndim - len(self.batch_shape))
        return height

    def entropy(self) -> Tensor:
        return self._tangent_at([0] * len(self._natural_parameters)) - self._mean_carrier_measure
