"""Which rank this process is, from the variables of whatever started it.

The launcher's supervisor loads this file without the package, so it imports only Python's own.
"""

from __future__ import annotations

import os
import re
import signal
import sys
from typing import Any

FIRST_PORT = 6170
NEEDS_EXTRA = 'several processes need MPI; install it with: pip install "sampan[dist]"'

# Each starter's names for the number of ranks, the rank, and the same two on this machine.
_STARTERS = (
    ("PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"),
    tuple(f"OMPI_COMM_WORLD_{x}" for x in ("SIZE", "RANK", "LOCAL_SIZE", "LOCAL_RANK")),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_TASKS_PER_NODE", "SLURM_LOCALID"),
)
_OF_A_RANK = re.compile(
    r"PMIX?_|MPI_LOCAL|OMPI_COMM_WORLD_|SLURM_STEP_NUM_TASKS$|SAMPAN_RANK_|FLAGS_selected_"
    r"|PADDLE_(TRAINER|CURRENT_ENDPOINT|GLOBAL_|LOCAL_|RANK_IN_NODE|NNODES)"
)


def number(name: str, default: int) -> int:
    """The whole number in an environment variable."""
    text = os.environ.get(name, "").strip()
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


def local_rank() -> int:
    """This process's number on its machine."""
    return number("PADDLE_LOCAL_RANK", 0)


def join_seconds() -> int:
    """How long a rank waits for the others to join the job."""
    return number("SAMPAN_JOIN_TIMEOUT", 300)


def require_place(caller: str, claimed: int, size: int) -> None:
    """Raise unless a program's idea of the job is this process's."""
    if (claimed, size) != (rank(), world_size()):
        raise ValueError(
            f"{caller}: the program is for rank {claimed} of {size}, but this is rank "
            f"{rank()} of {world_size()}"
        )


def outside_any_job() -> dict[str, str]:
    """This process's environment, less what makes it a rank."""
    return {name: text for name, text in os.environ.items() if not _OF_A_RANK.match(name)}


def _tasks_here(counts: str) -> str:
    """This node's entry in a list of Slurm's such as "4(x2),3". A plain number is itself."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", counts)
    each = [count for count, repeats in runs for _ in range(int(repeats or 1))]
    return each[min(number("SLURM_NODEID", 0), len(each) - 1)]


def set_endpoints(endpoints: list[str]) -> None:
    """Publish every rank's "host:port". They name the ranks, and nothing listens on them."""
    os.environ["PADDLE_TRAINER_ENDPOINTS"] = ",".join(endpoints)
    os.environ["PADDLE_CURRENT_ENDPOINT"] = endpoints[rank()]


def translate() -> None:
    """Set Paddle's variables from those of `mpiexec` or `srun`."""
    starters = [names for names in _STARTERS if names[0] in os.environ]
    if not starters or "PADDLE_TRAINER_ID" in os.environ:
        return
    names = next((x for x in starters if x[3] in os.environ), starters[0])
    size, own = os.environ[names[0]], os.environ[names[1]]
    local_size, local = _tasks_here(os.environ.get(names[2], "1")), os.environ.get(names[3], "0")
    os.environ.update(
        PADDLE_TRAINER_ID=own,
        PADDLE_GLOBAL_RANK=own,
        PADDLE_TRAINERS_NUM=size,
        PADDLE_GLOBAL_SIZE=size,
        PADDLE_LOCAL_RANK=local,
        PADDLE_RANK_IN_NODE=local,
        PADDLE_LOCAL_SIZE=local_size,
    )
    if listed := os.environ.get("PADDLE_TRAINER_ENDPOINTS"):
        set_endpoints(listed.split(","))
    elif local_size == size:
        set_endpoints([f"127.0.0.1:{FIRST_PORT + i}" for i in range(int(size))])


def _share_cores() -> None:
    """Take this rank's part of the machine, unless the user or the starter has given it one."""
    sharers = number("PADDLE_LOCAL_SIZE", 1)
    if sharers == 1 or os.environ.get("OMP_NUM_THREADS"):
        return
    from sampan.engine.runtime.threads import allowed_threads

    cores = own = allowed_threads()
    if hasattr(os, "sched_getaffinity"):
        before_binding = len(os.sched_getaffinity(os.getppid()))
        cores = before_binding if len(os.sched_getaffinity(0)) < before_binding else own
    os.environ["OMP_NUM_THREADS"] = str(max(1, min(own, cores // sharers)))


def _is_the_rank() -> bool:
    """A rank's children inherit its variables. The number survives `sampan run`'s exec."""
    return os.environ.setdefault("SAMPAN_RANK_PID", str(os.getpid())) == str(os.getpid())


def adopt() -> None:
    """Become a rank: take Paddle's variables and a share of the cores, and fail with the job."""
    translate()
    if world_size() == 1 or not _is_the_rank():
        return
    _share_cores()
    show = sys.excepthook

    def show_and_end(*exception: Any) -> None:
        show(*exception)
        if _is_the_rank():
            end_job(1)

    sys.excepthook = show_and_end


def end_job(status: int) -> None:
    """End this rank at once, and the others with it."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
        if "SAMPAN_RANK_SUPERVISED" not in os.environ:
            from sampan.distributed import mpi

            if os.getpgrp() == os.getpid():  # mpiexec would overlook this rank's own children
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                os.killpg(0, signal.SIGTERM)
            mpi.abort(status)
    finally:
        os._exit(status)


class ParallelEnv:
    """This process's place in the job. As in Paddle, `local_rank` is the same as `rank`."""

    def __init__(self) -> None:
        from sampan.engine.runtime.devices import ACCELERATORS

        kind = ACCELERATORS[0].kind if ACCELERATORS else "gpu"
        selected = os.environ.get(f"FLAGS_selected_{kind}s", "").partition(",")[0]
        self.rank = self.local_rank = rank()
        self.world_size = self.nranks = world_size()
        self.device_id = self.dev_id = int(selected or local_rank() % (len(ACCELERATORS) or 1))
        self.device_type = "" if kind in ("gpu", "xpu") else kind
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        self.nrings = number("FLAGS_nccl_nrings", 1)
        self.pg_timeout = number("PADDLE_PG_TIMEOUT", 1_800_000)  # milliseconds
