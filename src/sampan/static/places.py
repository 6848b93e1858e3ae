"""Lists of places, and the labels that a part of a program can be given."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence

from sampan import device


def cpu_places(device_count: int | None = None) -> list[device.Place]:
    """The CPU's place several times: by default once, or as often as `CPU_NUM` says."""
    count = int(os.environ.get("CPU_NUM", 1)) if device_count is None else device_count
    return [device.CPUPlace()] * count


def cuda_places(device_ids: int | Sequence[int] | None = None) -> list[device.Place]:
    """The places of some GPUs: by default those in `FLAGS_selected_gpus`, or else all."""
    if not device.is_compiled_with_cuda():
        raise AssertionError("cuda_places: there is no GPU; `sampan run --virtual gpu` gives one")
    if device_ids is None:
        chosen = [int(n) for n in os.environ.get("FLAGS_selected_gpus", "").split(",") if n]  # noqa: SIM112
        device_ids = chosen or range(device.cuda.device_count())
    return [
        device.CUDAPlace(n) for n in ([device_ids] if isinstance(device_ids, int) else device_ids)
    ]


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """A labelled part of a program. As in Paddle, the names of variables stay as they are."""
    if not prefix or not isinstance(prefix, str):
        raise AssertionError(f"name_scope: expected a name, but got {prefix!r}")
    yield


@contextlib.contextmanager
def device_guard(device: str | None = None) -> Iterator[None]:
    """A hint of where some operators should run. Sampan runs all on the executor's place."""
    if device and not re.fullmatch(r"cpu|(gpu|xpu|dcu|npu)(:(\d+|all))?", device):
        raise ValueError(f"device_guard: expected 'cpu', 'gpu' or 'gpu:N', but got {device!r}")
    yield
