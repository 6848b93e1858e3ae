"""Which back end serves a device, and finding those that other packages add."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
import sys
import threading
import warnings
from typing import TYPE_CHECKING, Any

from sampan.engine import settings
from sampan.engine.runtime import devices
from sampan.engine.runtime.devices import Device

if TYPE_CHECKING:
    from sampan.engine.backends.interface import Backend

ENTRY_POINTS = "sampan.backends"

problems: dict[str, str] = {}  # for a kind of device, why its back end cannot be used

_LAUNCHES = (("sampan", "run"), ("sampan", "doctor"))

_scanning = threading.RLock()
_scanned = False


@functools.cache
def _host() -> Backend:
    from sampan.engine.backends.host import HostBackend  # which loads LLVM

    return HostBackend()


def backend_of(place: Any) -> Backend:
    """The back end of a device, or of the public place that stands for one which is present."""
    if not isinstance(place, Device):
        kind, index = place.get_device_type(), place.get_device_id()
        place = (
            devices.CPU if kind in ("cpu", devices.PINNED.kind) else devices.of_kind(kind)[index]
        )
    return place.backend if place.is_remote else _host()


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _has_cuda_extra() -> bool:
    spec = importlib.util.find_spec("cuda")  # which may be a script of the user's: run nothing
    folders = (spec and spec.submodule_search_locations) or ()
    return any(os.path.isdir(os.path.join(folder, "bindings")) for folder in folders)


def _is_launcher() -> bool:
    """Whether this is the `sampan` command, about to become a process that starts afresh."""
    command = sys.orig_argv[len(sys.orig_argv) - len(sys.argv) :]
    return len(command) > 1 and (os.path.basename(command[0]), command[1]) in _LAUNCHES


def _find_gpus() -> None:
    """Make NVIDIA's GPUs known, and the first of them current, as Paddle's GPU build does."""
    if settings.virtual or _is_launcher() or not (_has_cuda_extra() and _has_nvidia_driver()):
        return
    try:
        from sampan.engine.backends.cuda.backend import CudaBackend

        backend = CudaBackend()
    except (ImportError, RuntimeError) as error:
        problems["gpu"] = str(error)
        warnings.warn(f"Sampan will compute on the CPU, since {error}", stacklevel=2)
        return
    if backend.gpus:
        devices.PINNED.backend, devices.current = backend, backend.gpus[0].device
        devices.add([gpu.device for gpu in backend.gpus])


def has_cuda() -> bool:
    """Whether there is an NVIDIA GPU, real or virtual."""
    return bool(devices.of_kind("gpu")) and not devices.IS_ROCM


def why_absent(kind: str) -> str:
    """Why there is no device of a kind, if there is more to say than that."""
    if kind in problems or kind != "gpu" or devices.of_kind(kind) or settings.virtual:
        return problems.get(kind, "")
    if not _has_nvidia_driver():
        return "the NVIDIA driver (libcuda.so.1) is not installed"
    if not _has_cuda_extra():
        return "Sampan was installed without its `cuda` extra"
    return "the NVIDIA driver shows this process none; see CUDA_VISIBLE_DEVICES"


def load_plugins() -> None:
    """Add the devices of other packages' back ends. Only the first call looks for them."""
    global _scanned
    with _scanning:
        if _scanned:
            return
        _scanned = True
        from importlib import metadata

        for point in metadata.entry_points(group=ENTRY_POINTS):
            if not devices.of_kind(point.name):  # a virtual device takes a real one's place
                _load(point)


def _load(point: Any) -> None:
    from sampan.engine.backends.plugin import devices_of

    try:
        devices.add(devices_of(point.name, point.load()()))
    except Exception as error:  # a broken package must not take the other devices with it
        problems[point.name] = f"its back end {point.value} failed to load: {error!r}"


_find_gpus()
