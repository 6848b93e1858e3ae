"""Checking that this installation trains, and to the right values."""

from __future__ import annotations

import subprocess
import sys
import tempfile

import sampan.distributed as dist
from sampan.distributed.environment import outside_any_job
from sampan.engine.backends.registry import load_plugins
from sampan.engine.runtime.devices import ACCELERATORS, CPU

__all__ = ["run_check"]

_SECONDS = 120
_PROGRAM = "from sampan.utils._training_check import main; main()"
_PROGRAM_OF_A_RANK = "from sampan.utils._training_check import as_a_rank; as_a_rank()"


def _command(program: str) -> list[str]:
    return [sys.executable, "-c", f"import sys; sys.path[:] = sys.argv[1:]; {program}", *sys.path]


def _fault_on_two_ranks() -> str:
    from sampan.distributed.launch.job import Job

    with tempfile.TemporaryDirectory() as logs:
        try:
            job = Job(_command(_PROGRAM_OF_A_RANK), ["0", "1"], logs)
        except ImportError as error:
            return str(error)
        failure = job.wait(_SECONDS)
    return "" if failure is None else failure.report


def _faults() -> dict[str, str]:
    """For each device's name, what is wrong with it, or "".

    A process of its own can be stopped, and leaves the caller's mode, seed and names alone.
    """
    command, variables = _command(_PROGRAM), outside_any_job()
    try:
        done = subprocess.run(command, env=variables, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired as late:
        output, silence = late.stdout or b"", f"training did not end within {_SECONDS} s"
    else:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        output, silence = done.stdout, f"training ended with status {done.returncode}. {last_words}"
    lines = (line.partition(" ") for line in output.decode(errors="replace").splitlines())
    said = {name: fault for name, _, fault in lines}
    return {device.name: said.get(device.name, silence) for device in (CPU, *ACCELERATORS)}


def run_check() -> None:
    """Train a small model in both modes on each device; a RuntimeError names any that is wrong.

    With the `dist` extra, two processes also train it together.
    """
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
    if dist.is_available():
        if fault := _fault_on_two_ranks():
            raise RuntimeError(f"run_check: on two ranks, {fault}")
        print("Sampan works well on 2 ranks over MPI.")
