"""A job under `mpiexec`, which starts a supervisor for each rank; the first failure ends them all.

On several machines no ssh is needed. MPICH's `mpiexec` waits on the first one, and each machine's
launcher starts the proxy that connects to it, with that machine's own environment and command.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import selectors
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

from sampan.distributed import environment
from sampan.distributed.collective import is_available
from sampan.distributed.launch import supervisor
from sampan.engine.backends.registry import load_plugins
from sampan.engine.runtime.devices import ACCELERATORS

_STOP_SECONDS = 2 * supervisor.GRACE_SECONDS
_SUPERVISOR = ["sh", "-c", 'exec "$SAMPAN_PYTHON" -I "$SAMPAN_SUPERVISOR"']
# On one machine Open MPI needs no network. It would refuse root, and more ranks than cores.
_OPEN_MPI = {
    "OMPI_MCA_btl": "^tcp",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


class Nodes(NamedTuple):
    """The machines of a job, and which of them this is."""

    hosts: list[str]  # if they are known
    total: int = 1
    own: int = 0
    master: str = ""
    port: int = 0


class Failure(NamedTuple):
    """Why a job ended."""

    status: int
    report: str
    rank: int | None = None


def ranks_for(count: int | None, devices: str | None) -> list[str]:
    """For each rank on this machine, the number of its device."""
    named = [x.strip() for x in (devices or "").split(",") if x.strip()]
    if not all(x.isdecimal() for x in named):
        raise ValueError(f"the devices must be numbers with commas between, not {devices!r}")
    load_plugins()
    named = named or [str(device.index) for device in ACCELERATORS]
    count = len(named) or 1 if count is None else count
    if count < 1:
        raise ValueError(f"a machine needs at least one rank, not {count}")
    return [named[i % len(named)] if named else str(i) for i in range(count)]


def _mpiexec() -> str | None:
    """The extra's own, or else the cluster's."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    return shutil.which("mpiexec", path=path) if is_available() else None


def _is_hydra(mpiexec: str) -> bool:
    """Whether it is MPICH's. Where it lies does not tell, since one folder may hold two MPIs."""
    return b"HYDRA" in subprocess.run([mpiexec, "--version"], capture_output=True).stdout


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG


