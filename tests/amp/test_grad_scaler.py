from pathlib import Path


def test_the_scaler_on_a_virtual_gpu(run_code):
    options = ["-q", "-p", "no:cacheprovider", str(Path(__file__).parent / "scaler_on_a_device.py")]
    code = f"import pytest; raise SystemExit(pytest.main({options!r}))"
    done = run_code(code, check=False, SAMPAN_VIRTUAL="gpu:1", SAMPAN_CHECK_RACES="1")
    assert done.returncode == 0, done.stdout
