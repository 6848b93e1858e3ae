import subprocess
import sys
from pathlib import Path

import pytest

SHOW = "import sys, paddle; print(paddle.__name__, __name__, sys.argv[1:], repr(sys.path[0]))"


def launch(*arguments, command=(sys.executable, "-m", "sampan"), **options):
    return subprocess.run([*command, *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize("how", [["show.py"], ["-m", "show"], ["-c", SHOW], ["-u", "show.py"]])
def test_it_behaves_like_python(tmp_path, how):
    (tmp_path / "show.py").write_text(SHOW)
    arguments = ["--help", "-I", "a b", "$HOME"]
    first_on_path = "" if how[0] == "-c" else str(tmp_path.resolve())
    shown = launch("run", *how, *arguments, cwd=tmp_path).stdout
    assert shown == f"sampan __main__ {arguments} {first_on_path!r}\n"


def test_the_installed_command_passes_input_and_exit_status_through():
    command = [str(Path(sys.executable).with_name("sampan"))]
    done = launch("run", "-c", "import paddle; exit(int(input()))", command=command, input="7")
    assert done.returncode == 7


def test_sampan_comes_before_another_paddle(run_code, tmp_path):
    (tmp_path / "paddle.py").write_text("raise SystemExit('the other one')")
    assert run_code("import paddle", PYTHONPATH=str(tmp_path)).returncode == 0


def test_every_paddle_module_is_the_sampan_module(run_code):
    code = """
import paddle.nn.layer.conv, paddle.nn.functional as F, sampan.nn.functional, sys
from paddle.optimizer.lr import StepDecay
assert F is sampan.nn.functional and F.__spec__.name == "sampan.nn.functional"
assert sys.modules["paddle.nn.layer.conv"] is sys.modules["sampan.nn.layer.conv"]
assert StepDecay is sampan.optimizer.lr.StepDecay
import paddle.no_such_module
"""
    assert "No module named 'paddle.no_such_module'" in run_code(code, check=False).stderr


def test_child_processes_get_sampan_too(tmp_path):
    (tmp_path / "parent.py").write_text(f"""
import multiprocessing, subprocess, sys, paddle

def total(x):
    return float(x.sum())

if __name__ == "__main__":
    subprocess.run([sys.executable, "-c", {SHOW!r}], check=True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(total, [paddle.ones([3])]))
""")
    shown = launch("run", "parent.py", cwd=tmp_path).stdout
    assert shown.splitlines() == ["sampan __main__ [] ''", "[3.0]"]


@pytest.mark.parametrize(
    "arguments, reason",
    [
        ([], "name a command"),
        (["walk"], "no command 'walk'"),
        (["run"], "name a script"),
        (["run", "-uI", "x.py"], "-I cannot be used"),
        (["run", "--check-races"], "name a script"),
        (["run", "--virtual"], "--virtual needs a value"),
        (["run", "--virtual", "gpu:0", "x.py"], "--virtual must be KIND or KIND:N"),
        (["run", "--check-races=yes", "x.py"], "takes no value"),
        (["run", "--profile", "-c", "pass"], "--profile needs a value"),
        (["run", "--profile=no/such/folder.json", "x.py"], "--profile cannot write"),
        (["run", "--profile", ".", "x.py"], "--profile cannot write"),
    ],
)
def test_a_bad_command_line_says_why(arguments, reason):
    done = launch(*arguments)
    assert done.returncode == 2 and reason in done.stderr


def test_importing_is_silent_and_changes_nothing():
    code = """
import logging, os, random, signal, sys, threading, warnings
import numpy as np

def state():
    native = len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else 0
    return (
        dict(os.environ), list(sys.path), list(sys.meta_path), list(warnings.filters), np.geterr(),
        np.get_printoptions(), np.random.get_state()[1].tolist(), random.getstate(), native,
        threading.active_count(), signal.getsignal(signal.SIGINT), list(logging.root.handlers),
    )

before = state()
import sampan, sampan.nn, sampan.optimizer, sampan.io
assert state() == before
assert not {"paddle", "llvmlite", "ml_dtypes", "scipy", "PIL"} & set(sys.modules)
"""
    done = launch("-c", code, command=[sys.executable])
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    "flags",
    [
        ["--virtual", "gpu:2", "--check-races"],
        ["-W", "error", "--check-races=1", "--virtual=gpu:2"],
    ],
)
def test_flags_before_the_script_are_sampans_and_later_ones_the_scripts(flags):
    code = "import sys; from sampan.engine import settings as s"
    code += "; print(s.virtual, s.check_races, sys.argv[1:])"
    shown = launch("run", *flags, "-c", code, "--virtual", "x").stdout
    assert shown == "('gpu', 2) True ['--virtual', 'x']\n"
