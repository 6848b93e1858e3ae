"""Files that were written earlier, by Sampan and by Paddle, keep opening.

Paddle's are its exports of `exported_cases.py`, and of a linear layer followed by a loop that
appends to a list. Their stack traces were removed.
"""

import inspect
import itertools
from pathlib import Path

import numpy as np
import pytest
from formats.exported_cases import cases, inputs, read_only_cases

import sampan as paddle
from sampan import fluid, static

STORED = Path(__file__).with_name("stored")
X = np.array([[1, 0], [2, -1], [0, 3]], "float32")
LINEAR = X @ np.array([[1, 2], [3, 4]]) + [0.5, -1]
PADDLES = pytest.mark.parametrize("release", ["paddle-2.6", "paddle-3.3"])


@PADDLES
@pytest.mark.parametrize("name", ["branch", "loop", "slices"])
def test_paddles_programs(release, name, tmp_path):
    layer = paddle.jit.load(STORED / release / name)
    paddle.jit.save(layer, tmp_path / "again")
    for batch, loaded in ((2, layer), (3, layer), (4, paddle.jit.load(tmp_path / "again"))):
        x = paddle.to_tensor(inputs(batch)["x" if name == "slices" else "r"])
        pairs = zip(paddle.utils.flatten(loaded(x)), cases(paddle)[name](x), strict=True)
        for found, wanted in pairs:
            np.testing.assert_allclose(found.numpy(), wanted.numpy(), rtol=1e-6, strict=True)


@pytest.mark.parametrize("name", [*read_only_cases(paddle), "binary_losses"])
def test_operators_that_only_paddle_writes_so(name):
    function = (cases(paddle) | read_only_cases(paddle))[name]
    given = [paddle.to_tensor(inputs(4)[key]) for key in inspect.signature(function).parameters]
    results = paddle.jit.load(STORED / "paddle-3.3" / name)(*given)
    for found, wanted in zip(results, function(*given), strict=True):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), 1e-5, 1e-6, strict=True)


@PADDLES
def test_a_loop_that_fills_a_list(release, tmp_path):
    layer = paddle.jit.load(STORED / release / "array")
    paddle.jit.save(layer, tmp_path / "again")
    for loaded in (layer, layer, paddle.jit.load(tmp_path / "again")):
        np.testing.assert_allclose(loaded(X).numpy(), [LINEAR + 1, LINEAR + 2, LINEAR + 3])
    layer(X).sum().backward()
    np.testing.assert_allclose(layer.param_0.grad.numpy(), [9, 9])


def test_a_list_that_is_indexed_and_popped():
    """It keeps a running sum for each step, and returns all but the last, that, and the second."""
    x = inputs(2)["r"]
    sums = list(itertools.accumulate(x.swapaxes(0, 1), lambda total, step: total * 0.5 + step))
    results = paddle.jit.load(STORED / "paddle-3.3/popped")(x)
    for found, wanted in zip(results, [np.concatenate(sums[:-1]), sums[-1], sums[1]], strict=True):
        np.testing.assert_allclose(found.numpy(), wanted, 1e-6, strict=True)


@pytest.mark.parametrize(
    ("load", "name"),
    [(static.load_inference_model, "model"), (fluid.io.load_inference_model, "folder")],
)
def test_sampans_models(load, name, executor):
    program, names, fetches = load(STORED / "sampan-0.1" / name, executor)
    np.testing.assert_allclose(executor.run(program, {names[0]: X}, fetches)[0], LINEAR[:, None])


def test_sampans_training_state():
    state = static.load_program_state(STORED / "sampan-0.1/state")
    assert state["weight"].tolist() == [[1, 2], [3, 4]]
    assert state["bias_velocity_0"].tolist() == [0, 0]
