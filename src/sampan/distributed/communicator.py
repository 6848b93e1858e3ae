"""What carries a group's tensors: MPI, or whatever a device's back end supplies in its place.

A back end's `communicator(rank, size, share)` returns one with these methods, or None for MPI.
It is called by every member of a group, once for each communicator that the group needs.
`share(make)` calls `make()` on the group's first rank, and returns those bytes on every rank.

Arrays are flat, contiguous NumPy arrays of any of Sampan's dtypes, possibly empty. They belong to
the communicator until its request is done. Ranks are numbered within the group, and all of them
call the collectives of one communicator in the same order. Python objects, barriers and checks
always go by MPI.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from sampan.engine.runtime.buffers import Array

Reduction = Literal["sum", "max", "min", "prod"]
Share = Callable[[Callable[[], bytes]], bytes]
Messages = Sequence[tuple[int, Array]]  # each with the rank at its other end


class Request(Protocol):
    """A transfer that has begun. Sampan does the waiting, since it keeps the time limit."""

    def test(self) -> bool:
        """Whether it is done, and its results are in their arrays. Must not block."""


class Communicator(Protocol):
    """Each method begins a transfer. It may also see it through, and then returns None."""

    def all_reduce(self, array: Array, op: Reduction) -> Request | None:
        """Combine the ranks' arrays in place, to the same bits on each."""

    def reduce(self, array: Array, op: Reduction, root: int) -> Request | None:
        """Combine them in the root's array. The others' may be left in any state."""

    def broadcast(self, array: Array, root: int) -> Request | None:
        """Copy the root's array into the others'."""

    def all_gather(self, part: Array, whole: Array) -> Request | None:
        """Fill `whole` with every rank's `part`, in the order of the ranks."""

    def reduce_scatter(self, whole: Array, part: Array, op: Reduction) -> Request | None:
        """Combine the ranks' `whole`s, and give each rank its equal part of that."""

    def exchange(self, sends: Messages, receives: Messages) -> Request | None:
        """Send to and receive from other ranks, all at once. Only those ranks take part."""

    def close(self) -> None:
        """Let go of its resources. No transfer is under way."""


class Alone:
    """The communicator of a group of one."""

    def all_reduce(self, array: Array, op: Reduction) -> None: ...

    def reduce(self, array: Array, op: Reduction, root: int) -> None: ...

    def broadcast(self, array: Array, root: int) -> None: ...

    def all_gather(self, part: Array, whole: Array) -> None:
        whole[:] = part

    def reduce_scatter(self, whole: Array, part: Array, op: Reduction) -> None:
        part[:] = whole

    def exchange(self, sends: Messages, receives: Messages) -> None: ...

    def close(self) -> None: ...
