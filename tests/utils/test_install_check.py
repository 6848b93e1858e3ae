import os
import subprocess
import sys

import pytest

import sampan as paddle
from sampan.launcher import doctor
from sampan.utils import install_check


def test_the_doctor_trains_on_each_device():
    command = [sys.executable, "-m", "sampan", "doctor", "--virtual", "xpu:2"]
    variables = os.environ | {"OMP_NUM_THREADS": "3"}
    shown = subprocess.run(
        command, env=variables, capture_output=True, text=True, check=True
    ).stdout
    for part in ("threads    3", "-bit vectors", "xpu:1 (virtual)", "works well on 1 CPU."):
        assert part in shown
    assert shown.count("works well on 1 XPU") == 2
    assert ("works well on 2 ranks" in shown) == paddle.distributed.is_available()


def test_the_doctor_names_what_is_missing(monkeypatch, capsys):
    monkeypatch.setitem(doctor._MODULES, "pillow", "no_such_module")
    monkeypatch.setattr(doctor.disk_cache, "folder", lambda: None)
    monkeypatch.setattr(doctor, "run_check", lambda: None)
    assert doctor.main() == 1
    shown = capsys.readouterr().out
    assert "pip install pillow" in shown and "SAMPAN_CACHE_DIR" in shown


WRONG_KERNEL = """
from sampan import nn
from sampan.engine import settings
nn.Tanh.forward = lambda self, x: x.tanh() * (1 if settings.exec_mode == "reference" else 1.01)
"""


@pytest.mark.parametrize(
    ("fault", "seconds", "message"),
    [
        (WRONG_KERNEL, 120, "on cpu, dynamic mode is off the reference by .*; static mode is off"),
        ("import time; time.sleep(60)", 0.2, "on cpu, training did not end within 0.2 s"),
        ("import no_such_module", 120, "status 1. ModuleNotFoundError"),
    ],
    ids=["wrong", "stuck", "broken"],
)
def test_a_fault_is_named(monkeypatch, capsys, fault, seconds, message):
    monkeypatch.setattr(install_check, "_PROGRAM", f"pass\n{fault}\n{install_check._PROGRAM}")
    monkeypatch.setattr(install_check, "_SECONDS", seconds)
    with pytest.raises(RuntimeError, match=message):
        paddle.utils.run_check()
    assert "works well" not in capsys.readouterr().out


def test_ranks_that_do_not_share_gradients_are_named(monkeypatch):
    pytest.importorskip("mpi4py")
    fault = "import sampan; sampan.DataParallel = lambda model: model"
    program = f"{fault}; {install_check._PROGRAM_OF_A_RANK}"
    monkeypatch.setattr(install_check, "_PROGRAM_OF_A_RANK", program)
    monkeypatch.setattr(install_check, "_PROGRAM", "print('cpu')")
    with pytest.raises(RuntimeError, match=r"on two ranks, rank \d failed"):
        paddle.utils.run_check()
