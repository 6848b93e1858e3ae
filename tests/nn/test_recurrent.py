import copy

import numpy as np
import pytest

import sampan
from sampan import nn, static
from sampan.nn.layer.rnn import concat_states, split_states
from sampan.utils.layers_utils import flatten

X = np.random.default_rng(0).standard_normal((3, 4, 5)).astype("float32")
LENGTHS = np.array([4, 1, 3])
LAYERS = {
    "simple": lambda **options: nn.SimpleRNN(5, 6, 2, activation="relu", **options),
    "gru": lambda **options: nn.GRU(5, 6, 2, **options),
    "lstm": lambda **options: nn.LSTM(5, 6, 2, **options),
    "projected": lambda **options: nn.LSTM(5, 6, 2, proj_size=2, **options),
}


def assert_same(found, right):
    for a, b in zip(flatten(found), flatten(right), strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), atol=1e-5, strict=True)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize(("direction", "time_major"), [("forward", True), ("bidirect", False)])
def test_a_stack_equals_its_cells_applied_in_turn(kind, direction, time_major):
    net = LAYERS[kind](direction=direction, time_major=time_major)
    x, mask = X, (np.arange(4) < LENGTHS[:, None])[..., None].astype("float32")
    x, mask = (sampan.to_tensor(a.swapaxes(0, 1) if time_major else a) for a in (x, mask))
    lengths, layout = sampan.to_tensor(LENGTHS), (direction != "forward", net.state_components)
    first = net(x)[1]
    found, lasts = net(x, first, lengths), []
    for layer, states in zip(net, split_states(first, *layout), strict=True):
        x, last = layer(x, states, lengths)
        lasts.append(last)
    assert_same(found, (x * mask, concat_states(lasts, *layout)))


def test_each_weight_has_both_of_paddles_keys():
    net = copy.deepcopy(nn.LSTM(2, 3, direction="bidirect"))
    state, weights = net.state_dict(), ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
    flat = [f"{name}_l0{suffix}" for suffix in ("", "_reverse") for name in weights]
    nested = [f"0.cell_{side}.{name}" for side in ("fw", "bw") for name in weights]
    assert list(state) == flat + nested
    assert all(state[a] is state[b] for a, b in zip(flat, nested, strict=True))
    assert [name for name, _ in net.named_parameters()] == flat


def test_dropout_falls_between_layers_in_training():
    x, deep, single = sampan.to_tensor(X), nn.GRU(5, 6, 2, dropout=0.5), nn.GRU(5, 6, dropout=0.5)
    assert not np.allclose(deep(x)[0], deep(x)[0])
    assert_same(single(x), single(x))
    deep.eval()
    assert_same(deep(x), deep(x))


def test_a_refused_bias_is_frozen_at_zero():
    cell = nn.GRUCell(2, 3, bias_ih_attr=False)
    assert cell.bias_ih.stop_gradient
    assert not cell.bias_ih.numpy().any()


def test_states_of_the_wrong_shape_are_named():
    with pytest.raises(ValueError, match=r"shapes \[\[1, 3, 6\]\], but got \[\[3, 1, 6\]\]"):
        nn.GRU(5, 6)(sampan.to_tensor(X), sampan.zeros([3, 1, 6]))


@pytest.mark.parametrize("steps", [4, None])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(5, 6, direction="bidirect"),
        lambda: nn.BiRNN(nn.GRUCell(5, 6), nn.LSTMCell(5, 2)),
    ],
    ids=["stack", "cells"],
)
def test_a_program_of_unknown_extents_gives_the_same_values_and_gradients(make, steps):
    net, x = make(), sampan.to_tensor(X, stop_gradient=False)
    y, states = net(x, None, sampan.to_tensor(LENGTHS))
    right = [y, states, sampan.grad((y * y).sum(), [x, net.parameters()[1]])]
    program, startup = static.Program(), static.Program()
    sampan.enable_static()
    try:
        with static.program_guard(program, startup):
            twin, x = make(), static.data("x", [None, steps, 5])
            x.stop_gradient = False
            y, states = twin(x, None, static.data("lengths", [None], "int64"))
            slopes = static.gradients((y * y).sum(), [x, twin.parameters()[1]])
        static.Executor().run(startup)
        twin.set_state_dict(net.state_dict())
        feed = {"x": X, "lengths": LENGTHS}
        found = static.Executor().run(program, feed, flatten([y, states, slopes]))
    finally:
        sampan.disable_static()
    assert_same(found, right)


def test_a_backward_pass_that_is_cut_in_the_middle(compiled, monkeypatch):
    net, x = sampan.nn.LSTM(5, 4), sampan.to_tensor(X, "float32", stop_gradient=False)
    whole = sampan.grad(net(x)[0].sum(), [x])[0].numpy()
    monkeypatch.setattr("sampan.engine.eager.recorder.MAX_OPERATIONS", 40)
    sampan.zeros([1]).numpy()
    np.testing.assert_allclose(sampan.grad(net(x)[0].sum(), [x])[0].numpy(), whole, atol=1e-6)
