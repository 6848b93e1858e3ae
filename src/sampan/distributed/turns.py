"""Transfers of tensors as operations: recorded, captured or appended to a program like any other.

A transfer is two host steps. `begin` copies its inputs and sets them on their way; `end` waits, and
gives the results. Kernels that are recorded between the two run while the data travels.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.distributed.collective import Channel
from sampan.distributed.flights import Flight, Steps
from sampan.engine.eager import recorder
from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.ordering import uncaptured, unchecked
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.storage import Storage
from sampan.engine.eager.tape import GradMode
from sampan.engine.eager.tensor import Tensor, host_array, on_storage, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import TensorType, tensor_type
from sampan.engine.ops.collective import communicate
from sampan.engine.runtime.buffers import Array

_numbers = itertools.count(1)
_flights: dict[int, Flight] = {}  # by ticket, from their beginning to their end
# After a failure the engine runs the sound part of a plan again, which no other rank would expect.
# So a recorded phase has a serial number, and gives what it gave before. Replays never do that.
_given: dict[int, Sequence[Array]] = {}
_REPLAYED = 0


class Transfer(NamedTuple):
    """`steps(channel, arrays, results, *options)` must copy the arrays before it first yields.

    All ranks agree on the options and on the types of the first `agreed` inputs. With None, only
    some of them take part.
    """

    name: str
    channel: Channel
    steps: Callable[..., Steps]
    options: tuple[Any, ...] = ()
    agreed: int | None = 0


def _once(phase: _Beginning | _Ending, turn: Array, serial: Any, *arrays: Array) -> Any:
    serial = int(serial)
    results = _given[serial] if serial in _given else phase.run(*arrays)
    if serial != _REPLAYED:
        _given[serial] = results
    return turn, *results


class _Beginning(NamedTuple):
    name: str
    transfer: Transfer
    gives: tuple[TensorType, ...]
    unattended: bool
    results: tuple[TensorType, ...] = (tensor_type((), dtypes.int64),)

    def __call__(self, *arrays: Array) -> Any:
        return _once(self, *arrays)

    def run(self, *arrays: Array) -> list[Array]:
        name, channel, steps, options, agreed = self.transfer
        description = None
        if channel.checks and agreed is not None:
            types = [f"{x.dtype}{list(x.shape)}" for x in arrays[:agreed]]
            description = ", ".join([*types, *map(str, options)])
        flight = channel.begin(name, steps(channel, arrays, self.gives, *options), description)
        if self.unattended:
            flight.continue_unattended()
        _flights[ticket := next(_numbers)] = flight
        return [np.array(ticket, np.int64)]


class _Ending(NamedTuple):
    name: str
    results: tuple[TensorType, ...]

    def __call__(self, *arrays: Array) -> Any:
        return _once(self, *arrays)

    def run(self, ticket: Array) -> list[Array]:
        arrays = _flights[int(ticket)].wait()
        del _flights[int(ticket)]
        return [x.reshape(t.shape) for x, t in zip(arrays, self.results, strict=True)]


@functools.cache
def _turn() -> Tensor:
    with uncaptured():
        return upload(np.zeros((), np.int64))


def _forget_launched() -> None:
    if _turn()._storage.trace is None:
        _given.clear()


def _in_turn(phase: _Beginning | _Ending, *operands: Tensor) -> list[Tensor]:
    turn, trace = _turn(), this_thread.trace
    _forget_launched()
    serial = next(_numbers) if trace.capture is None else _REPLAYED
    with GradMode(False), Precision():
        following, *results = communicate(turn, serial, *operands, phase=phase)
        turn._storage.device = following._storage.device  # a copy would cut the step in two
        with unchecked():
            overwrite(turn, following)
    return results


def _launch_recorded() -> None:
    """Before this rank waits: the others may be inside a transfer that it has only recorded."""
    if this_thread.trace.capture is None:
        recorder.settle(_turn()._storage)


def _before_fork() -> None:
    """Or the child would inherit a recorded transfer, and meet it at its first flush."""
    if _turn.cache_info().currsize:
        _launch_recorded()


if hasattr(os, "fork"):
    os.register_at_fork(before=_before_fork)


def types_of(tensors: Sequence[Tensor]) -> tuple[TensorType, ...]:
    """The types of a transfer's results, if they are to be like these tensors."""
    return tuple([tensor_type(x._type.shape, x.dtype) for x in tensors])


