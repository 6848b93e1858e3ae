"""The tests of streams that every device has, and those of the driver's own."""

import _thread
import json

import numpy as np
import pytest
from device.test_streams import *
from engine import test_stream_programs as programs

import sampan as paddle
from sampan.device import Stream, current_stream, stream_guard
from sampan.engine.backends.cuda import run
from sampan.engine.backends.cuda.driver import call, cu
from sampan.engine.backends.cuda.queues import GpuStream


def matches_serial(seed):
    found = programs.dynamic(*programs.draw(seed), lambda: None)
    return np.array_equal(found, programs.serial(*programs.draw(seed)))


@pytest.mark.parametrize("seed", range(3))
def test_a_program_with_no_waits_of_its_own_matches_serial_execution(seed):
    assert matches_serial(seed)


@pytest.mark.emulated
def test_the_emulator_shows_it_when_the_waits_are_left_out(monkeypatch):
    monkeypatch.setattr(GpuStream, "post_wait", lambda self, ticket: self.record())
    assert not matches_serial(0)


def test_handles_and_priorities_are_the_drivers():
    urgent, normal = Stream(priority=1), Stream()
    assert urgent.__cuda_stream__() == (0, urgent.cuda_stream) and current_stream().cuda_stream == 0
    priorities = [call(cu.cuStreamGetPriority, x.cuda_stream) for x in (urgent, normal)]
    assert priorities[0] < priorities[1] == 0


def test_another_librarys_stream_takes_our_work_and_we_wait_for_its_own():
    x = paddle.ones([64], "int32")
    address = x.data_ptr()
    handle = int(call(cu.cuStreamCreateWithPriority, 1, 0))
    stream = paddle.cuda.get_stream_from_external(handle)
    assert stream.cuda_stream == handle and stream is paddle.cuda.get_stream_from_external(handle)
    call(cu.cuMemsetD8Async, address, 0, 128, handle)
    with stream_guard(stream):
        assert x.sum().item() == 32
    call(cu.cuMemsetD8Async, address, 0, 256, handle)
    stream.synchronize()
    assert not x.numpy().any()


@pytest.mark.emulated
def test_the_host_goes_on_while_work_and_pinned_copies_are_under_way():
    from emulator.machine import gpus

    source = paddle.to_tensor(np.arange(5000, dtype="float32"), place="gpu_pinned")
    back = (source.cuda(blocking=False) * 2).pin_memory()
    event = current_stream().record_event()
    assert gpus[0].default.queue and not event.query()
    source.scale_(0)
    assert back.numpy()[-1] == 9998 and not source.numpy().any()


def test_the_cpus_streams_and_the_gpus_wait_for_each_other():
    with stream_guard(host := Stream("cpu")):
        x = paddle.ones([300, 300]) @ paddle.ones([300, 300])
    current_stream("gpu:0").wait_stream(host)
    y = (x.cuda() + 1).pin_memory()
    host.wait_stream(current_stream("gpu:0"))
    with stream_guard(host):
        assert (y.cpu() * 2).mean().item() == 602


def test_an_interrupted_step_takes_effect_exactly_once(monkeypatch):
    x, issue = paddle.zeros([40]) + 1, run.issue

    def interrupted(calls, done):
        monkeypatch.undo()
        issue(calls[:1], done)
        _thread.interrupt_main()
        issue(calls, done)

    x.numpy()
    monkeypatch.setattr(run, "issue", interrupted)
    with pytest.raises(KeyboardInterrupt):
        x.scale_(2)
        x.add_(x.sum())
        x.numpy()
    assert x.tolist() == [82] * 40


def test_a_profile_has_the_kernels_and_their_times(tmp_path):
    x = paddle.ones([20, 20])
    with paddle.profiler.Profiler(on_trace_ready=lambda _: None) as profiler:
        (x @ x).exp().numpy()
    profiler.export(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [e for e in events if e["name"].startswith("cuBLAS product") and e["dur"] > 0]
