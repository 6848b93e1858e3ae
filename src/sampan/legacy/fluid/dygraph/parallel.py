"""Data-parallel training, as Paddle 1 spelled it."""

from __future__ import annotations

from typing import Any

from sampan.distributed import parallel
from sampan.distributed.parallel import ParallelEnv
from sampan.legacy.fluid.dygraph.nn import Layer

__all__ = ["DataParallel", "Env", "ParallelEnv", "prepare_context"]

Env = ParallelEnv


class DataParallel(Layer, parallel.DataParallel):
    """`paddle.DataParallel`, with the `train` and `eval` of an old layer."""


def prepare_context(strategy: Any = None) -> Any:
    """Join the job. `DataParallel` takes the result."""
    parallel.init_parallel_env()
    return strategy or ParallelEnv()
