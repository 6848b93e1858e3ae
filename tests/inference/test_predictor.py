import concurrent.futures

import numpy as np
import pytest

import sampan as paddle
from sampan import inference, nn
from sampan.engine.backends import cpu
from sampan.engine.runtime.devices import CPU
from sampan.inference import predictor as module


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A layer, and the folder that has it as `net`."""
    net = nn.Sequential(nn.Conv2D(3, 8, 3, padding=1), nn.BatchNorm2D(8), nn.ReLU())
    net.eval()
    folder = tmp_path_factory.mktemp("model")
    paddle.jit.save(net, folder / "net", [paddle.static.InputSpec([None, 3, None, None], name="x")])
    return net, folder


def image(width):
    return np.random.default_rng(width).standard_normal((2, 3, 9, width), "float32")


def served(predictor, x):
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.run()
    return predictor.get_output_handle("fetch_name_0").copy_to_cpu()


def check(found, net, x):
    np.testing.assert_allclose(found, net(paddle.to_tensor(x)).numpy(), 1e-5, 1e-5)


def test_handles_that_are_taken_before_any_run(saved, exec_mode):
    net, folder = saved
    config = inference.Config(folder / "net.json", folder / "net.pdiparams")
    config.switch_ir_optim(exec_mode != "compiled")
    predictor = inference.create_predictor(config)
    (source,) = map(predictor.get_input_handle, predictor.get_input_names())
    (result,) = map(predictor.get_output_handle, predictor.get_output_names())
    for x in (image(8), image(11), -image(8)):
        source.reshape(x.shape)
        source.copy_from_cpu(given := x.copy())
        given[...] = 0
        predictor.run(), predictor.run(), predictor.try_shrink_memory()
        assert result.shape() == [2, 8, *x.shape[2:]]
        check(result.copy_to_cpu(), net, x)
    assert result.type() is inference.DataType.FLOAT32


def test_results_outlive_later_runs_and_inputs_are_left_alone(saved):
    net, folder = saved
    predictor = inference.create_predictor(inference.Config(folder))
    tensors = [paddle.to_tensor(image(8)), paddle.to_tensor(image(16))[..., ::2]]
    results = [predictor.run([x])[0] for x in tensors]
    check(results[0].numpy(), net, image(8))
    check(results[1].numpy(), net, image(16)[..., ::2])
    np.testing.assert_array_equal(tensors[0].numpy(), image(8))


def test_a_size_is_planned_once_and_keeps_no_data(saved, monkeypatch):
    monkeypatch.setattr(module, "SIZES_KEPT", 3)
    predictor = inference.create_predictor(inference.Config(saved[1]))
    served(predictor, image(8))
    used = CPU.used
    for width in (40, 50, 60, 70, 8):
        served(predictor, image(width))
    assert len(predictor._replays) == 3 and CPU.used <= used
    monkeypatch.setattr(cpu, "executable", None)
    monkeypatch.setattr(predictor, "_routine", type("Spent", (), {"replayable": True}))
    served(predictor, image(60))


def test_clones_on_threads(saved):
    net, folder = saved
    pool = inference.PredictorPool(inference.Config(folder, "net"), 3)

    def serve(index):
        return [served(pool.retrieve(index), image(8 + index + turn % 2)) for turn in range(6)]

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        for index, results in enumerate(list(threads.map(serve, range(3)))):
            for turn, found in enumerate(results):
                check(found, net, image(8 + index + turn % 2))


def test_other_ways_to_name_a_model(saved):
    net, folder = saved
    program, weights = (folder / "net.json").read_bytes(), (folder / "net.pdiparams").read_bytes()
    in_memory = inference.Config()
    in_memory.set_model_buffer(program, len(program), weights, len(weights))
    for config in (in_memory, inference.Config(folder / "net.pdmodel", folder / "net.pdiparams")):
        with paddle.pir_utils.IrGuard():  # static mode makes no difference
            found = served(inference.create_predictor(config), image(8))
        check(found, net, image(8))


def test_mistakes_are_named_and_the_predictor_goes_on(saved):
    net, folder = saved
    predictor = inference.create_predictor(config := inference.Config(folder))
    with pytest.raises(ValueError, match="'x' has no data"):
        predictor.run()
    with pytest.raises(ValueError, match=r"no input 'y', but \['x'\]"):
        predictor.get_input_handle("y")
    with pytest.raises(ValueError, match=r"must be float32.*not float64"):
        served(predictor, image(8).astype("float64"))
    with pytest.raises(ValueError, match="2 channels"):
        served(predictor, image(8)[:, :2])
    with pytest.raises(NotImplementedError, match="enable_tensorrt_engine"):
        config.enable_tensorrt_engine()
    check(served(predictor, image(8)), net, image(8))


def test_the_thread_count(saved, run_code):
    code = f"""
import os, numpy, paddle
config = paddle.inference.Config({str(saved[1])!r})
config.set_cpu_math_library_num_threads(2)
before = len(os.listdir("/proc/self/task"))
paddle.inference.create_predictor(config).run([paddle.ones([1, 3, 30, 30])])
print(len(os.listdir("/proc/self/task")) - before, os.environ["OMP_NUM_THREADS"])
config.set_cpu_math_library_num_threads(1)
paddle.inference.create_predictor(config)
"""
    done = run_code(code, OMP_NUM_THREADS="4")
    assert done.stdout.split() == ["1", "4"] and "cannot go down to 1" in done.stderr
