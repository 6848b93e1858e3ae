"""MPI as a communicator, and joining and leaving the job. Only several ranks load this."""

from __future__ import annotations

import atexit
import ctypes
import math
import os
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from sampan.distributed import environment, flights, ledger
from sampan.distributed.communicator import Messages, Reduction
from sampan.distributed.flights import Flight, only
from sampan.distributed.ledger import Need
from sampan.engine.eager import recorder
from sampan.engine.runtime.buffers import Array

try:
    import mpi4py

    mpi4py.rc.initialize = False  # type: ignore[misc, assignment, unused-ignore]
    from mpi4py import MPI
except (ImportError, RuntimeError) as missing:  # the latter if mpi4py finds no library
    raise ImportError(environment.NEEDS_EXTRA) from missing

_OPS = {"sum": MPI.SUM, "max": MPI.MAX, "min": MPI.MIN, "prod": MPI.PROD}
_LOGICAL_OPS = {"sum": MPI.LOR, "max": MPI.LOR, "min": MPI.LAND, "prod": MPI.LAND}
_READING_PERIOD = 64  # collectives

_made: Counter[tuple[int, ...]] = Counter()  # communicators, for each list of members


class _Request:
    """Some of MPI's requests, and what other ranks must have begun for them to end."""

    def __init__(
        self,
        requests: list[MPI.Request],
        needs: Sequence[Need],
        then: Callable[[list[MPI.Status]], None] | None = None,
    ) -> None:
        self._requests, self.needs, self._then = requests, needs, then

    def test(self) -> bool:
        statuses: list[MPI.Status] = []
        if MPI.Request.Testall(self._requests, statuses if self._then else None):
            if self._then is not None:
                self._then(statuses)
            return True
        ledger.require_company(self.needs)
        return False


def _bytes(array: Array) -> Array:
    return array.view(np.uint8)


def _summable(array: Array) -> Array:
    """MPI has no arithmetic on short floats. In float32 they are rounded only once, too."""
    is_short = array.dtype.kind not in "biu" and array.itemsize < 4
    return array.astype(np.float32) if is_short else array


def _op(array: Array, op: Reduction) -> MPI.Op:
    return (_LOGICAL_OPS if array.dtype.kind == "b" else _OPS)[op]


class MpiCommunicator:
    """See `communicator.Communicator`. `members` are the ranks' numbers in the job."""

    def __init__(self, comm: MPI.Intracomm, members: tuple[int, ...]) -> None:
        comm.Set_errhandler(MPI.ERRORS_RETURN)
        self._comm, self._members, self._rank = comm, members, comm.Get_rank()
        _made[members] += 1
        self._name = (hash(members), _made[members])

    def _collective(
        self, request: MPI.Request, sources: Sequence[int], *narrowing: Array
    ) -> _Request:
        """Data comes here from `sources`. `narrowing` is an array and its `_summable`."""
        count = ledger.begin(self._name)
        needs = [Need(self._members, self._name, count, sources)]
        if count % _READING_PERIOD == 0:  # a rank that never waits would let them pile up
            _read_notes()
        if not narrowing or narrowing[0] is narrowing[1]:
            return _Request([request], needs)
        array, wide = narrowing
        return _Request([request], needs, lambda _: np.copyto(array, wide, casting="unsafe"))

    def _all_if(self, array: Array) -> Sequence[int]:
        return self._members if array.size else ()

    def all_reduce(self, array: Array, op: Reduction) -> _Request:
        wide = _summable(array)
        request = self._comm.Iallreduce(MPI.IN_PLACE, wide, _op(array, op))
        return self._collective(request, self._all_if(array), array, wide)

    def reduce(self, array: Array, op: Reduction, root: int) -> _Request:
        wide = _summable(array)
        if self._rank != root:
            return self._collective(self._comm.Ireduce(wide, None, _op(array, op), root), ())
        request = self._comm.Ireduce(wide.copy(), wide, _op(array, op), root)
        return self._collective(request, self._all_if(array), array, wide)

    def broadcast(self, array: Array, root: int) -> _Request:
        request = self._comm.Ibcast(_bytes(array), root)
        return self._collective(request, self._all_if(array)[root : root + 1])

    def all_gather(self, part: Array, whole: Array) -> _Request:
        return self._collective(
            self._comm.Iallgather(_bytes(part), _bytes(whole)), self._all_if(part)
        )

    def reduce_scatter(self, whole: Array, part: Array, op: Reduction) -> _Request:
        wide = _summable(part)
        request = self._comm.Ireduce_scatter_block(_summable(whole), wide, _op(part, op))
        return self._collective(request, self._all_if(part), part, wide)

    def _counted(self, peer: int, own: str, theirs: str) -> Need:
        ranks, count = [self._members[peer]], ledger.begin((self._name, own, peer))
        return Need(ranks, (self._name, theirs, self._rank), count, ranks if own == "from" else ())

    def exchange(self, sends: Messages, receives: Messages) -> _Request:
        requests = [self._comm.Irecv(_bytes(array), peer, 0) for peer, array in receives]
        requests += [self._comm.Isend(_bytes(array), peer, 0) for peer, array in sends]
        needs = [self._counted(peer, "from", "to") for peer, _ in receives]
        needs += [self._counted(peer, "to", "from") for peer, _ in sends]

        def check_sizes(statuses: list[MPI.Status]) -> None:  # MPI minds only a longer message
            for (peer, array), status in zip(receives, statuses, strict=False):
                if (count := status.Get_count(MPI.BYTE)) != array.nbytes:
                    raise ValueError(
                        f"rank {self._members[peer]} sent {count} bytes, but this rank expected "
                        f"{array.nbytes}"
                    )

        return _Request(requests, needs, check_sizes)

    def close(self) -> None:
        self._comm.Free()