def begin(
    transfer: Transfer, inputs: Sequence[Tensor], gives: tuple[TensorType, ...], overlaps: bool
) -> Tensor:
    """Record the beginning of a transfer, and return its ticket."""
    return _in_turn(_Beginning(f"{transfer.name} (begin)", transfer, gives, overlaps), *inputs)[0]


def end(transfer: Transfer, ticket: Tensor, gives: tuple[TensorType, ...]) -> list[Tensor]:
    """Record the end of a transfer, and return its results."""
    return _in_turn(_Ending(f"{transfer.name} (end)", gives), ticket)


def results_of(
    transfer: Transfer, inputs: Sequence[Tensor], gives: tuple[TensorType, ...]
) -> list[Tensor]:
    """Record a whole transfer."""
    return end(transfer, begin(transfer, inputs, gives, False), gives)


class _Awaited(list["Task"]):
    """Holds a storage's newest value as a trace would, so that any use of it waits by itself."""

    def settle(self) -> None:
        for task in tuple(self):
            task.wait()


class Task:
    """A collective that may still be under way. Using one of its results waits for it too."""

    def __init__(self, flight: Flight | None = None, targets: Sequence[Tensor] = ()) -> None:
        self._flight, self._is_sync = flight, flight is None
        # The storages hold the task, so results that nobody can read go without the collector.
        self._targets = [(weakref.ref(x._storage), x._type, x._view) for x in targets]
        for storage in self._storages():
            if not isinstance(storage.trace, _Awaited):
                recorder.settle(storage)
                storage.trace = _Awaited()
            storage.trace.append(self)

    def _storages(self) -> set[Storage]:
        return {storage for held, *_ in self._targets if (storage := held()) is not None}

    def is_completed(self) -> bool:
        """Whether waiting would take no time."""
        _launch_recorded()
        return self._flight is None or self._flight.test()

    def is_sync(self) -> bool:
        """Whether the call that gave this task waited for it."""
        return self._is_sync

    def wait(self, timeout: Any = None) -> bool:
        """Block until the results are in their tensors, or for at most a `timedelta`."""
        if self._flight is not None:
            _launch_recorded()
            arrays = self._flight.wait(timeout.total_seconds() if timeout else None)
            self._flight = None
            with self._released(), uncaptured(), GradMode(False), Precision(), unchecked():
                for (held, type_, view), array in zip(self._targets, arrays, strict=True):
                    if (storage := held()) is not None:
                        result = upload(array.reshape(type_.shape), None, storage.device)
                        overwrite(on_storage(storage, type_, view), result)
                recorder.flush()
        return True

    synchronize = wait

    @contextlib.contextmanager
    def _released(self) -> Iterator[None]:
        """A block in which the targets can be written, though other tasks may fill other parts."""
        held = [(storage, storage.trace) for storage in self._storages()]
        for storage, tasks in held:
            tasks.remove(self)
            storage.trace = None
        yield
        for storage, tasks in held:
            storage.trace = tasks or None


def carry_out(
    transfer: Transfer, inputs: Sequence[Tensor], targets: Sequence[Tensor], sync_op: bool = True
) -> Task:
    """Do a transfer whose results replace the values of `targets`."""
    trace = this_thread.trace
    if trace.builder is not None:
        _append(transfer, inputs, targets)
    elif sync_op or trace.capture is not None:
        results = results_of(transfer, inputs, types_of(targets))
        with GradMode(False):
            for target, result in zip(targets, results, strict=True):
                overwrite(target, result)
        trace.flush()  # the other ranks are waiting
        _forget_launched()
    else:
        ticket = begin(transfer, inputs, types_of(targets), True)
        with unchecked():
            return Task(_flights.pop(int(host_array(ticket))), targets)
    return Task()


def _append(transfer: Transfer, inputs: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    from sampan.static import builder

    count = len(inputs)

    def run(*tensors: Tensor) -> list[Tensor]:
        return results_of(transfer, tensors[:count], types_of(tensors[count:]))

    operands, types = [*inputs, *targets], [x._type for x in targets]
    builder.call(
        transfer.name, run, operands, types, into=targets, has_effects=True, derivative=None
    )
