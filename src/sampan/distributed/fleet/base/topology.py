"""The groups of hybrid parallelism. Only that of data parallelism has more than one rank."""

from __future__ import annotations

from sampan.distributed import environment
from sampan.distributed.collective import Group, _get_global_group, new_group


class ParallelMode:
    """The ways of sharing work."""

    DATA_PARALLEL, TENSOR_PARALLEL, PIPELINE_PARALLEL, SHARDING_PARALLEL, SEGMENT_PARALLEL = range(
        5
    )


class HybridCommunicateGroup:
    """What `fleet.get_hybrid_communicate_group` gives."""

    def __init__(self) -> None:
        self._alone = new_group([environment.rank()])
        self.global_rank, self.nranks = environment.rank(), environment.world_size()

    def get_parallel_mode(self) -> int:
        """`ParallelMode.DATA_PARALLEL`."""
        return ParallelMode.DATA_PARALLEL

    def get_global_rank(self) -> int:
        """This process's number in the job."""
        return self.global_rank

    def get_data_parallel_world_size(self) -> int:
        """How many processes the job has."""
        return self.nranks

    def get_data_parallel_group(self) -> Group:
        """The group of all ranks."""
        return _get_global_group()

    def _zero(self) -> int:
        return 0

    def _one(self) -> int:
        return 1

    def _only_this_rank(self) -> Group:
        return self._alone

    get_data_parallel_rank = get_global_rank
    get_model_parallel_group_src_rank = get_sharding_parallel_group_src_rank = get_global_rank
    get_data_parallel_group_src_rank = get_stage_id = get_model_parallel_rank = _zero
    get_sharding_parallel_rank = get_sep_parallel_rank = _zero
    get_model_parallel_world_size = get_pipe_parallel_world_size = _one
    get_sharding_parallel_world_size = get_sep_parallel_world_size = _one
    get_model_parallel_group = get_pipe_parallel_group = _only_this_rank
    get_sharding_parallel_group = get_sep_parallel_group = _only_this_rank
