import json
import os
import subprocess
import sys

import numpy as np
import pytest
from engine.stalls import delay

import sampan as paddle
from sampan import profiler
from sampan.device import Stream, stream_guard
from sampan.device.cuda.graphs import CUDAGraph
from sampan.engine.eager.recorder import this_thread
from sampan.engine.runtime import timeline
from sampan.profiler import Profiler, RecordEvent, SummaryView


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def here(offset=0):
    return f"{__file__}:{sys._getframe(1).f_lineno + offset}"


def events(profile, **wanted):
    """The exported events with these fields, each with its lane's name."""
    profile.export("trace.json")
    found = profiler.load_profiler_result("trace.json")["traceEvents"]
    lanes = {x["tid"]: x["args"]["name"] for x in found if x["ph"] == "M"}
    return [x | {"lane": lanes[x["tid"]]} for x in found if wanted.items() <= x.items()]


def lines(profile):
    return [x["args"]["line"] for x in events(profile, cat="kernel")]


def test_a_profile_has_the_work_asked_for_inside_it_by_line(exec_mode, capsys):
    x = paddle.ones([64, 64]) * 2
    with Profiler() as profile:
        product, first = x @ x, here()
        tiny, second = paddle.to_tensor([1]) + 1, here()
    assert float(product.mean()) * int(tiny) == 512
    assert sorted(lines(profile)) == sorted([first, second])
    assert this_thread.trace.intercept is None and len(os.listdir("profiler_log")) == 1
    profile.summary(views=SummaryView.OperatorView, time_unit="us")
    rows = [row.split() for row in capsys.readouterr().out.splitlines()[2:]]
    durations = {x["args"]["line"]: x["dur"] for x in events(profile, cat="kernel")}
    assert {row[-1]: float(row[1]) for row in rows} == pytest.approx(durations)
    assert float(rows[0][1]) >= float(rows[1][1]) > 0


def test_a_replay_has_the_lines_of_its_capture():
    x, graph = paddle.ones([64, 64]), CUDAGraph()
    graph.capture_begin()
    y, line = x @ x, here()
    graph.capture_end()
    with Profiler() as profile:
        graph.replay()
        graph.replay()
    assert lines(profile) == [line] * 2 and float(y.mean()) == 64


def test_a_static_program_has_the_lines_that_built_it():
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            x = paddle.static.data("x", [64, 64])
            y, line = x @ x, here()
        executor, feed = paddle.static.Executor(), {"x": np.ones((64, 64), "float32")}
        executor.run(program, feed, [y])
        with Profiler() as profile:
            executor.run(program, feed, [y])
    finally:
        paddle.disable_static()
    assert lines(profile).count(line) == 1


@pytest.mark.parametrize("waiter", ["stream", "default", "default, asked", "waited for", "host"])
def test_a_wait_is_an_arrow_between_lanes(waiter, compiled):
    source, index = Stream(), paddle.to_tensor([1]) + 1
    target = paddle.device.current_stream() if "default" in waiter else Stream()

    def work():
        with stream_guard(source):
            x = paddle.ones([4096])
        if "asked" in waiter:
            target.wait_stream(source)
        with stream_guard(target):
            # An index that is not on the host may be bad, so its plan is waited for.
            y = x if waiter == "host" else x[index + 1] if waiter == "waited for" else x + 1
        return y.numpy()

    work()
    with Profiler() as profile:
        delay(source._queue, 300_000)
        work()
    start, end = events(profile, name="wait", id=0)
    lane = "Python" if waiter == "host" else target._queue.name
    if waiter == "stream":  # the host waits as well
        start, end = events(profile, name="wait", id=int(end["lane"] != lane))
    assert [(x["ph"], x["lane"]) for x in (start, end)] == [("s", source._queue.name), ("f", lane)]
    made = events(profile, cat="kernel", tid=start["tid"])[0]
    assert made["ts"] + made["dur"] <= start["ts"] + 1e-3 and start["ts"] <= end["ts"]
    assert all(x["ts"] >= end["ts"] for x in events(profile, cat="kernel", tid=end["tid"]))


def test_ranges_nest_and_their_text_stays_text(capsys):
    name = 'a"},{\\ \n\x1b[2J</script>\udc80'

    @RecordEvent("decorated")
    def recurse(depth):
        return depth and recurse(depth - 1)

    early = RecordEvent("begun before")
    early.begin()
    with Profiler() as profile:
        with RecordEvent(name):
            recurse(1)
        early.end()
        early.end()
    inner, middle, outer, step = events(profile, cat="range")
    assert [x["name"] for x in (inner, outer, step)] == ["decorated", name, "ProfileStep#0"]
    assert step["ts"] <= outer["ts"] <= middle["ts"] <= inner["ts"]
    assert step["dur"] >= outer["dur"] >= middle["dur"] >= inner["dur"]
    profile.summary()
    assert repr(name) in capsys.readouterr().out


