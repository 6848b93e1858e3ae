"""Training on many processes and machines."""

from sampan.distributed.environment import ParallelEnv
from sampan.distributed.environment import rank as get_rank
from sampan.distributed.environment import world_size as get_world_size
from sampan.lazy import lazy_names as _lazy_names


def is_initialized() -> bool:
    """Whether this process has joined others."""
    return False


__getattr__, __dir__ = _lazy_names(__name__, {})
