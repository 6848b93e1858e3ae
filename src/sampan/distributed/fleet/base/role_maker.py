"""Role makers. In collective mode every process is a worker, and its starter says which."""

from __future__ import annotations

from typing import Any

from sampan.distributed import environment


class Role:
    """What a process is in a job."""

    WORKER, SERVER, HETER_WORKER, ALL, COORDINATOR = range(1, 6)


class RoleMakerBase:
    """This process's part in the job."""

    _is_collective = True

    def _worker_index(self) -> int:
        return environment.rank()

    def _worker_num(self) -> int:
        return environment.world_size()

    def _is_worker(self) -> bool:
        return True

    def _is_server(self) -> bool:
        return False

    def _is_first_worker(self) -> bool:
        return self._worker_index() == 0

    def _get_trainer_endpoints(self) -> list[str]:
        endpoints = environment.ParallelEnv().trainer_endpoints
        return endpoints if any(endpoints) else [f"127.0.0.1:{environment.FIRST_PORT}"]

    def _generate_role(self) -> None:
        """Nothing is left to work out."""


class PaddleCloudRoleMaker(RoleMakerBase):
    """The role that the environment gives."""

    def __init__(self, is_collective: bool = False, **kwargs: Any) -> None:
        self._is_collective = is_collective


class UserDefinedRoleMaker(PaddleCloudRoleMaker):
    """A role that the program states, which must be the one that its starter gave it."""

    def __init__(self, is_collective: bool = False, init_gloo: bool = False, **kwargs: Any) -> None:
        super().__init__(is_collective)
        if kwargs.get("role", Role.WORKER) != Role.WORKER or kwargs.get("server_endpoints"):
            raise NotImplementedError("UserDefinedRoleMaker: parameter servers are not supported")
        self._endpoints = list(kwargs.get("worker_endpoints") or ())
        size = len(self._endpoints) or kwargs.get("worker_num", environment.world_size())
        rank = kwargs.get("current_id", environment.rank())
        environment.require_place("UserDefinedRoleMaker", rank, size)

    def _get_trainer_endpoints(self) -> list[str]:
        return self._endpoints or super()._get_trainer_endpoints()
