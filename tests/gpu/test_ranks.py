"""One process for each GPU."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.two_gpus
def test_two_ranks_talk_over_nccl(tmp_path):
    pytest.importorskip("mpi4py")
    launch = [sys.executable, "-m", "sampan", "run", "-m", "paddle.distributed.launch"]
    command = [*launch, "--gpus", "0,1", Path(__file__).with_name("on_two_ranks.py")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "rank 0 is done" in done.stdout, done.stdout + done.stderr
