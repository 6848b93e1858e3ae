"""Groups of ranks, and starting and ending work with them."""

from __future__ import annotations

import datetime
import functools
import hashlib
import importlib.util
import itertools
import os
import pickle
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.distributed import environment, flights
from sampan.distributed.communicator import Alone, Communicator
from sampan.distributed.flights import Flight, Steps
from sampan.engine.eager import recorder
from sampan.engine.runtime import devices

_DESCRIPTION_BYTES = 256
_BACKENDS = ("mpi", "gloo", "nccl", "bkcl", "xccl", "auto")  # all mean the device's own, or MPI


class Channel:
    """Some ranks' communicators: `tensors` is the device's own, or else the same as `host`."""

    def __init__(self, members: tuple[int, ...], seconds: float) -> None:
        self.members, self.seconds = members, seconds
        self.rank, self.size = members.index(environment.rank()), len(members)
        self.checks = self.size > 1 and environment.number("SAMPAN_CHECK_COLLECTIVES", 0) > 0
        self.host: Communicator = Alone()
        self.tensors: Communicator = self.host
        if self.size > 1:
            from sampan.distributed import mpi

            recorder.flush()  # the others may be inside a transfer that this rank has only recorded
            self.host = mpi.connect(members, seconds)
            self.tensors = _of_the_device(self.rank, self.size, self.share) or self.host

    def begin(self, name: str, steps: Steps, description: str | None = "") -> Flight:
        """Begin a transfer. All ranks must agree on its description, unless it has none."""
        if self.checks and description is not None:
            self._check(f"{name}({description})")
        return Flight(name, steps, self.seconds)

    def _check(self, description: str) -> None:
        text = description.encode()
        if len(text) > _DESCRIPTION_BYTES:
            text = text[:200] + b"... " + hashlib.sha1(text).hexdigest().encode()
        own = np.array([text], f"S{_DESCRIPTION_BYTES}")
        every = np.empty(self.size, own.dtype)
        steps = flights.only(lambda: self.host.all_gather(own.view("u1"), every.view("u1")))
        Flight(description, steps, self.seconds).wait()
        if len(set(every)) > 1:
            callers = {
                said: rank for rank, said in reversed([*zip(self.members, every, strict=True)])
            }
            calls = [f"rank {rank} calls {said.decode()}" for said, rank in callers.items()]
            raise RuntimeError(f"the ranks disagree: {', but '.join(sorted(calls))}")

    def talk(self, name: str, steps: Steps, description: str | None = "") -> Any:
        """See a transfer of the host's own data through, after all that was recorded."""
        recorder.flush()
        return self.begin(name, steps, description).wait()

    def _gathering(self, data: bytes) -> Steps:
        sizes = np.empty(self.size, np.int64)
        yield self.host.all_gather(np.array([len(data)], np.int64), sizes)
        parts = np.empty((self.size, sizes.max()), np.uint8)
        padded = np.frombuffer(data.ljust(parts.shape[1]), np.uint8)
        yield self.host.all_gather(padded, parts.reshape(-1))
        return [part[:size].tobytes() for part, size in zip(parts, sizes, strict=True)]

    def _spreading(self, data: bytes, root: int) -> Steps:
        size = np.array([len(data)], np.int64)
        yield self.host.broadcast(size, root)
        array = np.frombuffer(bytearray(data.ljust(size[0])), np.uint8)
        yield self.host.broadcast(array, root)
        return array.tobytes()

    def gather_objects(self, name: str, value: Any) -> list[Any]:
        """Every rank's value."""
        return list(map(pickle.loads, self.talk(name, self._gathering(pickle.dumps(value)))))

    def spread_object(self, name: str, value: Any, root: int) -> Any:
        """The root's value."""
        data = pickle.dumps(value) if self.rank == root else b""
        return pickle.loads(self.talk(name, self._spreading(data, root), f"from {root}"))

    def share(self, make: Callable[[], bytes]) -> bytes:
        """What `make` gives on the first rank."""
        return self.spread_object("the sharing of an id", None if self.rank else make(), 0)

    def close(self) -> None:
        """Let go of the communicators."""
        with flights.lock:
            for communicator in dict.fromkeys((self.tensors, self.host)):
                communicator.close()

    def __deepcopy__(self, memo: Any) -> Channel:
        return self


def _of_the_device(rank: int, size: int, share: Any) -> Communicator | None:
    from sampan.engine.backends.registry import backend_of

    return backend_of(devices.current).communicator(rank, size, share)


class Group:
    """Some of the job's ranks, in order. `rank` is this one's place among them, or -1."""

    def __init__(
        self, rank_in_group: int, id: int, ranks: Sequence[int], pg: Any = None, name: Any = None
    ) -> None:
        self.rank, self.id, self.ranks, self.name = rank_in_group, id, list(ranks), name
        self.nranks = self.world_size = len(self.ranks) if rank_in_group >= 0 else -1
        self.process_group: Channel | None = pg

    @property
    def backend(self) -> str:
        """What carries its tensors."""
        return getattr(self.process_group and self.process_group.tensors, "name", "MPI")

    def is_member(self) -> bool:
        """Whether this rank is in the group, and has company there."""
        return self.rank >= 0 and self.nranks > 1

    def get_group_rank(self, rank: int) -> int:
        """The place in the group of one of the job's ranks, or -1."""
        return self.ranks.index(rank) if self.rank >= 0 and rank in self.ranks else -1

    def get_global_rank(self, rank: int) -> int:
        """The job's rank at a place in the group, or -1."""
        return self.ranks[rank] if self.rank >= 0 and 0 <= rank < len(self.ranks) else -1

    def __repr__(self) -> str:
        ranks = ", ".join(map(str, self.ranks))
        place = f"rank: {self.rank}, nranks: {self.nranks}"
        return f"{place}, id: {self.id}, ranks: {ranks}; name: {self.name}"


