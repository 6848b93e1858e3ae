import subprocess
import sys
from pathlib import Path

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "streams.py")


def run(*arguments):
    command = [sys.executable, "-m", "sampan", "run", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_forgotten_wait_is_harmless_here_and_the_checker_finds_it():
    checked = run("--check-races", EXAMPLE)
    assert float(checked.stdout.removeprefix("loss:")) < 0.01, checked.stderr
    assert run(EXAMPLE, "--forget-the-wait").stdout == checked.stdout
    report = run("--virtual", "gpu:1", "--check-races", EXAMPLE, "--forget-the-wait").stderr
    assert "the default stream of gpu:0 must wait for stream" in report
