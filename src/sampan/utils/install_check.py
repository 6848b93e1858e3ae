"""Checking that this installation trains, and to the right values."""

from __future__ import annotations

import subprocess
import sys

from sampan.engine.backends.registry import load_plugins
from sampan.engine.runtime.devices import ACCELERATORS, CPU

__all__ = ["run_check"]

_SECONDS = 120
_PROGRAM = "from sampan.utils._training_check import main; main()"


def _faults() -> dict[str, str]:
    """For each device's name, what is wrong with it, or "".

    A process of its own can be stopped, and leaves the caller's mode, seed and names alone.
    """
    code = f"import sys; sys.path[:] = sys.argv[1:]; {_PROGRAM}"
    command = [sys.executable, "-c", code, *sys.path]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired as late:
        output, silence = late.stdout or b"", f"training did not end within {_SECONDS} s"
    else:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        output, silence = done.stdout, f"training ended with status {done.returncode}. {last_words}"
    lines = (line.partition(" ") for line in output.decode(errors="replace").splitlines())
    said = {name: fault for name, _, fault in lines}
    return {device.name: said.get(device.name, silence) for device in (CPU, *ACCELERATORS)}


def run_check() -> None:
    """Train a small model in both modes on each device; a RuntimeError names any that is wrong."""
    print("Training a small model in dynamic and static mode ...", flush=True)
    load_plugins()
    faults = _faults()
    for device in (CPU, *ACCELERATORS):
        if not faults[device.name]:
            which = "" if device.is_host else f" ({'' if device.is_remote else 'virtual '}{device})"
            print(f"Sampan works well on 1 {device.kind.upper()}{which}.")
    if any(faults.values()):
        found = [f"on {name}, {fault}" for name, fault in faults.items() if fault]
        raise RuntimeError("run_check: " + "\n".join(found))
