"""Run by test_grad_scaler.py, in a process that has a virtual GPU."""

import numpy as np
import pytest

import sampan as paddle
from sampan import nn, static
from sampan.amp import GradScaler
from sampan.device.cuda.graphs import CUDAGraph

# Adam moves the weight by its rate in each step that counts; the last column is the scale after it.
STEPS = [(1, 0.75, 8), (1, 0.5, 16), (np.inf, 0.5, 16), (np.nan, 0.5, 8), (1, 0.25, 8)]
OPTIONS = {"init_loss_scaling": 8, "incr_every_n_steps": 2, "decr_every_n_nan_or_inf": 2}


def trainee():
    layer = nn.Linear(1, 1, weight_attr=nn.initializer.Constant(1), bias_attr=False)
    return layer, paddle.optimizer.Adam(0.25, parameters=layer.parameters())


def train(layer, optimizer, scaler, x):
    with paddle.amp.auto_cast():
        loss = layer(x).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.clear_grad()


@pytest.mark.parametrize("captured", [False, True])
def test_the_scale_follows_good_and_bad_steps(captured):
    layer, adam = trainee()
    scaler, x, graph = GradScaler(**OPTIONS), paddle.ones([1, 1]), CUDAGraph()
    if captured:
        graph.capture_begin()
        train(layer, adam, scaler, x)
        graph.capture_end()
    for value, weight, scale in STEPS:
        x.fill_(value)
        graph.replay() if captured else train(layer, adam, scaler, x)
        assert layer.weight.item() == pytest.approx(weight, abs=1e-4)
        assert scaler.state_dict()["scale"] == scale


@pytest.mark.parametrize("rewritten", [False, True])
def test_a_program_keeps_the_scale_in_its_scope(rewritten):
    paddle.enable_static()
    try:
        with static.program_guard(main := static.Program(), startup := static.Program()):
            layer, adam = trainee()
            with paddle.amp.auto_cast(not rewritten):
                loss = layer(static.data("x", [None, 1])).sum()
            if rewritten:
                optimizer = static.amp.decorate(adam, decr_ratio=0.5, **OPTIONS)
                optimizer.minimize(loss)
                variable = optimizer.get_loss_scaling()
            else:
                scaler = GradScaler(**OPTIONS)
                scaler.minimize(adam, scaler.scale(loss))
                variable = scaler._scale
        executor = static.Executor()
        executor.run(startup)
        assert variable.persistable
        assert all(operator.replayable for operator in main.global_block().ops)
        for value, *expected in STEPS:
            found = executor.run(main, {"x": np.full((1, 1), value, "f")}, [layer.weight, variable])
            assert [x.item() for x in found] == pytest.approx(expected, abs=1e-4)
    finally:
        paddle.disable_static()


def test_each_optimizer_has_a_stage_of_its_own():
    (first, one), (second, other), scaler = trainee(), trainee(), GradScaler(**OPTIONS)
    loss = first(paddle.full([1, 1], 3.0)) + second(paddle.full([1, 1], np.inf))
    scaler.scale(loss).backward()
    assert first.weight.grad.item() == 24
    scaler.unscale_(one)
    with pytest.raises(RuntimeError, match=r"unscale_\(\) has been called"):
        scaler.unscale_(one)
    scaler.step(one)
    assert first.weight.grad.item() == 3
    for call in (scaler.step, scaler.unscale_):
        with pytest.raises(RuntimeError, match="since the last update"):
            call(one)
    scaler.minimize(other, loss)
    assert [first.weight.item(), second.weight.item()] == pytest.approx([0.75, 1], abs=1e-4)
    assert scaler.state_dict()["decr_count"] == 1
    scaler.step(one)


def test_a_saved_scaler_goes_on_where_it_was(tmp_path):
    scaler, other = GradScaler(**OPTIONS), GradScaler()
    train(*trainee(), scaler, paddle.ones([1, 1]))
    paddle.save(scaler.state_dict(), path := str(tmp_path / "scaler"))
    other.load_state_dict(paddle.load(path))
    train(*trainee(), other, paddle.ones([1, 1]))
    assert other.scale(paddle.ones([])).item() == 16
    with pytest.raises(RuntimeError, match="empty"):
        other.load_state_dict({})


@pytest.mark.parametrize("captured", [False, True])
def test_row_sparse_gradients_are_unscaled_and_checked(captured):
    table = nn.Embedding(4, 1, sparse=True, weight_attr=nn.initializer.Constant(0))
    sgd, scaler = paddle.optimizer.SGD(1.0, table.parameters()), GradScaler(**OPTIONS)
    ids, factor, graph = paddle.to_tensor([1, 3, 1]), paddle.ones([]), CUDAGraph()

    def step():
        train(lambda x: table(x) * factor, sgd, scaler, ids)

    if captured:
        graph.capture_begin()
        step()
        graph.capture_end()
    for value in (1, np.inf):
        factor.fill_(value)
        graph.replay() if captured else step()
        assert table.weight.numpy().ravel().tolist() == [0, -2, 0, -1]


def test_o2_overflows_in_float16_until_the_scale_fits():
    layer, adam = paddle.amp.decorate(*trainee(), level="O2")
    scaler = GradScaler(init_loss_scaling=2.0**17)
    for _ in range(3):
        train(layer, adam, scaler, paddle.ones([1, 1]))
    assert layer.weight.dtype == paddle.float16
    assert (layer.weight.item(), scaler.state_dict()["scale"]) == (0.75, 2**15)
