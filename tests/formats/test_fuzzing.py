import os
import subprocess
import sys
from pathlib import Path

import pytest

from sampan.incubate import autotune


@pytest.mark.parametrize("reader", ["checkpoints", "models", "settings"])
def test_damaged_files_are_read_or_refused_in_bounded_time_and_memory(reader, soak, tmp_path):
    trials = 10_000 if soak else 200
    command = [sys.executable, Path(__file__).with_name("fuzz.py"), reader, str(trials)]
    variables = os.environ | {"OMP_NUM_THREADS": "1", "TMPDIR": str(tmp_path)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert trials // 4 < int(done.stdout.split()[0]) < trials


@pytest.mark.parametrize(
    "text, cause",
    [("[" * 500_000, "nested too deeply"), (" " * (2 << 20), "larger than 1 MB"), ("1" * 5000, "")],
    ids=["depth", "size", "digits"],
)
def test_the_limits_of_a_tuning_file(text, cause, tmp_path):
    (tmp_path / "file").write_text(text)
    with pytest.warns(UserWarning, match=f"is not applied.*{cause}"):
        autotune.set_config(tmp_path / "file")
