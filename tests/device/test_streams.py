"""On the current device; test_virtual.py runs this file on a virtual GPU too."""

import gc
import threading

import numpy as np
import pytest

import sampan as paddle
from sampan.device import Event, Stream, current_stream, stream_guard

MEGABYTE = 1 << 20


def test_streams_are_interned_and_their_handles_round_trip():
    default, stream = current_stream(), Stream()
    assert default is paddle.cuda.current_stream() is paddle.cuda.get_stream_from_external(0)
    assert stream.__cuda_stream__() == (0, stream.stream_base.raw_stream)
    assert paddle.device.get_stream_from_external(stream.cuda_stream) is stream
    assert Stream(stream_base=stream.stream_base) is stream
    assert stream.device == paddle.ones([1]).place
    assert paddle.device.set_stream(stream) is default
    assert paddle.device.set_stream(default) is stream


def test_a_guard_is_undone_by_an_error_and_is_its_threads_own():
    default, stream, seen = current_stream(), Stream(), []
    with pytest.raises(KeyError), paddle.cuda.stream(stream), stream_guard(None):
        thread = threading.Thread(target=lambda: seen.append(current_stream()))
        thread.start()
        thread.join()
        seen.append(current_stream())
        raise KeyError
    assert [*seen, current_stream()] == [default, stream, default]
    assert stream_guard(stream)(current_stream)() is stream


@pytest.mark.parametrize(("priority", "urgent"), [(1, True), (-1, True), (2, False), (0, False)])
def test_priorities(priority, urgent):
    stream = Stream(priority=priority)
    with stream_guard(stream):
        total = paddle.ones([300, 300]).sum()
    assert (stream._queue.urgent, total.item()) == (urgent, 90000)


def test_work_moves_between_streams(exec_mode):
    first, second, x = Stream(), Stream(), paddle.zeros([2000])
    for _ in range(20):
        first.wait_stream(current_stream())
        with stream_guard(first):
            x += 1
            y = x * 2
        second.wait_event(first.record_event())
        with stream_guard(second):
            x.add_(y - x - x + 1)
        current_stream().wait_stream(second)
    paddle.device.synchronize()
    assert first.query() and second.query()
    assert set(x.tolist()) == {40}


@pytest.mark.parametrize("own_stream", [False, True])
def test_events_tell_the_time_between_them(own_stream):
    events = start, middle, end = [Event(enable_timing=True) for _ in range(3)]
    assert start.query()
    with pytest.raises(RuntimeError, match="recorded"):
        start.elapsed_time(end)
    results = []
    with stream_guard(Stream() if own_stream else None):
        for event in events:
            results.append(paddle.rand([200, 200]).sum())
            event.record()
    parts = start.elapsed_time(middle), middle.elapsed_time(end)
    assert min(parts) > 0 and start.elapsed_time(end) == pytest.approx(sum(parts))
    assert all(event.query() for event in events)


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: Stream(priority=7), ValueError, "priority"),
        (lambda: Stream("gpu:5"), ValueError, "'cpu'.*--virtual gpu:6"),
        (lambda: paddle.cuda.synchronize("xpu"), ValueError, "'xpu' is not available"),
        (lambda: stream_guard(np.zeros(2)), TypeError, "Stream"),
        (lambda: paddle.device.set_stream(None), TypeError, "Stream"),
        (lambda: Stream().wait_event(Stream()), TypeError, "Event"),
        (lambda: paddle.cuda.get_stream_from_external(-1), ValueError, "no living"),
        (lambda: Event(interprocess=True), NotImplementedError, "interprocess"),
        (lambda: Stream().record_event().elapsed_time(Event()), RuntimeError, "enable_timing"),
    ],
)
def test_bad_use_is_named(action, error, words):
    with pytest.raises(error, match=words):
        action()


def test_memory_statistics_follow_tensors():
    cuda = paddle.cuda
    gc.collect()
    cuda.empty_cache()
    cuda.reset_peak_memory_stats()
    before, reserved = cuda.memory_allocated(), cuda.memory_reserved()
    with stream_guard(Stream()):
        x = paddle.ones([MEGABYTE], "float32")
    assert cuda.memory_allocated() == before + 4 * MEGABYTE
    del x
    assert (cuda.memory_allocated(), cuda.max_memory_allocated()) == (before, before + 4 * MEGABYTE)
    assert cuda.memory_reserved() >= reserved + 4 * MEGABYTE
    cuda.empty_cache()
    assert cuda.memory_reserved() == reserved
    cuda.reset_max_memory_allocated()
    assert cuda.max_memory_allocated() == before
    assert cuda.max_memory_reserved() >= reserved + 4 * MEGABYTE
    cuda.reset_max_memory_reserved()
    free, total = cuda.mem_get_info()
    assert cuda.max_memory_reserved() == reserved == total - free
