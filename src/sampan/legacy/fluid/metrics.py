"""Metrics that a script updates with what it has fetched."""

from __future__ import annotations

from typing import Any

from sampan import metric
from sampan.legacy.fluid.average import WeightedAverage

__all__ = ["Accuracy", "Auc", "Precision", "Recall"]


class Accuracy(WeightedAverage):
    """The mean of the batches' accuracies, weighted by their sizes."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()

    def update(self, value: Any, weight: Any) -> None:
        """Take in one batch."""
        self.add(value, weight)


class Precision(metric.Precision):
    """`metric.Precision`, whose value is `eval()`."""

    eval = metric.Precision.accumulate


class Recall(metric.Recall):
    """`metric.Recall`, whose value is `eval()`."""

    eval = metric.Recall.accumulate


class Auc(metric.Auc):
    """`metric.Auc`, whose value is `eval()`."""

    def __init__(self, name: str, curve: str = "ROC", num_thresholds: int = 4095) -> None:
        super().__init__(curve, num_thresholds, name)

    eval = metric.Auc.accumulate
