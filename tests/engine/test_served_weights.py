"""Weights that are packed once for inference: the same bits, and never an outdated copy."""

import numpy as np
import pytest

import sampan as paddle
from sampan import inference, nn, static
from sampan.device.cuda.graphs import CUDAGraph
from sampan.engine import settings
from sampan.engine.compiler import prepacking
from sampan.engine.runtime.devices import CPU

pytestmark = pytest.mark.usefixtures("compiled")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def served(layer, x):
    with paddle.no_grad():
        return layer(paddle.to_tensor(x)).numpy()


def unpacked(layer, x):
    return layer(paddle.to_tensor(x)).numpy()


def forms(weight):
    return list((weight._storage.buffer.packed or {}).values())


@pytest.fixture
def layer():
    """A dense layer whose weight has been packed."""
    layer = nn.Linear(100, 70)
    paddle.device.synchronize()
    served(layer, normal(5, 100))
    assert len(forms(layer.weight)) == 1
    return layer


@pytest.mark.parametrize(
    "make, shape",
    [
        (lambda: nn.Linear(2500, 83), (9, 2500)),
        (lambda: nn.Conv2D(33, 70, 3, padding=1), (2, 33, 9, 11)),
        (lambda: nn.Conv2D(48, 60, 3, groups=2), (1, 48, 8, 8)),
        (lambda: nn.Conv2DTranspose(70, 90, 3, stride=2), (1, 70, 5, 6)),
    ],
    ids=["linear", "convolution", "groups", "transposed"],
)
@pytest.mark.parametrize("tiles", [settings.ESTIMATED, settings.TIMED])
def test_packing_ahead_changes_no_bit(make, shape, tiles, guarded, plans, monkeypatch):
    monkeypatch.setattr(settings, "tiles", tiles)
    layer, x = make(), normal(*shape)
    expected = unpacked(layer, x)
    assert not plans[-1].kept
    np.testing.assert_array_equal(served(layer, x), expected)
    assert plans[-1].kept


def test_every_size_of_input_shares_one_packed_form(layer):
    before = forms(layer.weight)
    for rows in (5, 2, 300):
        x = normal(rows, 100)
        np.testing.assert_array_equal(served(layer, x), unpacked(layer, x))
    assert forms(layer.weight) == before


def train(layer):
    optimizer = paddle.optimizer.SGD(0.5, parameters=layer.parameters())
    layer(paddle.to_tensor(normal(4, 100))).sum().backward()
    optimizer.step()


@paddle.no_grad()
def write_a_row(layer):
    layer.weight[3] = 1.0


@paddle.no_grad()
def write_on_a_stream(layer):
    stream = paddle.device.Stream()
    with paddle.device.stream_guard(stream):
        layer.weight.scale_(2.0)
    paddle.device.current_stream().wait_stream(stream)


@paddle.no_grad()
def replay_a_write(layer):
    graph = CUDAGraph()
    graph.capture_begin()
    layer.weight.scale_(2.0)
    graph.capture_end()
    graph.replay()


def write_from_numpy(layer):
    shared = np.from_dlpack(layer.weight.detach())
    served(layer, normal(5, 100))
    paddle.from_dlpack(shared).add_(paddle.ones([100, 70]))


@pytest.mark.parametrize(
    "change",
    [
        train,
        write_a_row,
        write_on_a_stream,
        replay_a_write,
        write_from_numpy,
        lambda layer: layer.weight.set_value(normal(100, 70)),
        lambda layer: layer.weight.get_tensor().set(normal(100, 70), paddle.CPUPlace()),
        lambda layer: layer.set_state_dict(nn.Linear(100, 70).state_dict()),
    ],
)
@pytest.mark.parametrize("flushed", [False, True])
def test_a_changed_weight_is_packed_again(layer, change, flushed):
    x, before = normal(5, 100), layer.weight.numpy()
    change(layer)
    if flushed:
        paddle.device.synchronize()
    found = [served(layer, x), served(layer, x)]
    assert not np.array_equal(layer.weight.numpy(), before)
    np.testing.assert_array_equal(found, [unpacked(layer, x)] * 2)


def test_a_packed_form_goes_with_its_weight():
    before = CPU.used
    layer = nn.Linear(512, 512)
    served(layer, normal(5, 512)), served(layer, normal(5, 512))
    assert CPU.used - before > 2 << 20
    del layer
    assert CPU.used - before < 1 << 20


def test_a_large_model_keeps_only_some_weights_packed(plans, monkeypatch):
    monkeypatch.setattr(prepacking, "KEPT_BYTES", 200_000)
    model, x = nn.Sequential(*[nn.Linear(128, 128) for _ in range(5)]), normal(11, 128)
    expected = unpacked(model, x)
    np.testing.assert_array_equal(served(model, x), expected)
    assert len(plans[-1].kept) == 3


def test_predictors_and_loaded_programs_pack_their_weights(layer, plans, tmp_path):
    x, prefix = normal(6, 100), str(tmp_path / "net")
    paddle.jit.save(layer, prefix, [static.InputSpec([None, 100], name="x")])
    expected = unpacked(layer, x)

    predictor = inference.create_predictor(inference.Config(tmp_path, "net"))
    np.testing.assert_array_equal(predictor.run([paddle.to_tensor(x)])[0].numpy(), expected)
    assert plans[-1].kept

    executor, scope = static.Executor(), static.Scope()
    with static.scope_guard(scope):
        program, _, fetches = static.load_inference_model(prefix, executor)
        np.testing.assert_array_equal(executor.run(program, {"x": x}, fetches)[0], expected)
        assert plans[-1].kept
        weight = scope.find_var(layer.weight.name).get_tensor()
        weight.set(2 * layer.weight.numpy(), paddle.CPUPlace())
        np.testing.assert_array_equal(executor.run(program, {"x": x}, fetches)[0], 2 * expected)
