"""On the current device; test_virtual.py runs this file on a virtual GPU too."""

import copy
import gc
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.device import Stream, current_stream, stream_guard
from sampan.device.cuda.graphs import CUDAGraph, wrap_cuda_graph
from sampan.engine.eager.recorder import this_thread


def capture(work, **options):
    graph = CUDAGraph(**options)
    graph.capture_begin()
    result = work()
    graph.capture_end()
    return graph, result


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def network():
    paddle.seed(3)
    return nn.Sequential(
        nn.Conv2D(2, 4, 3, bias_attr=False),
        nn.BatchNorm2D(4),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(64, 5),
    )


def batches(count):
    random = np.random.default_rng(0)
    return [
        (random.random((8, 2, 6, 6), "float32"), random.integers(5, size=8)) for _ in range(count)
    ]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


class Training:
    def __init__(self, kind="Adam", clearing="last", set_to_zero=True):
        self.net, self.clearing, self.set_to_zero = network(), clearing, set_to_zero
        self.rate = paddle.optimizer.lr.StepDecay(0.02, 2, 0.5)
        self.optimizer = getattr(paddle.optimizer, kind)(
            self.rate, parameters=self.net.parameters()
        )
        self.x, self.label = paddle.zeros([8, 2, 6, 6]), paddle.zeros([8], "int64")

    def clear(self, when):
        if when == self.clearing:
            self.optimizer.clear_grad(self.set_to_zero)

    def step(self):
        self.clear("first")
        loss = nn.functional.cross_entropy(self.net(self.x), self.label)
        loss.backward()
        self.optimizer.step()
        self.clear("last")
        return loss

    def weights(self):
        return [x.numpy() for x in self.net.state_dict().values()]

    def run(self, capture_at=None):
        losses, self.graph = [], None
        for number, (x, label) in enumerate(batches(5)):
            self.x.set_value(x)
            self.label.set_value(label)
            if number == capture_at:
                self.graph, loss = capture(self.step)
            if self.graph is None:
                loss = self.step()
            else:
                self.graph.replay()
            self.clear("outside")
            self.rate.step()
            losses.append(loss.item())
        return [losses, *self.weights()]


@pytest.mark.parametrize("capture_at", [0, 2])
@pytest.mark.parametrize(
    "options",
    [
        ("Adam", "last"),
        ("Adam", "first"),
        ("Momentum", "outside"),
        ("Momentum", "last", False),
        ("Momentum", "first", False),
    ],
    ids=str,
)
def test_a_replayed_training_step_is_one_segment_and_trains_alike(options, capture_at):
    expected, training = Training(*options).run(), Training(*options)
    assert_same(training.run(capture_at), expected)
    (segment,) = training.graph._recording.segments
    assert not segment.executable().has_host_steps


def test_a_bad_label_in_a_replay_raises_and_changes_no_weight():
    training = Training()
    before = training.run(capture_at=1)[1:]
    training.label[3] = 5
    with pytest.raises((ValueError, IndexError), match=r"test_capture\.py:\d+"):
        training.graph.replay()
    np.testing.assert_equal(training.weights(), before)
    training.label[3] = 4
    training.graph.replay()
    assert (training.weights()[0] != before[0]).any()


def test_gradients_add_up_over_replays_until_another_graph_uses_them():
    weight = paddle.create_parameter([3], "float32", default_initializer=nn.initializer.Constant())
    optimizer = paddle.optimizer.SGD(1.0, [weight])
    weight.sum().backward()
    optimizer.clear_grad()
    gather, _ = capture(lambda: (weight * 2).sum().backward())
    update, _ = capture(lambda: (optimizer.step(), optimizer.clear_grad()), pool_id=1)
    for graph in (gather, gather, gather, update, gather, update):
        graph.replay()
    assert weight.tolist() == [-8] * 3


