"""What Sampan exports must give, at another size, what the function gives in dynamic mode."""

import inspect
import json

import numpy as np
import pytest
from formats.exported_cases import cases, detection_cases, inputs, specs, traced_cases

import sampan as paddle
from sampan import inference, static
from sampan.engine import settings
from sampan.static.builder import dynamic_mode

CASES, TRACED, DETECTION = cases(paddle), traced_cases(paddle), detection_cases(paddle)


@pytest.fixture(autouse=True)
def in_numpy(monkeypatch):
    monkeypatch.setattr(settings, "exec_mode", "reference")


def arguments(function, batch):
    return {name: inputs(batch)[name] for name in inspect.signature(function).parameters}


def check(found, function, given):
    with dynamic_mode():
        wanted = [x.numpy() for x in function(*map(paddle.to_tensor, given.values()))]
    for x, y in zip(found, wanted, strict=True):
        np.testing.assert_allclose(np.asarray(x), y, rtol=2e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", [*CASES, *sorted(DETECTION.keys() - {"roi_pool"})])
def test_a_static_program(name, executor, tmp_path):
    function = CASES.get(name) or detection_cases(paddle)[name]
    given = arguments(function, 3)
    feeds = [static.data(key, [None, *x.shape[1:]], x.dtype) for key, x in given.items()]
    static.save_inference_model(tmp_path / "model", feeds, list(function(*feeds)), executor)
    program, names, fetches = static.load_inference_model(tmp_path / "model", executor)
    assert names == list(given)
    check(
        executor.run(program, given, fetches),
        CASES.get(name) or detection_cases(paddle)[name],
        given,
    )


@pytest.mark.parametrize("name", TRACED)
def test_a_traced_function_and_its_loaded_layer_saved_again(name, tmp_path):
    function = TRACED[name]
    paddle.jit.save(function, tmp_path / "first", specs(paddle, function))
    paddle.jit.save(paddle.jit.load(tmp_path / "first"), tmp_path / "second")
    predictor = inference.create_predictor(inference.Config(tmp_path, "second"))
    for batch in (1, 2, 3):
        given = arguments(function, batch)
        check(predictor.run(list(map(paddle.to_tensor, given.values()))), function, given)


@pytest.mark.parametrize("name", ["measured_slices", "masks", "branch", "loop", "reshapes"])
def test_a_predictor_replays_only_what_shapes_decide(name, tmp_path, monkeypatch):
    function = CASES[name]
    described = [static.InputSpec([None, *x.shape[1:]]) for x in arguments(function, 1).values()]
    paddle.jit.save(function, tmp_path / "model", described)
    monkeypatch.setattr(settings, "exec_mode", "auto")
    predictor = inference.create_predictor(inference.Config(tmp_path))
    for batch, sign in ((2, 1), (3, 1), (2, -1)):
        given = {key: sign * x for key, x in arguments(function, batch).items()}
        check(predictor.run(list(map(paddle.to_tensor, given.values()))), function, given)
    assert len(predictor._replays) == (0 if name in ("masks", "loop") else 2)


def test_files_have_the_large_operators_that_other_tools_know(tmp_path):
    found = set()
    for name in ("cnn", "transformer", "recurrent"):
        paddle.jit.save(TRACED[name], tmp_path / name, specs(paddle, TRACED[name]))
        program = json.loads((tmp_path / f"{name}.json").read_text())["program"]
        found |= {op["#"] for op in program["regions"][0]["blocks"][0]["ops"]}
    wanted = "conv2d depthwise_conv2d batch_norm_ pool2d layer_norm softmax embedding rnn"
    assert found >= {f"1.{kind}" for kind in wanted.split()}
    assert not found & {"1.rsqrt", "1.assert"}
