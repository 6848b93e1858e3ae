"""Lists of places, and the labels that a part of a program can be given."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence

from sampan import device
from sampan.device.place import Place, require_kind
from sampan.engine.runtime.devices import ACCELERATORS


def cpu_places(device_count: int | None = None) -> list[Place]:
    """The CPU's place several times: by default once, or as often as `CPU_NUM` says."""
    count = int(os.environ.get("CPU_NUM", 1)) if device_count is None else device_count
    return [device.CPUPlace()] * count


def _places(
    kind: str, caller: str, device_ids: int | Sequence[int] | None, place: Callable[[int], Place]
) -> list[Place]:
    present = require_kind(kind, caller)
    if device_ids is None:
        chosen = os.environ.get(f"FLAGS_selected_{kind}s", "").split(",")
        device_ids = [int(n) for n in chosen if n] or range(len(present))
    return [place(n) for n in ([device_ids] if isinstance(device_ids, int) else device_ids)]


def cuda_places(device_ids: int | Sequence[int] | None = None) -> list[Place]:
    """The places of some GPUs: by default those in `FLAGS_selected_gpus`, or else all."""
    return _places("gpu", "cuda_places", device_ids, device.CUDAPlace)


def xpu_places(device_ids: int | Sequence[int] | None = None) -> list[Place]:
    """The places of some XPUs: by default those in `FLAGS_selected_xpus`, or else all."""
    return _places("xpu", "xpu_places", device_ids, device.XPUPlace)


def npu_places(device_ids: int | Sequence[int] | None = None) -> list[Place]:
    """The places of some NPUs: by default those in `FLAGS_selected_npus`, or else all."""
    return _places("npu", "npu_places", device_ids, device.NPUPlace)


def cuda_pinned_places(device_count: int | None = None) -> list[Place]:
    """The place of pinned memory several times: by default once for each GPU."""
    present = require_kind("gpu", "cuda_pinned_places")
    return [device.CUDAPinnedPlace()] * (len(present) if device_count is None else device_count)


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """A labelled part of a program. As in Paddle, the names of variables stay as they are."""
    if not prefix or not isinstance(prefix, str):
        raise AssertionError(f"name_scope: expected a name, but got {prefix!r}")
    yield


@contextlib.contextmanager
def device_guard(device: str | None = None) -> Iterator[None]:
    """A hint of where some operators should run. Sampan runs all on the executor's place."""
    kinds = "|".join({"gpu", "xpu", "dcu", "npu", *(x.kind for x in ACCELERATORS)})
    if device and not re.fullmatch(rf"cpu|({kinds})(:(\d+|all))?", device):
        raise ValueError(f"device_guard: expected 'cpu', 'gpu' or 'gpu:N', but got {device!r}")
    yield
