"""Averaging gradients by hand, after a backward pass under `no_sync`."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from sampan.distributed.averaging import Averager, Options
from sampan.distributed.collective import Channel, channel_of
from sampan.distributed.reducer import Round
from sampan.engine.eager.rows import RowGradient
from sampan.engine.eager.tensor import Tensor


@functools.cache
def _averager(group: Channel) -> Averager:
    return Averager(group, Options())


def fused_allreduce_gradients(parameter_list: Iterable[Tensor], hcg: Any = None) -> None:
    """Give some parameters the average of the ranks' gradients."""
    group, params = channel_of(hcg and hcg.get_data_parallel_group()), list(parameter_list)
    if group.size > 1:
        own = [type(param._grad) is RowGradient for param in params]
        every = zip(*group.gather_objects("fused_allreduce_gradients", own), strict=True)
        tables = [param for param, sparse in zip(params, every, strict=True) if any(sparse)]
        Round(_averager(group), params, tables, {}).finish()
