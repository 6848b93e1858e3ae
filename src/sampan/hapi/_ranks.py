"""What keeps a `Model`'s ranks in step: joined results, and one opinion of an evaluation."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.distributed import environment
from sampan.hapi._steps import Results
from sampan.hapi._tally import on_host
from sampan.io import DistributedBatchSampler
from sampan.utils.layers_utils import map_structure


def _everyone() -> Any:
    from sampan.distributed.collective import channel_of

    return channel_of(None)


def of_first_rank(logs: dict[str, Any]) -> dict[str, Any]:
    """The logs that callbacks act on, or one rank might stop or change its rate alone."""
    if environment.world_size() == 1:
        return logs
    return _everyone().spread_object("Model.fit", logs, 0)


def _first_rows(nest: Any, count: int, size: int) -> Any:
    return map_structure(lambda x: x[:count] if np.shape(x)[:1] == (size,) else x, nest)


class Shares:
    """One pass over a loader that may give each rank a share of every batch."""

    def __init__(self, loader: Any = None) -> None:
        sampler = getattr(loader, "batch_sampler", None)
        ranks = sampler.nranks if isinstance(sampler, DistributedBatchSampler) else 1
        self._is_shared = 1 < ranks == environment.world_size()
        self._left = len(loader.batch_sampler.dataset) if self._is_shared else 0

    def joined(self, own: Results, size: int) -> list[Results]:
        """Each rank's results for a batch, less the samples that only fill the last one up."""
        if not self._is_shared:
            return [own]
        parts = []
        sent = size, on_host(own.outputs), on_host(own.measures)
        for rows, *results in _everyone().gather_objects("Model's results", sent):
            if self._left > 0:
                outputs, measures = _first_rows(results, self._left, rows)
                parts.append(Results(outputs, own.losses, measures))
            self._left -= rows
        return parts


def outputs_of(parts: list[Results]) -> list[Any]:
    """The outputs for a whole batch."""
    if len(parts) == 1:
        return parts[0].outputs
    return map_structure(
        lambda *xs: np.concatenate(np.atleast_1d(*xs)), *(x.outputs for x in parts)
    )
