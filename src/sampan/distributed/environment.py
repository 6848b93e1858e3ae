"""Which rank this process is, from the variables of whatever started it."""

from __future__ import annotations

import os

FIRST_PORT = 6170

# For each launcher, its names for the rank, the number of ranks, and the two on this machine.
_LAUNCHERS = (
    "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK OMPI_COMM_WORLD_LOCAL_SIZE",
    "PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS",
)


def number(name: str, default: int) -> int:
    """The whole number in an environment variable."""
    text = os.environ.get(name, "")
    try:
        return int(text) if text else default
    except ValueError:
        raise ValueError(f"{name} must be a whole number, not {text!r}") from None


def rank() -> int:
    """This process's number in the job."""
    return number("PADDLE_TRAINER_ID", 0)


def world_size() -> int:
    """How many processes the job has."""
    return number("PADDLE_TRAINERS_NUM", 1)


class ParallelEnv:
    """This process's place in the job."""

    def __init__(self) -> None:
        self.rank = self.local_rank = rank()
        self.world_size = self.nranks = world_size()
        self.device_id = self.dev_id = number("PADDLE_LOCAL_RANK", 0)
        self.device_type = ""
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        self.nrings = number("FLAGS_nccl_nrings", 1)
        self.pg_timeout = number("PADDLE_PG_TIMEOUT", 1_800_000)
