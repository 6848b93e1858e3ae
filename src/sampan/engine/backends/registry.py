"""Which back end serves a device, and finding those that other packages add."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, Any

from sampan.engine.runtime import devices
from sampan.engine.runtime.devices import Device

if TYPE_CHECKING:
    from sampan.engine.backends.interface import Backend

ENTRY_POINTS = "sampan.backends"

problems: dict[str, str] = {}  # for a kind of device, why its back end cannot be used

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