class Job:
    """Starts a rank of `command` for each of `devices`. With no `log_dir`, all are shown."""

    def __init__(
        self,
        command: list[str],
        devices: list[str],
        log_dir: str | None,
        nodes: Nodes | None = None,
        first_port: int = environment.FIRST_PORT,
        variables: Mapping[str, str] = {},
    ) -> None:
        nodes = self._nodes = nodes or Nodes(["127.0.0.1"])
        self._local, self._size = len(devices), len(devices) * nodes.total
        mpiexec = _mpiexec()
        if mpiexec is None and self._size > 1:
            raise ImportError(environment.NEEDS_EXTRA)
        if log_dir is not None:
            os.makedirs(log_dir := os.path.abspath(log_dir), exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(prefix="sampan-job-")
        kinds = {"gpu", *(device.kind for device in ACCELERATORS)}
        orders = supervisor.Orders(
            command, os.getcwd(), log_dir, self._folder.name, devices, sorted(kinds)
        )
        ports = range(first_port, first_port + self._local)
        self._variables = environment.outside_any_job() | {
            **variables,
            "PADDLE_NNODES": str(nodes.total),
            "PADDLE_TRAINER_ENDPOINTS": ",".join(f"{x}:{n}" for x in nodes.hosts for n in ports),
            "SAMPAN_PYTHON": sys.executable,
            "SAMPAN_SUPERVISOR": supervisor.__file__,
            supervisor.ORDERS: json.dumps(orders),
        }
        self.processes: list[subprocess.Popen[bytes]] = []
        self._output = selectors.DefaultSelector()
        self._started: set[int] = set()
        self._failure: Failure | None = None
        self._deadline = time.monotonic() + environment.join_seconds()
        if mpiexec is None or self._size == 1:
            self._start(_SUPERVISOR, {"PMI_SIZE": "1", "PMI_RANK": "0"})
        elif nodes.total > 1:
            self._start_node(mpiexec)
        else:
            here = ["-launcher", "fork", "-rmk", "user"] if _is_hydra(mpiexec) else []
            arguments = [*here, "--bind-to", "none", "-n", str(self._size), *_SUPERVISOR]
            self._start([mpiexec, *arguments], _OPEN_MPI | self._variables)

    def _spawn(self, command: list[str], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command,
            env=self._variables | dict(variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            preexec_fn=_end_with_parent if sys.platform == "linux" else None,
        )

    def _start(self, command: list[str], variables: Mapping[str, str]) -> Any:
        return self._listen(self._spawn(command, variables))

    def _listen(self, process: Any) -> Any:
        self.processes.append(process)
        self._output.register(process.stdout, selectors.EVENT_READ, None)
        self._output.register(process.stderr, selectors.EVENT_READ, bytearray())
        return process

    def _start_node(self, mpiexec: str) -> None:
        nodes = self._nodes
        if not _is_hydra(mpiexec):
            raise ValueError(
                "launching on several machines needs MPICH's mpiexec; with another MPI, start the "
                "script with its own mpiexec or with srun"
            )
        names = [f"{x}:{self._local}" for x in nodes.hosts or [f"n{i}" for i in range(nodes.total)]]
        options = [
            "-launcher",
            "manual",
            "-rmk",
            "user",
            "-genvnone",
            "-bind-to",
            "none",
            "-wdir",
            "/",
            "-localhost",
        ]
        host = nodes.master if nodes.own == 0 else "127.0.0.1"
        command = [mpiexec, *options, host, "-hosts", ",".join(names), "-n", str(self._size)]
        if nodes.own == 0:
            ports = {"MPIEXEC_PORT_RANGE": f"{nodes.port}:{nodes.port}"}
            printed = _proxy_commands(self._start([*command, *_SUPERVISOR], ports).stdout)
        else:
            with self._spawn([*command, "true"], {}) as sample:  # only to learn this MPICH's flags
                printed = _proxy_commands(sample.stdout)
                sample.kill()
        if len(printed) != nodes.total:
            self.close()
            raise OSError(f"mpiexec cannot wait for the other machines on port {nodes.port}")
        proxy = printed[nodes.own]
        proxy[proxy.index("--control-port") + 1] = f"{nodes.master}:{nodes.port}"
        self._connect(proxy)

    def _connect(self, proxy: list[str]) -> None:
        """Start the proxy again and again, since it gives up if the first machine is not ready."""
        folder = Path(self._folder.name)
        while time.monotonic() < self._deadline:
            process = self._spawn(proxy, {})
            while process.poll() is None and time.monotonic() < self._deadline:
                if any(folder.iterdir()):
                    break
                time.sleep(0.02)
            if any(folder.iterdir()):  # a supervisor has started
                self._listen(process)
                return
            with process:
                process.kill()
            time.sleep(0.2)
        address, seconds = f"{self._nodes.master}:{self._nodes.port}", environment.join_seconds()
        self._failure = Failure(1, f"no answer from {address} in {seconds} s (SAMPAN_JOIN_TIMEOUT)")

    def _hear(self, line: bytes) -> None:
        text, mark, message = line.partition(supervisor.MARK)
        if text and self._failure is None:
            _show(sys.stderr, text + b"\n" * bool(mark))
        if mark:
            rank, status, report = json.loads(message)
            self._started.add(rank)
            if status and self._failure is None:
                self._failure = Failure(status, report, rank)

    def _relay(self, seconds: float) -> None:
        """Pass on what has been printed. After a failure, the rest is only its echo."""
        for key, _ in self._output.select(seconds):
            data, pending = os.read(key.fd, 1 << 16), key.data
            if not data:
                self._output.unregister(key.fileobj)
            if pending is None:
                _show(sys.stdout, data * (self._failure is None))
                continue
            *lines, rest = (bytes(pending) + data).split(b"\n")
            holds = data and supervisor.MARK[:1] in rest  # a progress bar has no line ends
            pending[:] = rest if holds else b""
            for line in [*(x + b"\n" for x in lines), *([] if holds else [rest])]:
                self._hear(line)

    def _is_running(self) -> bool:
        return any(process.poll() is None for process in self.processes)

    def _stop(self) -> None:
        self._failure = self._failure or Failure(1, "the job was stopped")
        for process in self.processes[:1]:
            process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        while self._is_running() and self._started and time.monotonic() < deadline:
            self._relay(0.02)
        for process in self.processes:
            process.kill()
            process.wait()

    def _late(self) -> Failure | None:
        absent = sorted(set(range(self._size)) - self._started)
        if (
            self._nodes.own
            or self._nodes.total == 1
            or not absent
            or time.monotonic() < self._deadline
        ):
            return None
        seconds = environment.join_seconds()
        return Failure(1, f"the ranks {absent} did not start in {seconds} s (SAMPAN_JOIN_TIMEOUT)")

    def follow(self, seconds: float | None = None) -> bool:
        """Pass on the output, until the job is over or for so long; says whether it is over."""
        end = time.monotonic() + (float("inf") if seconds is None else seconds)
        while self._failure is None:
            if not self._is_running() and not self._output.select(0):
                break
            self._relay(0.1)
            self._failure = self._failure or self._late()
            if time.monotonic() >= end and self._failure is None:
                return False
        return True

    def wait(self, seconds: float | None = None) -> Failure | None:
        """See the job to its end. No process of it is left, whatever interrupts this."""
        with contextlib.ExitStack() as stack:
            stack.callback(self.close)
            with contextlib.suppress(ValueError):  # off the main thread
                before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, signal.SIGTERM, before)
            if not self.follow(seconds):
                return Failure(1, f"the job did not end within {seconds} s")
            return self._failure or self._outcome()

    def _outcome(self) -> Failure | None:
        """Only the first machine hears the supervisors, so each also leaves a file."""
        ends = [json.loads(x.read_text()) for x in sorted(Path(self._folder.name).glob("*.end"))]
        for rank, status, report in ends:
            if status:
                return Failure(status, report, rank)
        status = next((x.returncode for x in self.processes if x.returncode), 0)
        if len(ends) == self._local and not status:
            return None
        return Failure(max(status, 1), "the job ended early; the first machine may say why")

    def close(self) -> None:
        """End whatever is still running."""
        self._stop()
        self._output.close()
        for process in self.processes:
            process.__exit__(None, None, None)
        self._folder.cleanup()


def _proxy_commands(output: IO[bytes] | None) -> list[list[str]]:
    assert output is not None
    commands = []
    while (line := output.readline().decode()).startswith("HYDRA_LAUNCH:"):
        commands.append(shlex.split(line)[1:])
    return commands


def _show(stream: Any, data: bytes) -> None:
    if data:
        stream.write(data.decode(errors="replace"))
        stream.flush()
