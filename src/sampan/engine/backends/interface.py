"""What the engine asks of whatever computes for a device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from sampan.engine.ir.views import Order
from sampan.engine.runtime import streams
from sampan.engine.runtime.buffers import Buffer
from sampan.engine.runtime.devices import Device
from sampan.engine.runtime.streams import Stream

if TYPE_CHECKING:
    from sampan.engine.backends.cpu import Request

Share = Callable[[Callable[[], bytes]], bytes]


class Properties(NamedTuple):
    """What a device says of itself."""

    name: str
    major: int = 0
    minor: int = 0
    total_memory: int = 0
    multi_processor_count: int = 1


class Work(Protocol):
    """One run of a plan, which its stream's `launch` starts."""

    def has_begun(self) -> bool:
        """Whether any of it is done or on its way. If so, a second launch carries on from there."""

    def results(self) -> list[tuple[Buffer, Order | None]]:
        """The outputs, each with its layout."""


class Backend(ABC):
    """The memory, streams and plans of some devices."""

    @abstractmethod
    def properties(self, device: Device) -> Properties:
        """A device's name and size."""

    @abstractmethod
    def new_stream(self, device: Device, urgent: bool, is_default: bool) -> Stream:
        """A queue for a device's work."""

    @abstractmethod
    def receive(self, buffer: Buffer, device: Device) -> Buffer:
        """The bytes of a buffer from anywhere, in the memory of one of its devices."""

    @abstractmethod
    def executable(self, request: Request, device: Device) -> Any:
        """The plan for some recorded work, made if it is new."""

    @abstractmethod
    def start(
        self,
        code: Any,
        inputs: list[Buffer],
        scalars: Sequence[float],
        stream: Stream,
        lines: Mapping[int, str],
        waits: bool,
    ) -> Work:
        """A run of an `executable`. The inputs may lie on any device.

        If it `waits`, it may fail or others can see its memory, so it must be over once launched.
        """

    def stream_with_handle(self, device: Device, handle: int) -> Stream | None:
        """The stream that a public handle other than 0 stands for."""
        return streams.stream_with_handle(handle)

    def synchronize(self, device: Device) -> None:  # noqa: B027
        """Wait for the work that other libraries have given a device."""

    def graphs(self, segments: Sequence[Any]) -> Any:
        """What launches all of a recording's segments at once, if anything does."""
        return None

    def overhead(self, device: Device) -> tuple[int, int]:
        """The bytes that a device holds for temporaries, and those that it keeps for reuse."""
        return 0, 0

    def release(self, device: Device) -> None:  # noqa: B027
        """Give both back."""

    def free_memory(self, device: Device) -> int:
        """The bytes that nobody has taken."""
        taken = device.used + sum(self.overhead(device))
        return max(self.properties(device).total_memory - taken, 0)

    def communicator(self, rank: int, size: int, share: Share) -> Any:
        """What is to carry a group's tensors, or None for MPI. See `distributed.communicator`."""
        return None
