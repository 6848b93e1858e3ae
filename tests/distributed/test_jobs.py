"""Real jobs. Starting one is costly, so each program makes many assertions of its own."""

import json
import shutil
import socket
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sampan.engine.runtime.threads import allowed_threads

pytest.importorskip("mpi4py")

MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
ERROR = "the culprit's error"

needs_mpich = pytest.mark.skipif(
    not Path(MPIEXEC).with_name("hydra_pmi_proxy").exists(),
    reason="the dist extra's MPI is not here",
)


def test_collectives(launch):
    assert launch(3, "collectives.py", SAMPAN_CHECK_COLLECTIVES="1").stdout == "checked 3\n"


@pytest.mark.parametrize(
    ("ranks", "variables"),
    [
        (2, {"SAMPAN_VIRTUAL": "gpu:2", "SAMPAN_CHECK_RACES": "1"}),
        (3, {"SAMPAN_CHECK_COLLECTIVES": "1"}),
    ],
)
def test_training_matches_one_process(launch, ranks, variables):
    assert launch(ranks, "training.py", **variables).stdout.endswith(f"checked {ranks}\n")


def test_training_under_a_plain_mpiexec(start):
    done = start(program="training.py", before=[MPIEXEC, "-n", 4])
    assert done.stdout.count("checked") == 4


def test_what_scripts_do_besides_the_plain_loop(launch):
    assert launch(2, "habits.py").stdout.endswith("checked 2\n")


def test_spawn(start):
    done = start(program="spawned.py")
    assert done.stdout == "checked\n" and not done.stderr


@needs_mpich
def test_the_mpiexec_of_another_mpi_is_named(start):
    variables = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0"}
    done = start(program="collectives.py", check=False, **variables)
    assert done.returncode and "but mpi4py has loaded MPICH" in done.stderr


def seen(folder):
    return [json.loads(file.read_text()) for file in sorted(folder.glob("*.json"))]


def test_variables_logs_and_cores(launch, tmp_path, monkeypatch):
    flags = "--devices", "3,5", "--log_dir", "a b"
    done = launch(2, "variables.py --rank $x", *flags, OMP_NUM_THREADS="")
    monkeypatch.setenv("OMP_NUM_THREADS", "")
    share = str(max(1, allowed_threads() // 2))
    endpoints = ["127.0.0.1:6170", "127.0.0.1:6171"]
    assert seen(tmp_path) == [
        [2, device, endpoints[rank], endpoints, share, ["--rank", "$x"], str(rank)]
        for rank, device in enumerate([3, 5])
    ]
    assert done.stdout == "output of rank 0\n"
    assert (tmp_path / "a b/workerlog.1").read_text() == "output of rank 1\n"


@needs_mpich
def test_a_launcher_on_each_of_two_nodes(launch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        master = f"127.0.0.1:{probe.getsockname()[1]}"

    def node(number):
        flags = "--ips", "127.0.0.1,127.0.0.2", "--master", master, "--rank", number
        return launch(1, f"variables.py node{number}", *flags)

    with ThreadPoolExecutor() as pool:
        list(pool.map(node, (0, 1)))
    assert [(x[2], x[5]) for x in seen(tmp_path)] == [
        ("127.0.0.1:6170", ["node0"]),
        ("127.0.0.2:6170", ["node1"]),
    ]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def assert_nothing_is_left(folder):
    pids = [pid for file in folder.glob("*.pids") for pid in file.read_text().split()]
    assert len(pids) == 4
    deadline = time.monotonic() + 60
    while any(map(is_alive, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        ("raises", 1, ERROR),
        ("is_killed", 137, "rank 1 was killed by SIGKILL"),
        ("exits", 7, "rank 1 failed with status 7"),
        ("leaves", 1, "RuntimeError: rank 1 has ended, and this rank is still waiting for it"),
        ("runs_out", 1, "each for the other; all ranks must take as many steps"),
        ("stays_away", 1, "not all of the 2 ranks joined within 1 s"),
    ],
)
def test_a_fault_ends_the_job(launch, tmp_path, fault, status, said):
    limit = {"SAMPAN_JOIN_TIMEOUT": "1"} if fault == "stays_away" else {}
    done = launch(2, f"faults.py {fault}", check=False, **limit)
    assert done.returncode == status, done.stdout + done.stderr
    assert (done.stdout + done.stderr).count(said) == 1
    assert (tmp_path / "warned").exists() == (fault == "is_killed")
    assert_nothing_is_left(tmp_path)


def test_an_error_ends_a_job_under_a_plain_mpiexec(start, tmp_path):
    done = start(program="faults.py raises_early", before=[MPIEXEC, "-n", 2], check=False)
    assert done.returncode and done.stderr.count(ERROR) == 1
    assert_nothing_is_left(tmp_path)
