"""The tests of capture that every device has, and what a graph of the driver adds."""

import numpy as np
import pytest
from device.test_capture import *
from device.test_capture import capture
from device.test_captured_programs import *

import sampan as paddle
import sampan.nn.functional as F
from sampan.device import Stream, stream_guard
from sampan.engine.backends.cuda.driver import cu


@pytest.fixture
def count(monkeypatch):
    """Gives a list that grows with each call of one of the driver's functions."""

    def counted(name):
        made, function = [], getattr(cu, name)
        monkeypatch.setattr(cu, name, lambda *args: made.append(name) or function(*args))
        return made

    return counted


def test_a_replay_is_one_launch_in_which_random_numbers_and_the_rate_advance(count):
    launches = count("cuLaunchKernel")
    layer, rate = paddle.nn.Linear(6, 6), paddle.optimizer.lr.StepDecay(1.0, 1, 0.5)
    optimizer = paddle.optimizer.SGD(rate, parameters=layer.parameters())

    def step():
        noise = paddle.rand([4, 6])
        layer(noise).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        return noise

    graph, noise = capture(step)
    graph.replay()
    replays, builds, copies = map(
        count, ("cuGraphLaunch", "cuGraphInstantiate", "cuMemcpyDtoDAsync")
    )
    drawn = {float(noise.numpy().sum())}
    launches.clear()
    for _ in range(3):
        rate.step()
        graph.replay()
        drawn.add(float(noise.numpy().sum()))
    assert (len(replays), builds, launches, copies, len(drawn)) == (3, [], [], [], 4)
    assert layer.bias.tolist() == [-4 * (1 + 0.5 + 0.25 + 0.125)] * 6


def test_branches_wait_where_they_share_memory(count):
    x, y, sides = paddle.ones([40, 40]), paddle.zeros([40, 40]), [Stream(), Stream()]

    def work():
        with stream_guard(sides[0]):
            y.add_(x @ x)
        with stream_guard(sides[1]):
            x.scale_(2)
            other = x @ x
        return y + other

    graph, result = capture(work)
    replays = count("cuGraphLaunch")
    for expected in (40 + 160, 200 + 640):
        graph.replay()
        assert set(result.numpy().ravel()) == {expected}
    assert len(replays) == 2


def test_a_failure_keeps_what_earlier_segments_did_and_stops_the_later_ones():
    before, after, label = paddle.zeros([3]), paddle.zeros([3]), paddle.zeros([1], "int64")

    def work():
        before.add_(paddle.ones([3]))
        with stream_guard(Stream()):
            loss = F.cross_entropy(paddle.ones([1, 3]), label)
        after.add_(paddle.ones([3]))
        return loss

    graph, loss = capture(work)
    graph.replay()
    assert before.tolist() == after.tolist() == [1] * 3
    label.fill_(8)
    with pytest.raises(IndexError, match=r"8.*test_graphs\.py"):
        graph.replay()
    assert (before.tolist(), after.tolist()) == ([2] * 3, [1] * 3)
    label.fill_(1)
    graph.replay()
    assert after.tolist() == [2] * 3 and loss.item() == pytest.approx(np.log(3))


def test_no_other_tensor_takes_the_memory_that_a_graph_uses():
    x = paddle.zeros([50])
    graph, _ = capture(lambda: x.add_(paddle.ones([50])))
    graph.replay()
    other = paddle.index_add(x, paddle.to_tensor([0]), 0, paddle.ones([1]))
    x.copy_(paddle.full([50], 7.0))
    assert other.sum().item() == 51
    graph.replay()
    assert ((other * 1).sum().item(), x.sum().item()) == (51, 400)


def test_a_graph_outlives_the_memory_for_temporaries_and_reads_other_places():
    x, number = paddle.ones([30, 30]), paddle.to_tensor(2.0, place="cpu")
    graph, (y, on_host) = capture(lambda: (z := (x @ x) @ x * number, z.pin_memory()))
    for value in (2.0, 3.0):
        number.fill_(value)
        graph.replay()
        assert y[0, 0].item() == on_host[0, 0].item() == 900 * value
        paddle.device.empty_cache()


def test_a_step_in_python_is_replayed_without_a_graph(count):
    x, replays = paddle.to_tensor([3.0, 1.0, 2.0]), count("cuGraphLaunch")
    graph, y = capture(lambda: paddle.sort(x) * 2)
    graph.replay()
    assert (y.tolist(), replays) == ([2, 4, 6], [])


def test_a_predictors_graph_leaves_earlier_inputs_and_results_alone(tmp_path, count):
    layer, path = paddle.nn.Linear(4, 3), str(tmp_path / "model")
    paddle.jit.save(layer, path, [paddle.static.InputSpec([2, 4])])
    config = paddle.inference.Config(f"{path}.json", f"{path}.pdiparams")
    config.enable_use_gpu(100, 0)
    predictor, replays = paddle.inference.create_predictor(config), count("cuGraphLaunch")
    inputs = [paddle.full([2, 4], float(value)) for value in range(3)]
    results = [predictor.run([x])[0] for x in inputs]
    assert len(replays) == 3 and [(x * 1).mean().item() for x in inputs] == [0, 1, 2]
    for x, y in zip(inputs, results, strict=True):
        np.testing.assert_allclose(y.numpy(), layer(x).numpy(), rtol=1e-5)
