from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("names", "check_races"),
    [
        ("test_streams test_capture test_captured_programs on_two_gpus", "0"),
        ("on_two_gpus", "1"),  # moving tensors is no race
    ],
)
def test_on_virtual_gpus(run_code, names, check_races):
    arguments = ["-q", "-p", "no:cacheprovider", *(f"{HERE / name}.py" for name in names.split())]
    code = f"import pytest; raise SystemExit(pytest.main({arguments!r}))"
    done = run_code(code, check=False, SAMPAN_VIRTUAL="gpu:2", SAMPAN_CHECK_RACES=check_races)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("blocking", [True, False])
def test_a_copy_from_pinned_memory_races_unless_it_blocks(run_code, blocking):
    code = f"""
import paddle
batch = paddle.ones([8]).cpu().pin_memory()
with paddle.device.stream_guard(paddle.device.Stream()):
    x = batch.cuda(blocking={blocking})
print(x.sum().item())
"""
    done = run_code(code, check=False, SAMPAN_VIRTUAL="gpu", SAMPAN_CHECK_RACES="1")
    assert (done.stdout, "RaceError" in done.stderr) == (
        ("8.0\n", False) if blocking else ("", True)
    )


@pytest.mark.parametrize(
    ("name", "variables", "shown"),
    [
        ("capture.py", {}, "accuracy: 100%"),
        ("virtual_devices.py", {"SAMPAN_VIRTUAL": "gpu:2"}, "first gradient on Place(gpu:0)"),
    ],
)
def test_the_examples_run(run_code, name, variables, shown):
    path = HERE.parents[1] / "examples" / name
    assert shown in run_code(f"import runpy; runpy.run_path({str(path)!r})", **variables).stdout
