"""These tests need a GPU: `make test-cuda` emulates one, and `make test-gpu` takes a real one."""

import gc
import os

import pytest

import sampan

EMULATED = "EMULATOR_FOLDER" in os.environ


def pytest_configure(config):
    if EMULATED:
        gc.set_threshold(100_000)  # it keeps a great many closures, which each collection walks
    config.addinivalue_line("markers", "emulated: looks inside the emulated driver")
    config.addinivalue_line("markers", "two_gpus: needs them")


@pytest.fixture(autouse=True)
def on_the_gpu(request):
    assert not sampan.set_device("gpu:0").is_cpu_place()
    assert "virtual" not in sampan.device.get_device_name()
    if request.node.get_closest_marker("emulated") and not EMULATED:
        pytest.skip("needs the emulated driver")
    if request.node.get_closest_marker("two_gpus") and sampan.device.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    yield
    sampan.device.synchronize("gpu:0")
