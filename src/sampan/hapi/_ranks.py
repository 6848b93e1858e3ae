"""What keeps a `Model`'s ranks in step: joined metrics, and one opinion of an evaluation."""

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
    """One evaluation on a loader that may give each rank a share of every batch."""

    def __init__(self, loader: Any = None) -> None:
        sampler = getattr(loader, "batch_sampler", None)
        ranks = sampler.nranks if isinstance(sampler, DistributedBatchSampler) else 1
        self._is_shared = 1 < ranks == environment.world_size()
        self._left = len(loader.batch_sampler.dataset) if self._is_shared else 0

    def joined(self, own: Results, size: int) -> list[Results]:
        """Each rank's measures for a batch, less the samples that only fill the last one up."""
        if not self._is_shared:
            return [own]
        parts = []
        sent = size, on_host(own.measures)
        for rows, measures in _everyone().gather_objects("Model.evaluate", sent):
            if self._left > 0:
                parts.append(own._replace(measures=_first_rows(measures, self._left, rows)))
            self._left -= rows
        return parts
