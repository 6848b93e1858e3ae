"""The choice among a GPU's attention kernels, which changes nothing here."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Sequence

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.IntEnum):
    """The kernels that Paddle has for `scaled_dot_product_attention`."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2


def sdpa_kernel(
    backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False
) -> contextlib.AbstractContextManager[None]:
    """A block that would allow only these kernels."""
    chosen = backends if isinstance(backends, Sequence) else [backends]
    if not chosen or not all(isinstance(backend, SDPBackend) for backend in chosen):
        raise ValueError(f"sdpa_kernel: needs one or more of SDPBackend, but got {backends!r}")
    return contextlib.nullcontext()