_groups: dict[int, Group] = {}
_ids = itertools.count(10)  # as in Paddle, lower numbers are left to programs' own rings


def _made(id: int, members: Sequence[int], seconds: float) -> Group:
    channel = Channel(tuple(members), seconds) if environment.rank() in members else None
    return Group(channel.rank if channel else -1, id, members, channel, f"_default_pg{id or ''}")


@functools.cache
def _solitary() -> Group:
    return _made(0, [0], 0)


def init_parallel_env(nccl_config: Any = None) -> Group | None:
    """Join the job's other ranks, and return the group of all. A lone process has none."""
    if nccl_config is not None:
        raise NotImplementedError("init_parallel_env: nccl_config is not supported")
    if 0 in _groups or environment.world_size() == 1:
        return _groups.get(0)
    from sampan.distributed import mpi

    mpi.join()
    place = environment.ParallelEnv()
    if not devices.current.is_host:
        from sampan.device import set_device

        set_device(f"{devices.current.kind}:{place.device_id}")
    group = _groups[0] = _made(0, range(place.world_size), place.pg_timeout / 1000)
    endpoint = f"{mpi.host_name()}:{environment.FIRST_PORT + environment.local_rank()}"
    known = os.environ.get("PADDLE_CURRENT_ENDPOINT")
    environment.set_endpoints(channel_of(group).gather_objects("joining", known or endpoint))
    return group


def _get_global_group() -> Group:
    return _groups.get(0) or init_parallel_env() or _solitary()


_get_default_group = _get_global_group


def channel_of(group: Group | None) -> Channel:
    """The communicators of a group that this rank is in, by default that of all."""
    group = group or _get_global_group()
    if group.process_group is None:
        cause = "has been destroyed" if group.rank >= 0 else f"lacks rank {environment.rank()}"
        raise RuntimeError(f"the group of the ranks {group.ranks} {cause}")
    return group.process_group


def is_outside(caller: str, group: Group | None) -> bool:
    """Whether this rank is no member of a group, which gets a warning as in Paddle."""
    if group is not None and not isinstance(group, Group):
        raise TypeError(f"{caller}: group must be a Group, not {type(group).__name__}")
    if outside := group is not None and group.rank < 0:
        warnings.warn(f"{caller}: rank {environment.rank()} is not in the group", stacklevel=3)
    return outside


def place_in(channel: Channel, caller: str, rank: int) -> int:
    """Where in a group one of the job's ranks is."""
    if rank not in channel.members:
        raise ValueError(f"{caller}: rank {rank} is not among the ranks {list(channel.members)}")
    return channel.members.index(rank)


def new_group(
    ranks: Sequence[int] | None = None,
    backend: str | None = None,
    timeout: datetime.timedelta = datetime.timedelta(seconds=1800),
    nccl_comm_init_option: int = 0,
    nccl_config: Any = None,
) -> Group:
    """A group of some ranks, by default all. Each of them must call this, and others may."""
    everyone = _get_global_group().ranks
    members = everyone if ranks is None else sorted(map(int, ranks))
    if not members or len(set(members) & set(everyone)) != len(members):
        raise ValueError(f"new_group: {ranks} are not distinct ranks of a job of {len(everyone)}")
    if backend is not None and backend.lower() not in _BACKENDS:
        raise ValueError(f"new_group: backend must be one of {_BACKENDS}, not {backend!r}")
    if nccl_config is not None:
        raise NotImplementedError("new_group: nccl_config is not supported")
    return add_group(next(_ids), members, timeout.total_seconds())


def add_group(id: int, members: Sequence[int], seconds: float) -> Group:
    """Make the group that `get_group(id)` gives from now on."""
    _groups[id] = _made(id, members, seconds)
    return _groups[id]


def get_group(id: int = 0) -> Group | None:
    """The group with an id; 0 is that of all ranks."""
    if id not in _groups:
        warnings.warn(f"get_group: there is no group {id}", stacklevel=2)
    return _groups.get(id)


def destroy_process_group(group: Group | None = None) -> None:
    """Finish the transfers under way and give up a group, by default all groups."""
    recorder.flush()
    flights.wait_for_all()
    for each in list(_groups.values()) if group is None or not group.id else [group]:
        if each.process_group is not None:
            each.process_group.close()
        each.process_group = None
        _groups.pop(each.id, None)


def is_initialized() -> bool:
    """Whether this process has joined others."""
    return 0 in _groups


def is_available() -> bool:
    """Whether the `dist` extra is installed, so that several processes can train together."""
    return importlib.util.find_spec("mpi4py") is not None


def get_backend(group: Group | None = None) -> str:
    """What carries a group's tensors."""
    return (group or _get_global_group()).backend


def get_rank(group: Group | None = None) -> int:
    """This process's number in the job, or in a group; there -1 if it is no member."""
    return environment.rank() if group is None else group.rank


def get_world_size(group: Group | None = None) -> int:
    """How many processes the job has, or a group; there -1 if this one is no member."""
    return environment.world_size() if group is None else group.world_size