@pytest.mark.parametrize("size", [4, 5000])
def test_every_way_of_writing_an_input_is_seen(exec_mode, size):
    x = paddle.zeros([2, size])
    graph, y = capture(lambda: x[1] + paddle.to_tensor(1.0))
    writes = [
        lambda v: x.copy_(paddle.full([2, size], v)),
        lambda v: x.set_value(np.full((2, size), v, "float32")),
        lambda v: x.__setitem__(slice(None), np.full((2, size), v, "float32")),
        lambda v: x[1].fill_(v),
        lambda v: paddle.assign(np.full((2, size), v, "float32"), x),
        lambda v: (
            (paddle if x._storage.device.is_remote else np).from_dlpack(x).__setitem__(..., v)
        ),
    ]
    earlier = []
    for value, write in enumerate(writes * 2):
        write(float(value))
        graph.replay()
        earlier.append(y * 1)
    assert [set(z.tolist()) for z in earlier] == [{v + 1} for v in range(12)]


def test_a_shape_tensor_can_be_used_as_a_shape():
    x = paddle.ones([2, 3])
    graph, y = capture(lambda: (x + 1).reshape([paddle.shape(x)[1], -1]))
    graph.replay()
    assert y.tolist() == [[2, 2]] * 3


def forked(x, side):
    home, doubled = current_stream(), x * 2
    side.wait_stream(home)
    with stream_guard(side):
        left = doubled + 1
    right = doubled * doubled
    home.wait_stream(side)
    return left + right


def test_several_streams_in_one_capture_and_a_replay_on_another(exec_mode):
    x = paddle.zeros([3000])
    graph, y = capture(lambda: forked(x, Stream()))
    for value, stream in enumerate([None, Stream(), None]):
        paddle.device.synchronize()
        with stream_guard(stream):
            x.fill_(value)
            graph.replay()
            assert set(y.tolist()) == {2 * value + 1 + 4 * value**2}


def test_dot_files_show_kernels_and_waits_and_keep_names_as_text(tmp_path):
    x, table = paddle.zeros([3000]), paddle.ones([4, 2])
    graph, _kept = capture(lambda: forked(x, Stream()))
    graph.print_to_dot_files(tmp_path / "a")
    assert sorted(p.name for p in (tmp_path / "a").iterdir()) == [
        f"segment_{i}.dot" for i in range(4)
    ]
    assert re.findall(r"segment_(\d) ->", (tmp_path / "a/segment_3.dot").read_text()) == ["1", "2"]
    lookup = compile("table.index_select(x.astype('int64'))", 'a"];b\\.py', "eval")
    graph, _kept = capture(lambda: eval(lookup, {"table": table, "x": x}))
    graph.print_to_dot_files(str(tmp_path))
    assert 'a\\"];b\\\\.py:1"' in (tmp_path / "segment_0.dot").read_text()


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_modes_decide_which_threads_are_captured_and_may_end(mode):
    x, graph = paddle.zeros([2]), CUDAGraph(mode=mode)
    graph.capture_begin()
    on_another_thread(lambda: x.add_(paddle.ones([2])))
    assert on_another_thread(paddle.cuda.is_current_stream_capturing) == (mode != "thread_local")
    with pytest.raises(RuntimeError, match="under way"):
        on_another_thread(CUDAGraph().capture_begin)
    if mode == "relaxed":
        on_another_thread(graph.capture_end)
    else:
        with pytest.raises(RuntimeError, match="only the thread"):
            on_another_thread(graph.capture_end)
        graph.capture_end()
    assert x.tolist() == [int(mode == "thread_local")] * 2
    graph.replay()
    graph.replay()
    assert x.tolist() == [1 if mode == "thread_local" else 2] * 2


@pytest.mark.parametrize(
    "action",
    [
        lambda x: x.numpy(),
        lambda x: paddle.nonzero(x),
        lambda x: paddle.device.synchronize(),
        lambda x: current_stream().query(),
        lambda x: current_stream().record_event().synchronize(),
    ],
)
def test_a_refusal_ends_the_capture_and_undoes_its_writes(action):
    x, graph = paddle.ones([2]), CUDAGraph()
    graph.capture_begin()
    x.scale_(5.0)
    for call in (lambda: action(x), graph.capture_end):
        with pytest.raises(RuntimeError, match="not allowed during a graph capture"):
            call()
    assert (x + 1).tolist() == [2, 2]


