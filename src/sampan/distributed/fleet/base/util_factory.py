"""`fleet.util`: collectives on the host's own values."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.distributed import environment
from sampan.distributed.collective import channel_of

_MODES: dict[str, Any] = {"sum": np.add, "max": np.maximum, "min": np.minimum}


class UtilBase:
    """Helpers for a job's ranks. They act at once, in static mode too."""

    def all_gather(self, input: Any, comm_world: str = "worker") -> list[Any]:
        """Every rank's `input`."""
        if comm_world not in ("worker", "all"):
            raise NotImplementedError(f"fleet.util: comm_world={comm_world!r} is not supported")
        return channel_of(None).gather_objects("fleet.util", input)

    def all_reduce(self, input: Any, mode: str = "sum", comm_world: str = "worker") -> Any:
        """The "sum", "max" or "min" of the ranks' numbers or arrays."""
        if mode not in _MODES:
            raise ValueError(f"all_reduce: mode must be one of {list(_MODES)}, not {mode!r}")
        return np.asarray(_MODES[mode].reduce(self.all_gather(np.asarray(input), comm_world)))

    def barrier(self, comm_world: str = "worker") -> None:
        """Wait until every rank has come here."""
        self.all_gather(None, comm_world)

    def get_file_shard(self, files: list[str]) -> list[str]:
        """This rank's run of `files`. The first ranks get one more if they do not divide."""
        if not isinstance(files, list):
            raise TypeError(f"get_file_shard: expected a list, but got {type(files).__name__}")
        shards = np.array_split(np.arange(len(files)), environment.world_size())
        return [files[position] for position in shards[environment.rank()]]

    def print_on_rank(self, message: Any, rank_id: int) -> None:
        """Print on one rank only."""
        if environment.rank() == rank_id:
            print(message)
