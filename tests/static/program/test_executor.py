import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan as paddle
from sampan import static
from sampan.device.cuda.graphs import CUDAGraph
from sampan.static import executor as executors
from sampan.static.builder import call
from sampan.static.interpreter import Routine


def ones(*shape):
    return np.ones(shape, "float32")


def handle(variable):
    return static.global_scope().var(variable.name).get_tensor()


@pytest.fixture
def interpreted(monkeypatch, compiled):
    """The routines that were interpreted, once for each time."""
    calls, original = [], Routine.__call__
    monkeypatch.setattr(
        Routine, "__call__", lambda self, *a, **k: calls.append(self) or original(self, *a, **k)
    )
    return calls


def test_each_feed_shape_is_interpreted_once(interpreted):
    y = (static.data("x", [None, 2]) * 2).sum(axis=0)
    executor = static.Executor()
    kept = [executor.run(feed={"x": ones(n, 2)}, fetch_list=[y.name])[0] for n in (1, 3, 1, 0, 3)]
    assert [x[0] for x in kept] == [2, 6, 2, 0, 6] and len(interpreted) == 3


def test_few_kinds_of_run_are_kept(monkeypatch):
    monkeypatch.setattr(executors, "RUNS_KEPT", 2)
    x, executor = static.data("x", [None]), static.Executor()
    for n in range(1, 5):
        assert executor.run(feed={"x": ones(n)}, fetch_list=x)[0].tolist() == [1] * n
    assert len(executor._runs) == 2


def test_a_changed_program_or_scope_is_noticed(started, exec_mode):
    held = static.create_global_var([2], 1.0, "float32", persistable=True)
    total = held.sum()
    executor = started()
    assert executor.run(fetch_list=[total]) == [2]
    handle(held).set(ones(2) * 4, paddle.CPUPlace())
    assert executor.run(fetch_list=[total]) == [8]
    handle(held).set(ones(3), paddle.CPUPlace())
    assert executor.run(fetch_list=[total]) == [3]
    total.persistable = True
    executor.run(fetch_list=[total])
    assert np.array(handle(total)) == 3
    paddle.assign(held * 2, held)
    assert [executor.run(fetch_list=[total])[0] for _ in range(2)] == [3, 6]
    static.global_scope().erase([held.name])
    with pytest.raises(RuntimeError, match="startup program"):
        executor.run(fetch_list=[total])


def test_a_persistable_variable_may_change_shape_from_run_to_run(started, exec_mode):
    held = static.create_global_var([1], 1.0, "float32", persistable=True)
    early = handle(held)
    assert not early._is_initialized()
    call("grow", lambda x: paddle.concat([x, x]), [held], [held._type], into=[held])
    executor = started()
    for size in (2, 4, 8):
        executor.run()
        assert early.shape() == [size]


@pytest.mark.parametrize(
    ("feed", "error", "message"),
    [
        ({}, KeyError, "feed 'x' is missing"),
        ({"x": ones(3, 3)}, ValueError, r"shape \[-1, 2\], but has \[3, 3\]"),
        ({"x": ones(2)}, ValueError, r"shape \[-1, 2\], but has \[2\]"),
        ({"x": np.ones((3, 2))}, ValueError, "dtype float32, but has float64"),
        ([1, 2], TypeError, "must be a dict"),
    ],
)
def test_a_bad_feed_is_named_and_does_no_harm(feed, error, message):
    y, executor = static.data("x", [None, 2]) + 1, static.Executor()
    with pytest.raises(error, match=message):
        executor.run(feed=feed, fetch_list=[y])
    assert executor.run(feed={"x": [[1, 2]]}, fetch_list=[y])[0].tolist() == [[2, 3]]


def test_a_failing_operator_names_its_line():
    y = static.data("a", [None]) + static.data("b", [None])
    with pytest.raises(ValueError, match="broadcast") as caught:
        static.Executor().run(feed={"a": ones(2), "b": ones(3)}, fetch_list=[y])
    assert "test_executor.py" in caught.value.__notes__[0]


def test_a_bad_label_updates_no_weight(started, exec_mode):
    layer = paddle.nn.Linear(2, 3)
    loss = paddle.nn.functional.cross_entropy(
        layer(static.data("x", [1, 2])), static.data("label", [1], "int64")
    )
    paddle.optimizer.SGD(1.0).minimize(loss)
    executor = started()
    for _ in range(2):
        before = np.array(handle(layer.weight))
        with pytest.raises((IndexError, ValueError), match="7"):
            executor.run(feed={"x": ones(1, 2), "label": [7]})
        np.testing.assert_array_equal(handle(layer.weight), before)
        executor.run(feed={"x": ones(1, 2), "label": [1]})
        assert (np.array(handle(layer.weight)) != before).all()


