"""Losses and metrics that stay tensors until someone looks at them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, host_array
from sampan.hapi._steps import Results, listed
from sampan.utils.layers_utils import flatten, map_structure

_MOST_BATCHES, _MOST_BYTES = 256, 16 << 20  # that wait for their metrics


def _copied(x: Any) -> Any:
    if not isinstance(x, Tensor):
        return x
    array = host_array(x)
    return array.astype("float32" if array.dtype.name == "bfloat16" else array.dtype)


def on_host(nest: Any) -> Any:
    """A nest with an array for each tensor."""
    return map_structure(_copied, nest)


class Tally:
    """The logs of one pass over some data."""

    def __init__(self, metrics: Sequence[Any]) -> None:
        self._metrics, self._bytes = metrics, 0
        self._losses: list[Any] = []
        self._waiting: list[list[list[Any]]] = []

    def add(self, results: Results) -> None:
        """Take in a batch, without reading it."""
        self._losses = results.losses
        if results.measures:
            tensors = (x for x in flatten(results.measures) if isinstance(x, Tensor))
            self._bytes += sum(x._type.nbytes for x in tensors)
            self._waiting.append(results.measures)
            if len(self._waiting) >= _MOST_BATCHES or self._bytes >= _MOST_BYTES:
                self._catch_up()

    def _catch_up(self) -> None:
        for measures in self._waiting:
            for metric, arguments in zip(self._metrics, measures, strict=True):
                metric.update(*map(_copied, arguments))
        self._waiting, self._bytes = [], 0

    def values(self) -> dict[str, Any]:
        """The last batch's losses, and each metric so far."""
        self._catch_up()
        losses = [float(np.mean(_copied(loss))) for loss in self._losses]
        values: dict[str, Any] = {"loss": losses} if losses else {}
        for metric in self._metrics:
            values.update(zip(listed(metric.name()), listed(metric.accumulate()), strict=False))
        return values
