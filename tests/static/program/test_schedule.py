import numpy as np
import pytest

import sampan as paddle
from sampan import static
from sampan.engine.runtime import devices
from sampan.static import schedule
from sampan.static.interpreter import Routine


def placed(x, **attributes):
    for name, value in attributes.items():
        setattr(x.op.dist_attr, name, value)
    return x


def order(main, *results):
    steps = Routine(main.global_block(), [], results).steps
    return [step.operator.outputs[0].variable for step in steps]


def same(found, *expected):
    return [x.name for x in found] == [x.name for x in expected]


def test_dead_operators_and_dead_writes_are_dropped(main):
    x = static.data("x", [2])
    held = static.create_global_var([2], 0.0, "float32", persistable=True)
    for factor in range(50):
        paddle.assign(x * factor, held)
    steps = Routine(main.global_block(), [], []).steps
    assert [step.operator.type for step in steps].count("elementwise_mul") == 1
    assert static.Executor().run(feed={"x": [1, 2]}, fetch_list=[held])[0].tolist() == [49, 98]


def test_operators_of_one_stream_are_launched_together(main):
    x = static.data("x", [2])
    a, b = x + 1, placed(x + 2, execution_stream="side")
    c, d = a + 3, placed(b + 4, execution_stream="side")
    e = c + d
    assert same(order(main, e), a, c, b, d, e)


def test_priorities_yield_to_hazards_and_to_the_order_of_random_operators(main):
    x = static.data("x", [2])
    first, second = paddle.rand([2]), placed(paddle.rand([2]), scheduling_priority=-5)
    urgent = placed(x + 1, scheduling_priority=-1)
    assert same(order(main, first, second, urgent), urgent, first, second)
    held = static.create_global_var([2], 0.0, "float32", persistable=True)
    reader = placed(held + 1, scheduling_priority=9)
    paddle.assign(x, held)
    assert same(order(main, reader)[-2:], reader, held)


def test_a_wait_follows_its_event(main, exec_mode):
    x = static.data("x", [2])
    waiting = placed(x + 1, execution_stream="one", events_to_wait=["ready"])
    recording = placed(
        x + 2, execution_stream="two", force_record_event=True, event_to_record="ready"
    )
    assert same(order(main, waiting), recording, waiting)
    assert static.Executor().run(feed={"x": [1, 2]}, fetch_list=[waiting])[0].tolist() == [2, 3]


def test_bad_events_are_refused():
    y, executor = static.data("x", [1]) + 1, static.Executor()
    z = y + 1
    executor.run(feed={"x": [1]}, fetch_list=[z])
    for variable, attributes, message in [
        (y, {"events_to_wait": ["later"]}, "no operator of its block records"),
        (z, {"force_record_event": True}, "other than 'default'"),
        (z, {"event_to_record": "later"}, "only after it"),
    ]:
        placed(variable, **attributes)
        with pytest.raises(ValueError, match=message):
            executor.run(feed={"x": [1]}, fetch_list=[z])


def test_a_streams_priority_is_read_when_it_is_made():
    x = static.data("x", [1])
    y = placed(x + 1, execution_stream="hurried", stream_priority=-1)
    z = placed(y + 1, execution_stream="hurried", stream_priority=3)
    static.Executor().run(feed={"x": [1]}, fetch_list=[z])
    assert schedule.named_stream("hurried", devices.CPU, 0).urgent


def test_a_side_stream_that_lags_still_sees_each_feed(main, started, exec_mode):
    total = static.create_global_var([256, 256], 0.0, "float32", persistable=True)
    x, delayed = static.data("x", [256, 256]), total
    for _ in range(10):
        delayed = delayed @ paddle.eye(256)
    paddle.assign(delayed + x, total)
    for operator in main.global_block().ops:
        operator.dist_attr.execution_stream = "side"
    executor = started()
    for value in (1, 10, 100, 1000):
        executor.run(feed={"x": np.full((256, 256), value, "float32")})
    assert (np.array(total.get_value()) == 1111).all()
