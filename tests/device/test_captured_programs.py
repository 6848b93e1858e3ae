"""On the current device; test_virtual.py runs this file on a virtual GPU too."""

import numpy as np
import pytest

import sampan as paddle
from sampan import static
from sampan.device.cuda.graphs import CUDAGraph


@pytest.fixture
def static_mode():
    paddle.enable_static()
    yield
    paddle.disable_static()


def losses(capture_at):
    paddle.seed(5)
    main, startup, scope = static.Program(), static.Program(), static.Scope()
    with static.program_guard(main, startup):
        x = static.data("x", [4, 8], "float32")
        loss = paddle.nn.functional.dropout(paddle.nn.Linear(8, 16)(x)).square().mean()
        x.persistable = loss.persistable = True
        paddle.optimizer.Adam(0.1).minimize(loss)
    executor, graph, found = static.Executor(), None, []
    with static.scope_guard(scope):
        executor.run(startup)
        for step in range(4):
            scope.var("x").get_tensor().set(np.full((4, 8), step, "float32"), executor.place)
            if step == capture_at:
                graph = CUDAGraph()
                graph.capture_begin()
                executor.run(main)
                graph.capture_end()
            executor.run(main) if graph is None else graph.replay()
            found.append(np.array(scope.var(loss.name).get_tensor()).item())
    return found


@pytest.mark.parametrize("capture_at", [0, 2])
def test_a_program_gives_the_same_bits_replayed_or_not(static_mode, capture_at):
    expected = losses(None)
    assert losses(capture_at) == expected and len(set(expected[1:])) == 3