def test_a_scheduler_goes_through_its_phases():
    state = profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1)
    assert [state(step).value for step in range(11)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0]


@pytest.mark.parametrize(
    "scheduler, recordings",
    [
        (None, [[0, 1, 2, 3, 4, 5]]),
        ((2, 4), [[2, 3]]),
        (profiler.make_scheduler(closed=0, ready=0, record=3), [[0, 1, 2], [3, 4, 5], []]),
        (lambda step: profiler.ProfilerState(2 * (step in (1, 4))), [[1], [4]]),
    ],
)
def test_each_recording_has_its_own_steps(scheduler, recordings, compiled):
    seen, results = [], []

    def ready(profile):
        names = [x["name"] for x in events(profile, cat="kernel")]
        seen.append([step for step in range(6) if any(f"[{5 + step}]" in x for x in names)])

    with Profiler(scheduler=scheduler, on_trace_ready=ready) as profile:
        for step in range(6):
            results.append(paddle.ones([5 + step]))
            paddle.device.synchronize()
            profile.step()
    assert seen == recordings


def test_timer_only_reports_throughput_and_records_nothing(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(profiler.timer.time, "perf_counter", iter([0, 1, 4, 6]).__next__)
        with Profiler(timer_only=True) as profile:
            profile.step(8)
            profile.step(8)
            assert profile.step_info("images") == " batch_cost: 2.00000 s ips: 4.000 images/s"
            assert profile.step_info() == "" and not timeline.active
            profile.step()
            assert profile.step_info() == " batch_cost: 2.00000 s ips: 0.500 steps/s"
    assert "3 steps" in capsys.readouterr().out and not os.listdir()


def test_profiling_changes_no_bit():
    def train():
        paddle.seed(3)
        model = paddle.nn.Sequential(paddle.nn.Linear(40, 40), paddle.nn.Dropout())
        optimizer = paddle.optimizer.Adam(parameters=model.parameters())
        for _ in range(3):
            with RecordEvent("forward"):
                loss = model(paddle.randn([40, 40])).tanh().mean()
            loss.backward()
            optimizer.step()
        return model[0].weight.numpy().tobytes()

    plain = train()
    with Profiler():
        assert train() == plain


def test_a_long_profile_keeps_its_totals_and_only_its_newest_spans(monkeypatch, capsys, compiled):
    monkeypatch.setattr(timeline, "KEPT", 10)
    monkeypatch.setattr(timeline, "_PENDING", 4)
    x, stream = paddle.ones([8]), Stream()
    with Profiler() as profile, stream_guard(stream):
        for _ in range(100):
            x = x + 1
            stream.synchronize()
            assert len(timeline.active[0]._pending) <= 8
    profile.summary(views=[SummaryView.DeviceView])
    shown = capsys.readouterr().out
    assert len(lines(profile)) == 10 and shown.splitlines()[2].split()[0] == "100"
    assert "the trace has the last 10" in shown


@pytest.mark.parametrize(
    "call, error, word",
    [
        (lambda: Profiler(profile_memory=True), NotImplementedError, "profile_memory"),
        (lambda: Profiler(with_flops=True), NotImplementedError, "with_flops"),
        (lambda: Profiler(scheduler=(3, 2)), AssertionError, "empty"),
        (lambda: Profiler().step(), RuntimeError, "start"),
        (lambda: Profiler().export("x", "pb"), NotImplementedError, "pb"),
        (lambda: Profiler().summary(views=SummaryView.MemoryView), NotImplementedError, "Memory"),
        (lambda: profiler.export_protobuf("x"), NotImplementedError, "export_protobuf"),
        (lambda: profiler.make_scheduler(closed=0, ready=0, record=0), AssertionError, "record=0"),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, error, word):
    with pytest.raises(error, match=word):
        call()


def test_the_launcher_profiles_its_own_process_even_if_that_fails(tmp_path):
    (tmp_path / "job.py").write_text("""import os, subprocess, sys, paddle
paddle.ones([3000]).sum().item()
os.chdir("..")
subprocess.run([sys.executable, "-c", "import paddle; paddle.ones([9]).item(0)"], check=True)
if os.fork() == 0:
    sys.exit()
os.wait()
assert not os.path.exists(os.path.join(os.path.dirname(__file__), "out.json"))
raise KeyError("the end")
""")
    command = [sys.executable, "-m", "sampan", "run", "--profile=out.json", "job.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "KeyError: 'the end'" in done.stderr and not done.stdout
    assert done.stderr.count("Time by kernel") == 1 and "job.py:2\n" in done.stderr
    found = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert {x["args"]["line"][-8:] for x in found if x["cat"] == "kernel"} == {"job.py:2"}