_world: MpiCommunicator | None = None  # for meetings and notes alone


def _give_up_joining() -> None:
    print(
        f"rank {environment.rank()}: not all of the {environment.world_size()} ranks joined within "
        f"{environment.join_seconds()} s (SAMPAN_JOIN_TIMEOUT); each must call init_parallel_env",
        file=sys.stderr,
        flush=True,
    )
    os._exit(1)


def _initialize() -> None:
    if MPI.Is_initialized():
        return
    if "OMPI_COMM_WORLD_SIZE" in os.environ and MPI.get_vendor()[0] == "MPICH":
        raise RuntimeError(
            "Open MPI's mpiexec started this rank, but mpi4py has loaded MPICH; use the mpiexec "
            "beside this Python, or uninstall the mpich package"
        )
    watchdog = threading.Timer(environment.join_seconds(), _give_up_joining)
    watchdog.daemon = True
    watchdog.start()
    # mpi4py's own `Init_thread` would keep the interpreter from the watchdog.
    provided = ctypes.byref(ctypes.c_int())
    ctypes.CDLL(MPI.__file__).MPI_Init_thread(None, None, MPI.THREAD_SERIALIZED, provided)
    watchdog.cancel()


def join() -> None:
    """Wait for all the job's ranks to get here."""
    global _world
    if _world is not None:
        return
    _initialize()
    found = MPI.COMM_WORLD.Get_rank(), MPI.COMM_WORLD.Get_size()
    if found != (environment.rank(), environment.world_size()):
        raise RuntimeError(
            f"PADDLE_TRAINER_ID and PADDLE_TRAINERS_NUM say rank {environment.rank()} of "
            f"{environment.world_size()}, but MPI says {found[0]} of {found[1]}; start the job "
            "with paddle.distributed.launch, or with the mpiexec of the MPI that mpi4py uses"
        )
    _world = MpiCommunicator(MPI.COMM_WORLD.Dup(), tuple(range(found[1])))
    flights.watchers.append(_watch)
    flights.stay_in_this_process()
    atexit.register(_leave, os.getpid())


def _meeting(world: MpiCommunicator, members: tuple[int, ...]) -> flights.Steps:
    first = members[0]
    peers = members[1:] if environment.rank() == first else (first,)
    notes = [(peer, np.empty(0, np.uint8)) for peer in peers]
    for is_senders_turn in (environment.rank() != first, environment.rank() == first):
        yield world.exchange(notes, ()) if is_senders_turn else world.exchange((), notes)


def connect(members: tuple[int, ...], seconds: float) -> MpiCommunicator:
    """A new communicator of some ranks, all of which call this."""
    assert _world is not None
    # The call that makes it spins, and has no time limit, so the members meet before it.
    Flight("the making of a group", _meeting(_world, members), seconds).wait()
    with flights.lock:
        group = _world._comm.Get_group().Incl(members)
        return MpiCommunicator(MPI.Intracomm(_world._comm.Create_group(group, 2)), members)


def host_name() -> str:
    """This machine's name."""
    return MPI.Get_processor_name()


_NOTE = 1  # a message's tag
_posted: list[MPI.Request] = []


def _post(note: ledger.Note, ranks: Iterable[int]) -> None:
    assert _world is not None
    _posted[:] = [request for request in _posted if not request.Test()]
    _posted.extend(_world._comm.isend(note, rank, _NOTE) for rank in ranks if rank != note.rank)


def _read_notes() -> None:
    assert _world is not None
    while (message := _world._comm.improbe(tag=_NOTE)) is not None:
        ledger.hear(message.recv())


def _watch(flight: Flight, waited: float, limit: float) -> None:
    _read_notes()
    if isinstance(flight.request, _Request):
        ledger.review(flight.name, flight.request.needs, waited, limit, _post)


class _Farewells:
    """The request that is done when every rank has left."""

    def __init__(self) -> None:
        _post(ledger.own_note(), range(environment.world_size()))

    def test(self) -> bool:
        _read_notes()
        return len(ledger.departed) == environment.world_size() - 1 and MPI.Request.Testall(_posted)


def _leave(pid: int) -> None:
    if pid != os.getpid() or MPI.Is_finalized():
        return
    try:
        recorder.flush()
        Flight("leaving the job", only(_Farewells), math.inf)
        flights.wait_for_all()
    except BaseException:
        traceback.print_exc()
        environment.end_job(1)
    with flights.lock:
        MPI.Finalize()


def abort(status: int) -> None:
    """End every rank. One that has not joined yet must do so to be heard."""
    _initialize()
    MPI.COMM_WORLD.Abort(status)
