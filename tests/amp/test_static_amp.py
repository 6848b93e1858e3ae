import ml_dtypes
import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn, static

RANDOM = np.random.default_rng(0)
FEED = {"x": RANDOM.standard_normal((8, 2, 4, 4), "float32"), "y": RANDOM.integers(0, 3, 8)}


@pytest.fixture(autouse=True)
def fresh_programs():
    paddle.enable_static()
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
    ):
        yield
    paddle.disable_static()


def network():
    paddle.seed(0)
    tail = nn.Dropout(0.1), nn.Flatten(), nn.Linear(16, 3)
    return nn.Sequential(nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), *tail)


def inputs():
    return static.data("x", [None, 2, 4, 4]), static.data("y", [None], "int64")


def is_rounded(x):
    return np.array_equal(x, x.astype(ml_dtypes.bfloat16).astype("float32"))


def started():
    executor = static.Executor()
    executor.run(static.default_startup_program())
    return executor


def assert_learns(executor, loss):
    losses = [float(executor.run(feed=FEED, fetch_list=[loss])[0]) for _ in range(15)]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_a_program_built_under_auto_cast(level):
    (x, y), model, adam = inputs(), network(), paddle.optimizer.Adam(0.05)
    paddle.amp.decorate(model, adam, level, "bfloat16")
    with paddle.amp.auto_cast(level=level, dtype="bfloat16"):
        scores = model(x)
        loss = F.cross_entropy(scores, y).astype("float32")
        adam.minimize(loss)
    assert scores.dtype == paddle.bfloat16
    assert model[0].weight.dtype == (paddle.bfloat16 if level == "O2" else paddle.float32)
    assert_learns(started(), loss)


@pytest.mark.parametrize("level", ["OD", "O1", "O2"])
def test_a_decorated_optimizer_rewrites_its_program(level):
    x, y = inputs()
    scores = network()(x)
    loss = F.cross_entropy(scores, y)
    before = static.default_main_program().clone(for_test=True)
    optimizer = static.amp.decorate(paddle.optimizer.Adam(0.05), level=level, dtype="bfloat16")
    optimizer.minimize(loss)
    after, executor = static.default_main_program().clone(for_test=True), started()
    assert_learns(executor, loss)
    exact, half = (executor.run(p, FEED, [scores])[0] for p in (before, after))
    assert is_rounded(half)
    assert not is_rounded(exact)
    np.testing.assert_allclose(half, exact, atol=0.1)
    optimizer.amp_init(paddle.CPUPlace(), test_program=before, use_fp16_test=True)
    assert is_rounded(executor.run(before, FEED, [scores])[0])


def test_the_guard_and_the_lists_keep_operators_in_float32():
    x = inputs()[0]
    outside = nn.Linear(4, 4)(x)
    with static.amp.fp16_guard():
        inside, named, listed = nn.Linear(4, 4)(x), nn.Linear(4, 4)(x), paddle.tanh(x)
    lists = static.amp.CustomOpLists(None, ["tanh"], [named.name])
    optimizer = static.amp.bf16.decorate_bf16(paddle.optimizer.SGD(), lists, use_pure_bf16=True)
    optimizer.minimize((outside + inside + named + listed).mean())
    found = started().run(feed={"x": FEED["x"]}, fetch_list=[outside, inside, named, listed])
    assert [is_rounded(x) for x in found] == [False, True, False, False]


def test_a_branch_is_rewritten_too():
    x, layer = inputs()[0], nn.Linear(4, 4)
    y = static.nn.cond(x.abs().sum() > 0, lambda: layer(x), lambda: x)
    optimizer = static.amp.decorate(paddle.optimizer.SGD(), dtype="bfloat16")
    pairs = optimizer.minimize(y.sum())[1]
    found, by_bias = started().run(feed={"x": FEED["x"]}, fetch_list=[y, pairs[1][1]])
    assert is_rounded(found)
    assert by_bias.tolist() == [64] * 4
