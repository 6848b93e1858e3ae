"""Training on many processes and machines."""

from sampan.distributed.environment import ParallelEnv
from sampan.lazy import lazy_names as _lazy_names

_HOMES = {
    "collective": """destroy_process_group get_backend get_group get_rank get_world_size
        init_parallel_env is_available is_initialized new_group""",
    "communication": """P2POp ReduceOp all_gather all_reduce alltoall alltoall_single barrier
        batch_isend_irecv broadcast gather irecv isend recv reduce reduce_scatter scatter send
        stream wait""",
    "communication.objects": """all_gather_object broadcast_object_list recv_object_list
        scatter_object_list send_object_list""",
    "fleet.base.topology": "ParallelMode",
    "fleet.dataset": "InMemoryDataset QueueDataset",
    "launch.spawning": "spawn",
    "parallel": "DataParallel",
}
__getattr__, __dir__ = _lazy_names(
    __name__,
    {name: f"{__name__}.{home}" for home, names in _HOMES.items() for name in names.split()},
)
