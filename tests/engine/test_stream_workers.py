"""A stream's worker through interrupts, exits, forks, long queues and idleness."""

import gc
import os
import signal
import threading
import weakref

import pytest
from engine.stalls import delay, held

import sampan as paddle
from sampan.device import Stream, stream_guard
from sampan.engine.codegen import queues
from sampan.engine.runtime import streams

BUSY = f"""
import atexit, os, sys
sys.path.insert(0, {os.path.dirname(__file__)!r})
import paddle
from stalls import delay
x, stream = paddle.ones([3000]), paddle.device.Stream()

def work():
    delay(stream._queue, 200_000)
    with paddle.device.stream_guard(stream):
        x.scale_(2.0)
"""


def worker_of(stream):
    return next(t for t in threading.enumerate() if t.name == f"sampan {stream._queue}")


@pytest.mark.parametrize("wait", ["synchronize", "read", "compute"])
def test_ctrl_c_ends_a_wait_and_loses_nothing(wait, compiled):
    stream = Stream()
    with held(stream):
        with stream_guard(stream):
            x = paddle.ones([3000]) * 2
        y = x.sum()
        waits = {"synchronize": stream.synchronize, "read": x.numpy, "compute": y.item}
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            waits[wait]()
    assert float(y) == 6000


def test_work_in_flight_is_finished_at_exit(run_code):
    code = "atexit.register(lambda: print(stream._queue.is_idle())); work()"
    done = run_code(BUSY + code)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_a_forked_child_sees_finished_work_and_can_use_the_stream(run_code):
    code = """
work()
child = os.fork()
work()
assert float(x.mean()) == 4
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else 0)
"""
    assert run_code(BUSY + code).returncode == 0


def test_more_commands_than_the_ring_holds_run_in_order(compiled):
    x, lanes, count = paddle.zeros([64], "int64"), [Stream(), Stream()], 3 * queues.RING_COMMANDS
    expected = 0
    delay(lanes[0]._queue, 300_000)
    for step in range(count):
        with stream_guard(lanes[step % 2]):
            paddle.assign((x * 3 + step) % 1009, x)
        expected = (expected * 3 + step) % 1009
    assert x.tolist() == [expected] * 64


def test_an_idle_worker_ends_and_then_its_stream_works_again_or_is_freed(compiled):
    kept, dropped, weight = Stream(), Stream(), paddle.ones([3000])
    for stream in (dropped, kept):
        with stream_guard(stream):
            weight.sum().item()
    workers, queue = [worker_of(kept), worker_of(dropped)], weakref.ref(dropped._queue)
    del dropped
    for worker in workers:
        worker.join()
    with stream_guard(kept):
        assert weight.sum().item() == 3000
    gc.collect()
    assert worker_of(kept) is not workers[0] and queue() is None


def test_waits_of_the_default_stream_do_not_pile_up():
    stream, default = Stream(), paddle.device.current_stream()
    for _ in range(50):
        default.wait_stream(stream)
        stream.synchronize()
    assert len(streams.default_stream(default._queue.device)._awaited) <= 1
