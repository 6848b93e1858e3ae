"""Back ends that another package adds through an entry point."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def installed(tmp_path):
    """The variables under which the toy back end, and a broken one, are installed."""
    shutil.copy(Path(__file__).with_name("toy_backend.py"), tmp_path)
    info = tmp_path / "toy_backend-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-backend\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[sampan.backends]\ntoy = toy_backend:Toy\nbroken = toy_backend:Missing\n"
    )
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}


TRAINING = """
import sys
import numpy as np, paddle, pytest

def train():
    paddle.seed(1)
    layers = paddle.nn.Conv2D(2, 4, 3), paddle.nn.ReLU(), paddle.nn.Flatten()
    model = paddle.nn.Sequential(*layers, paddle.nn.Dropout(0.1), paddle.nn.Linear(144, 3))
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
    images = paddle.to_tensor(np.random.default_rng(0).random((16, 2, 8, 8), "float32"))
    labels, losses = paddle.arange(16) % 3, []
    for _ in range(6):
        loss = paddle.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    return losses, model

right, on_cpu = train()
assert not paddle.is_compiled_with_cuda() and "toy_backend" not in sys.modules
paddle.set_device("toy:1")
import toy_backend
losses, model = train()
np.testing.assert_allclose(losses, right, rtol=1e-4)
assert losses[-1] < losses[0] and toy_backend.ran["contract"] >= 30 > toy_backend.ran["compile"]
assert model[0].weight.place == paddle.CustomPlace("toy", 1)
assert paddle.device.memory_allocated() > 0 == paddle.device.memory_allocated("toy:0")
assert paddle.device.get_available_custom_device() == ["toy:0", "toy:1"]
assert paddle.device.get_device_name() == "Toy 1"

weight = on_cpu[0].weight  # which does not lie row-major
moved = weight.to("toy:0").to("toy:1") * 2
np.testing.assert_array_equal(moved.cpu().numpy()[1:, 1], 2 * weight.numpy()[1:, 1])
np.testing.assert_array_equal(moved[1:, 1].numpy(), 2 * weight.numpy()[1:, 1])
assert paddle.zeros([2], device="toy:0").place == paddle.CustomPlace("toy", 0)

with pytest.raises(IndexError, match="7.*<string>"):
    paddle.nn.functional.cross_entropy(paddle.ones([1, 3]), paddle.full([1], 7, "int64")).item()
with pytest.raises(NotImplementedError, match="toy:1"):
    moved.data_ptr()
with pytest.raises(ValueError, match="toy_backend:Missing failed to load"):
    paddle.set_device("broken")

from sampan.engine.backends.registry import backend_of
assert backend_of(moved.place).communicator(0, 2, lambda make: make()) == ("toy", 0, 2, b"id")
assert backend_of(paddle.CPUPlace()).communicator(0, 2, None) is None
"""


def test_a_plugin_is_found_when_asked_for_and_trains_as_the_cpu_does(run_code, installed):
    run_code(TRAINING, **installed)


def test_the_doctor_trains_on_a_plugin_and_names_a_broken_one(installed):
    command = [sys.executable, "-m", "sampan", "doctor"]
    done = subprocess.run(command, env=os.environ | installed, capture_output=True, text=True)
    assert "toy:1 (Toy 1)" in done.stdout and "works well on 1 TOY (toy:1)" in done.stdout
    assert "no broken since its back end toy_backend:Missing" in done.stdout
    assert done.returncode == 1
