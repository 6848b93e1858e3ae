"""`Fleet`, whose one instance's methods are the functions of `paddle.distributed.fleet`."""

from __future__ import annotations

import os
from typing import Any

from sampan.distributed import environment
from sampan.distributed.averaging import Options
from sampan.distributed.collective import init_parallel_env
from sampan.distributed.fleet.base.distributed_strategy import DistributedStrategy
from sampan.distributed.fleet.base.role_maker import PaddleCloudRoleMaker, RoleMakerBase
from sampan.distributed.fleet.base.topology import HybridCommunicateGroup
from sampan.distributed.fleet.base.util_factory import UtilBase
from sampan.distributed.parallel import DataParallel
from sampan.framework.framework import in_dynamic_mode
from sampan.nn.layer.layers import Layer
from sampan.nn.layer.norm import SyncBatchNorm


def _options(strategy: DistributedStrategy) -> Options:
    strategy._check()
    sizes = strategy.fuse_grad_size_in_MB, strategy.last_comm_group_size_MB
    bucket, last = sizes if strategy.fuse_all_reduce_ops else (0, 0)
    averages = strategy.gradient_scale_configs["scale_strategy"] == "avg"
    return Options.of(strategy, bucket_mb=bucket, last_bucket_mb=last, averages=averages)


class Fleet:
    """Distributed training in collective mode."""

    def __init__(self) -> None:
        self._role_maker: RoleMakerBase = PaddleCloudRoleMaker(is_collective=True)
        self._user_defined_strategy = DistributedStrategy()
        self._optimizer: Any = None
        self.util = UtilBase()

    def init(
        self,
        role_maker: RoleMakerBase | None = None,
        is_collective: bool = False,
        strategy: DistributedStrategy | None = None,
        log_level: int | str = "INFO",
    ) -> Fleet:
        """Join the job's other ranks."""
        if not isinstance(role_maker, RoleMakerBase | None):
            raise ValueError(f"fleet.init: expected a role maker, but got {role_maker!r}")
        role_maker = role_maker or PaddleCloudRoleMaker(is_collective)
        if not role_maker._is_collective and os.environ.get("PADDLE_PSERVERS_IP_PORT_LIST"):
            raise NotImplementedError("fleet.init: parameter servers are not supported")
        strategy = strategy or DistributedStrategy()
        strategy._check()
        if (degree := strategy.hybrid_configs["dp_degree"]) not in (-1, 1, self.worker_num()):
            raise ValueError(f"fleet.init: dp_degree is {degree} in a job of {self.worker_num()}")
        self._role_maker, self._user_defined_strategy = role_maker, strategy
        init_parallel_env()
        self._hcg = HybridCommunicateGroup()
        return self

    def distributed_model(self, model: Layer) -> Layer:
        """`model` in a `DataParallel` that follows the strategy; in a lone process, `model`."""
        strategy = self._user_defined_strategy
        for name in ("use_pure_fp16", "use_pure_bf16") if strategy.amp else ():
            if strategy.amp_configs[name]:
                raise NotImplementedError(f"distributed_model: instead of {name}, use amp.decorate")
        if self.worker_num() == 1:
            return model
        if strategy.sync_batch_norm:
            model = SyncBatchNorm.convert_sync_batchnorm(model)
        return DataParallel(model, _options(strategy))

    def distributed_optimizer(
        self, optimizer: Any, strategy: DistributedStrategy | None = None
    ) -> Any:
        """In static mode, an optimizer that also averages gradients; otherwise `optimizer`."""
        strategy = self._user_defined_strategy = strategy or self._user_defined_strategy
        options = _options(strategy)
        if not in_dynamic_mode():
            from sampan.distributed.fleet.optimizer import DistributedOptimizer

            optimizer = DistributedOptimizer(optimizer, strategy, options)
        self._optimizer = optimizer
        return optimizer

    def minimize(
        self,
        loss: Any,
        startup_program: Any = None,
        parameter_list: Any = None,
        no_grad_set: Any = None,
    ) -> Any:
        """That of the last `distributed_optimizer`."""
        if self._optimizer is None:
            raise RuntimeError("fleet.minimize: call fleet.distributed_optimizer first")
        return self._optimizer.minimize(loss, startup_program, parameter_list, no_grad_set)

    def distributed_scaler(self, scaler: Any) -> Any:
        """`scaler`, which from now on skips a step on all ranks if any has an overflow."""
        scaler._joint = True
        return scaler

    def get_hybrid_communicate_group(self) -> HybridCommunicateGroup:
        """The groups of each kind of parallelism."""
        if not hasattr(self, "_hcg"):
            raise AssertionError("get_hybrid_communicate_group: call fleet.init first")
        return self._hcg

    def worker_index(self) -> int:
        """This process's number in the job."""
        return self._role_maker._worker_index()

    def worker_num(self) -> int:
        """How many processes the job has."""
        return self._role_maker._worker_num()

    def local_rank(self) -> int:
        """This process's number on its machine."""
        return environment.local_rank()

    def node_num(self) -> int:
        """How many machines the job has."""
        return len({endpoint.rpartition(":")[0] for endpoint in self.worker_endpoints()})

    def worker_endpoints(self, to_string: bool = False) -> Any:
        """Every rank's "host:port", as a list or with commas between."""
        endpoints = self._role_maker._get_trainer_endpoints()
        return ",".join(endpoints) if to_string else endpoints

    def is_first_worker(self) -> bool:
        """Whether this is rank 0."""
        return self._role_maker._is_first_worker()

    def is_worker(self) -> bool:
        """True."""
        return self._role_maker._is_worker()

    def is_server(self) -> bool:
        """False."""
        return self._role_maker._is_server()

    def barrier_worker(self) -> None:
        """Wait until every rank has come here."""
        self.util.barrier()

    def all_reduce(self, input: Any, mode: str = "sum") -> Any:
        """The "sum", "max" or "min" of the ranks' numbers or arrays."""
        return self.util.all_reduce(input, mode)

    def init_worker(self, scopes: Any = None) -> None:
        """Nothing: there are no servers to connect to."""

    def stop_worker(self) -> None:
        """Nothing: there are no servers to leave."""

    rank, nranks, world_size, rank_in_node = worker_index, worker_num, worker_num, local_rank