def test_fetched_tensors_and_stored_feeds_are_copies(started, exec_mode):
    x = static.data("x", [2])
    held = static.create_global_var([2], 0.0, "float32", persistable=True)
    before = held * 1
    paddle.assign(x, held)
    executor = started()
    runs = [
        executor.run(feed={"x": ones(2) * n}, fetch_list=[x, held, before], return_numpy=False)
        for n in (1, 2, 3)
    ]
    assert [[np.array(t)[0] for t in run] for run in runs] == [[1, 1, 0], [2, 2, 1], [3, 3, 2]]


def test_a_recording_keeps_no_temporaries(started, compiled):
    layer = paddle.nn.Linear(2, 3)
    loss = layer(static.data("x", [1, 2])).tanh().sum()
    paddle.optimizer.SGD(1.0).minimize(loss)
    executor = started()
    executor.run(feed={"x": ones(1, 2)}, fetch_list=[loss])
    (segment,) = list(executor._runs.values())[-1].recording.segments
    assert sorted(s.type.shape for s in segment.outputs) == [(), (2, 3), (3,)]


def test_a_captured_run_replays_on_the_scopes_tensors(started):
    x = static.data("x", [1])
    x.persistable = True
    weight = static.create_parameter([1], "float32", is_bias=True)
    schedule = paddle.optimizer.lr.StepDecay(1.0, 1)
    paddle.optimizer.SGD(schedule).minimize((weight * x).sum())
    executor, graph = started(), CUDAGraph()
    handle(x).set(ones(1))
    graph.capture_begin()
    try:
        with pytest.raises(ValueError, match="during a graph capture"):
            executor.run(fetch_list=[weight])
        with pytest.warns(UserWarning, match="scheduler"):
            executor.run()
    finally:
        graph.capture_end()
    assert np.array(handle(weight)) == 0
    graph.replay()
    handle(x).set(ones(1) * 10)
    static.global_scope().var(schedule._var_name).get_tensor().set(ones(1) * 2)
    graph.replay()
    assert np.array(handle(weight)) == -21
    executor.run()
    assert np.array(handle(weight)) == -31  # the scheduler's rate again


def test_places_on_virtual_devices(run_code):
    code = """
import numpy as np, paddle, pytest
from paddle.device.cuda.graphs import CUDAGraph
paddle.enable_static()
layer = paddle.nn.Linear(2, 1, paddle.nn.initializer.Constant(1.0))
loss = (layer(paddle.static.data("x", [None, 2])) * paddle.to_tensor([2.0])).sum()
paddle.optimizer.SGD(0.25).minimize(loss)
paddle.static.default_main_program().global_block().ops[0].dist_attr.execution_stream = "side"
for place in (paddle.CUDAPlace(1), paddle.CPUPlace(), paddle.CUDAPlace(0)):
    executor = paddle.static.Executor(place)
    with paddle.static.scope_guard(paddle.static.Scope()):
        executor.run(paddle.static.default_startup_program())
        feed = {"x": np.ones((1, 2), "float32")}
        assert [executor.run(feed=feed, fetch_list=[loss])[0] for _ in range(3)] == [4, 1, -2]
        assert layer.weight.get_value()._place() == place
graph = CUDAGraph(paddle.CUDAPlace(1))
graph.capture_begin()
with pytest.raises(ValueError, match="capture is on"):
    executor.run()
graph.capture_end()
"""
    run_code(code, SAMPAN_VIRTUAL="gpu:2", SAMPAN_CHECK_RACES="1")


def test_threads_keep_their_own_scopes_and_names():
    meeting, outside = threading.Barrier(2, timeout=30), static.global_scope()

    def train(first):
        paddle.enable_static()
        with (
            static.program_guard(static.Program(), static.Program()),
            static.scope_guard(static.Scope()),
            paddle.utils.unique_name.guard(),
        ):
            meeting.wait()
            start = paddle.nn.initializer.Constant(first)
            weight = static.create_parameter([1], "float32", default_initializer=start)
            paddle.optimizer.SGD(1.0).minimize(weight.sum())
            static.Executor().run(static.default_startup_program())
            meeting.wait()
            found = static.Executor().run(fetch_list=[weight])[0].item()
        return weight.name, found, static.global_scope() is outside

    with ThreadPoolExecutor(2) as pool:
        (name, *one), (same, *other) = pool.map(train, [10.0, 20.0])
    assert name == same and [one, other] == [[9, True], [19, True]]