@pytest.mark.parametrize("ending", ["reset", "drop", "collect"])
def test_an_abandoned_capture_leaves_training_as_it_was(ending):
    expected, training, graph = Training().run(), Training(), CUDAGraph()
    graph.capture_begin()
    loss = training.step()
    if ending == "reset":
        graph.reset()
    else:
        graph.cycle = graph if ending == "collect" else None
        del graph
        with this_thread.trace.lock:  # as when the collector interrupts an operation
            gc.collect()
        assert paddle.cuda.is_current_stream_capturing() == (ending == "collect")
        gc.collect()
    with pytest.raises(RuntimeError, match="no replay"):
        loss.item()
    assert_same(training.run(capture_at=3), expected)


def test_the_order_of_calls_is_checked():
    graph = CUDAGraph()
    for call in (graph.capture_end, graph.replay):
        with pytest.raises(RuntimeError):
            call()
    graph.capture_begin()
    graph.capture_end()
    graph.replay()
    graph.reset()
    graph.reset()
    with pytest.raises(RuntimeError, match="reset"):
        graph.replay()
    with pytest.raises(AssertionError, match="mode"):
        CUDAGraph(mode="local")


def test_a_wrapped_layer_trains_alike_and_skips_its_python():
    def train(wrap):
        net, calls, seen = network(), [], []
        net[0].register_forward_pre_hook(lambda *_: calls.append(None))
        net[5].bias.register_hook(lambda g: g * 2)
        net, optimizer = wrap(net), paddle.optimizer.SGD(0.1, net.parameters())
        for x, label in batches(4):
            x = paddle.to_tensor(x, stop_gradient=False)
            nn.functional.cross_entropy(net(x), paddle.to_tensor(label)).backward()
            optimizer.step()
            optimizer.clear_grad()
            seen.append(x.grad)
        net.eval()
        return len(calls), [*seen, net(x), *net.state_dict().values()]

    (calls, found), (_, expected) = train(wrap_cuda_graph), train(lambda net: net)
    assert calls == 1
    assert_same(found, expected)


def test_a_copy_of_a_wrapped_layer_uses_its_own_weights():
    layer, x = wrap_cuda_graph(nn.Linear(2, 1)), paddle.ones([2])
    before, twin = layer(x).item(), copy.deepcopy(layer)
    twin.weight.set_value(paddle.ones([2, 1]))
    assert (twin(x).item(), layer(x).item()) == (2, before)


def test_a_wrapped_function_may_be_called_twice_before_backward():
    weight = paddle.to_tensor([2.0], stop_gradient=False)

    @wrap_cuda_graph
    def scaled(x, counter, power=1):
        counter.add_(paddle.ones([1]))
        return {"y": (x * weight) ** power, "best": x.argmax(), "power": power}

    counter, x = paddle.zeros([1]), paddle.to_tensor([1.0, 3.0])
    first, second = scaled(x, counter, power=2), scaled(x[::-1] * 2, counter, power=2)
    (first["y"].sum() + second["y"].sum()).backward()
    assert (weight.grad.item(), first["best"].item(), first["power"]) == (200, 1, 2)
    assert (scaled(x, counter)["y"].tolist(), counter.item()) == ([2, 6], 3)


def test_a_replay_goes_on_from_a_loaded_checkpoint():
    training = Training()
    training.run(capture_at=1)
    owners = training.net, training.optimizer
    saved, runs = [copy.deepcopy(owner.state_dict()) for owner in owners], []
    for _ in range(2):
        paddle.seed(0)
        for _ in range(3):
            training.graph.replay()
        runs.append(training.weights())
        for owner, state in zip(owners, saved, strict=True):
            owner.set_state_dict(state)
    np.testing.assert_equal(*runs)


def test_a_wrapped_function_sees_its_write_through_another_argument():
    wrapped, x = wrap_cuda_graph(lambda a, b: a.add_(b) + b), paddle.ones([1])
    assert wrapped(paddle.ones([1]), paddle.ones([1])).item() == 3
    assert (wrapped(x, x).item(), x.item()) == (4, 2)
