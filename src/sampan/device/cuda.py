"""What programs ask of `paddle.device.cuda` before they know whether there is a GPU."""

from __future__ import annotations

from typing import Any

from sampan.device import get_available_device
from sampan.engine.runtime.buffers import release_pool


def device_count() -> int:
    """The number of GPUs."""
    return sum(name.startswith("gpu:") for name in get_available_device())


def empty_cache() -> None:
    """Give the memory that no tensor uses back to the system."""
    release_pool()


def synchronize(device: Any = None) -> None:
    """Wait for a GPU; an error where there is none."""
    raise RuntimeError("cuda.synchronize: there is no GPU; use paddle.device.synchronize()")


def max_memory_allocated(device: Any = None) -> int:
    """The most memory that tensors have held on a GPU; an error where there is none."""
    raise ValueError("cuda.max_memory_allocated: there is no GPU")


def max_memory_reserved(device: Any = None) -> int:
    """The most memory that has been taken from a GPU; an error where there is none."""
    raise ValueError("cuda.max_memory_reserved: there is no GPU")
