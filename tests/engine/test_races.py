"""The race checker, through the public streams. The last test runs the rest on virtual GPUs."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest
from engine.stalls import held

import sampan as paddle
from sampan.device import Stream, current_stream
from sampan.device import stream_guard as on
from sampan.device.cuda.graphs import CUDAGraph
from sampan.engine import settings
from sampan.engine.eager import ordering, recorder
from sampan.engine.runtime import races
from sampan.engine.runtime.races import RaceError

needs_gpus = pytest.mark.skipif(
    paddle.device.cuda.device_count() < 2, reason="runs in the last test"
)


@pytest.fixture(autouse=True)
def checker(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(settings, "check_races", True)
        patch.setattr(ordering, "_checker", races.Checker())
        recorder.this_thread.trace.refresh()
        yield ordering._checker
    recorder.this_thread.trace.refresh()


@pytest.fixture
def a():
    return Stream()


@pytest.fixture
def b():
    return Stream()


@pytest.fixture
def x():
    return paddle.to_tensor(np.ones((6, 6), "float32"))


def races_with(stream, action):
    try:
        with on(stream):
            action()
    except RaceError as error:
        return str(error)
    return ""


def training(optimizer=paddle.optimizer.Adam):
    model = paddle.nn.Sequential(paddle.nn.Linear(6, 4), paddle.nn.BatchNorm1D(4))
    clip = paddle.nn.ClipGradByGlobalNorm(1.0)
    return model, optimizer(0.1, parameters=model.parameters(), grad_clip=clip)


READS = {"tanh": paddle.tanh, "matmul": lambda x: x @ x, "a copy to the host": lambda x: x.numpy()}
WRITES = {
    "scale_": lambda x: x.scale_(2.0),
    "zero_": lambda x: x.zero_(),
    "__setitem__": lambda x: x.__setitem__(0, 5.0),
    "assign": lambda x: paddle.assign(paddle.zeros([6, 6]), x),
    "set_value": lambda x: x.set_value(np.zeros((6, 6), "float32")),
}


@pytest.mark.parametrize("second", [*READS, *WRITES])
@pytest.mark.parametrize("first", ["tanh", *WRITES])
def test_unordered_accesses_race_unless_both_read(a, b, x, first, second):
    assert not races_with(a, lambda: (READS | WRITES)[first](x))
    report = races_with(b, lambda: (READS | WRITES)[second](x))
    if first in READS and second in READS:
        assert not report
        return
    for line, name in zip(report.splitlines()[1:3], (first, second), strict=True):
        assert name in line and ("reads" if name in READS else "writes") in line


def test_a_report_names_the_streams_the_operations_the_lines_and_the_wait(a, b, x):
    line = sys._getframe().f_lineno
    with on(a):
        y = paddle.exp(x)
    with on(b), pytest.raises(RaceError) as caught:
        y + 1
    assert str(caught.value).splitlines() == [
        "race on a tensor float32[6, 6]:",
        f"  first exp writes it on {a._queue}, at {__file__}:{line + 2}",
        f"  then add reads it on {b._queue}, at {__file__}:{line + 4}",
        f"The missing wait: {b._queue} must wait for {a._queue} in between, with wait_stream, "
        "or with wait_event on an event recorded there.",
    ]


def through_a_third(a, b):
    third = Stream()
    third.wait_stream(a)
    b.wait_event(third.record_event())


def host_read(a, b):
    with on(a):
        float(paddle.ones([1]))


def polling(subject):
    while not subject.query():
        pass


ORDERINGS = {
    "event": lambda a, b: b.wait_event(a.record_event()),
    "wait_stream": lambda a, b: b.wait_stream(a),
    "stream.synchronize": lambda a, b: a.synchronize(),
    "event.synchronize": lambda a, b: a.record_event().synchronize(),
    "device.synchronize": lambda a, b: paddle.device.synchronize(),
    "stream.query": lambda a, b: polling(a),
    "event.query": lambda a, b: polling(a.record_event()),
    "transitive": through_a_third,
    "host read": host_read,
}
NO_ORDERINGS = {
    "the wrong way round": lambda a, b: a.wait_stream(b),
    "the wrong stream": lambda a, b: b.synchronize(),
    "an unrecorded event": lambda a, b: b.wait_event(paddle.device.Event()),
    "a host read elsewhere": lambda a, b: host_read(b, a),
    "an ignored query": lambda a, b: (a.query(), a.record_event()),
}


@pytest.mark.parametrize("how", [*ORDERINGS, *NO_ORDERINGS])
def test_only_a_real_wait_orders(a, b, x, how):
    with on(a):
        x.add_(x)
    (ORDERINGS | NO_ORDERINGS)[how](a, b)
    assert bool(races_with(b, lambda: x.add_(x))) == (how in NO_ORDERINGS)


def test_an_event_covers_only_what_came_before_it(a, b, x):
    with on(a):
        early, event, late = x + 1, a.record_event(), x + 2
    b.wait_event(event)
    assert not races_with(b, early.sum) and races_with(b, late.sum)


def test_the_default_stream_is_checked_like_any_other(a, x):
    assert "the default stream" in races_with(a, (x + 1).sum)


def test_the_verdict_is_the_same_whether_the_work_is_over_or_not_begun(a, b, x):
    def verdict(finish):
        with on(a):
            y = x + 1
        event = a.record_event()
        finish()
        return event.query(), bool(races_with(b, y.sum))

    with held(a):
        assert verdict(lambda: None) == (False, True)
    assert verdict(a._queue.synchronize) == (False, True)


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize(
    "first, second",
    [
        (np.s_[:3], np.s_[3:]),
        (np.s_[:4], np.s_[3:]),
        (np.s_[:, ::2], np.s_[:, 1::2]),
        (np.s_[:, ::2], np.s_[:, 1::3]),
        (np.s_[1:, 2], np.s_[0]),
        (np.s_[:, 2], np.s_[0]),
        (np.s_[::-2], np.s_[::2]),
        (np.s_[::-1], np.s_[2:2]),
    ],
)
def test_views_race_exactly_if_they_share_an_element(a, b, x, first, second, tracked):
    x.stop_gradient = not tracked
    y, expected = x * 1, np.ones((6, 6))
    paddle.device.synchronize()
    with on(a):
        y[first].scale_(2.0)
    overlap = np.shares_memory(expected[first], expected[second])
    assert bool(races_with(b, lambda: y[second].scale_(3.0))) == overlap
    paddle.device.synchronize()
    expected[first] *= 2
    expected[second] *= 1 if overlap else 3
    np.testing.assert_array_equal(y.numpy(), expected)


@pytest.mark.parametrize("make", [paddle.empty_like, lambda x: paddle.empty([6, 6])])
def test_an_empty_tensor_has_not_been_written(a, x, make):
    out = make(x)
    assert not races_with(a, lambda: out.copy_(x))


def test_rows_may_be_assigned_on_different_streams(a, b, x):
    for row in range(6):
        with on((a, b)[row % 2]):
            x[row] = float(row)
    assert races_with(a, x[1].sum) and not races_with(a, x[::2].sum)


@pytest.mark.parametrize("side", [False, True])
def test_training_on_one_stream_gives_no_report(x, side):
    with on(Stream() if side else None):
        model, optimizer = training()
        before = model[0].weight.numpy()
        for _ in range(3):
            paddle.nn.functional.dropout(model(paddle.randn([6, 6]))).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
        assert (model[0].weight.numpy() != before).any()


def test_backward_and_the_optimizer_are_checked(a, b, x):
    model, optimizer = training()
    paddle.device.synchronize()
    with on(a):
        loss = model(x).square().mean()
    assert "backward" in races_with(b, loss.backward)
    with on(a):
        model(x).square().mean().backward()
    assert "Optimizer.step" in races_with(b, optimizer.step)
    b.wait_stream(a)
    assert not races_with(b, optimizer.step)
    assert "first Optimizer.step writes" in races_with(a, lambda: model(x))


@pytest.mark.parametrize("waits", [False, True])
def test_a_race_inside_a_capture_is_found_as_it_is_captured(a, x, waits):
    graph = CUDAGraph()
    graph.capture_begin()
    a.wait_stream(current_stream())
    y = x + 1
    if waits:
        a.wait_stream(current_stream())
    report = races_with(a, y.sum)
    graph.reset()
    assert bool(report) != waits


def test_a_replay_is_checked_against_other_work_view_by_view(a, b, x):
    graph = CUDAGraph()
    graph.capture_begin()
    x[:3].scale_(2.0)
    graph.capture_end()
    assert not races_with(a, lambda: (graph.replay(), graph.replay()))
    assert not races_with(b, lambda: x[3:].scale_(5.0))
    assert "a replay of scale_ (captured at" in races_with(b, x.sum)
    assert races_with(b, graph.replay)
    b.wait_stream(a)
    with on(b):
        assert float(x.sum()) == 18 * 4 + 18 * 5


def test_a_static_program_orders_its_own_streams():
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            total = (paddle.exp(paddle.static.data("x", [4])) * 2).sum()
        for number, op in enumerate(program.global_block().ops):
            op.dist_attr.execution_stream = f"checked {number}"
        executor, feed = paddle.static.Executor(), {"x": np.zeros(4, "float32")}
        assert [executor.run(program, feed, [total])[0] for _ in range(3)] == [8] * 3
    finally:
        paddle.disable_static()


def test_the_log_stays_bounded(checker, monkeypatch, x):
    monkeypatch.setattr(races, "VIEWS_KEPT", 8)
    rows, main = paddle.zeros([200, 2]), current_stream()
    for step in range(200):
        side = Stream()
        side.wait_stream(main)
        with on(side):
            x.sum()
        main.wait_stream(side)
        rows[step].sum()
    gc.collect()
    assert len(checker.accesses()) <= 10
    paddle.device.synchronize()


@needs_gpus
def test_transfers_are_checked_and_a_blocking_one_orders(a, b, x):
    with on(a):
        y = x + 1
    assert races_with(b, y.cpu) and races_with(None, lambda: y.cuda(1))
    with on(a):
        z = y.cpu() + 1
    with on(b):
        assert float((z.cuda() + y).sum()) == 36 * 5


@needs_gpus
def test_the_result_of_a_transfer_that_does_not_block_needs_a_wait(a, x):
    with on(a):
        y = x.pin_memory(blocking=False)
    assert races_with(None, y.numpy)
    a.synchronize()
    assert float(y.sum()) == 36


@needs_gpus
def test_a_blocking_transfer_between_gpus_needs_no_wait(x):
    assert float(((x + 1).cuda(1) + 1).cuda(0).sum()) == 36 * 3


@pytest.mark.skipif(bool(settings.virtual), reason="this is that run")
def test_all_of_this_on_virtual_gpus():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    variables = os.environ | {"SAMPAN_VIRTUAL": "gpu:2"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
