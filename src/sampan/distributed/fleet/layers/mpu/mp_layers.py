"""Another home of the stand-ins for layers that are split across ranks."""

from sampan.distributed.fleet.meta_parallel.parallel_layers import *  # noqa: F403
