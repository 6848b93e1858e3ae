import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def start(tmp_path):
    """Run a program of `programs/` after some of Python's arguments, with one thread a rank."""

    def run(*arguments, program, before=(), check=True, **variables):
        name, *rest = program.split()
        command = [*before, sys.executable, "-m", "sampan", "run", *arguments, PROGRAMS / name]
        inherited = {name: x for name, x in os.environ.items() if name != "SAMPAN_DEBUG"}
        done = subprocess.run(
            [*map(str, command), *rest],
            env=inherited | {"OMP_NUM_THREADS": "1"} | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=280,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def launch(start):
    def run(ranks, program, *flags, **options):
        flags = ("--nproc_per_node", ranks, *flags)
        return start("-m", "paddle.distributed.launch", *flags, program=program, **options)

    return run
