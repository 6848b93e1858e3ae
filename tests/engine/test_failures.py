"""Bad data that only generated code can see, and interrupts, leave the process usable."""

import itertools
import signal
import sys

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan.engine.backends import cpu
from sampan.engine.runtime import replay
from sampan.engine.runtime.lru import Cache

pytestmark = pytest.mark.usefixtures("compiled")


def state_of(model, optimizer):
    tensors = {**model.state_dict(), **optimizer.state_dict()}
    return {name: x.numpy() for name, x in tensors.items() if isinstance(x, paddle.Tensor)}


def train(model, optimizer, labels):
    optimizer.clear_grad()
    loss = F.cross_entropy(model(paddle.ones([3, 40])), labels)
    loss.backward()
    optimizer.step()
    return loss


@pytest.fixture
def training():
    paddle.seed(0)
    model = paddle.nn.Linear(40, 5)
    return model, paddle.optimizer.Adam(0.1, parameters=model.parameters())


@pytest.mark.parametrize("computed", [False, True])
def test_a_bad_label_changes_no_weight_and_training_goes_on(training, computed):
    good, bad = paddle.to_tensor([0, 1, 2]), paddle.to_tensor([0, 7, 2])
    first = float(train(*training, good))
    before = state_of(*training)
    with pytest.raises(IndexError, match=r"cross_entropy: label 7 is outside the range \[0, 5\)"):
        train(*training, bad + 0 if computed else bad)
    np.testing.assert_equal(state_of(*training), before)
    assert float(train(*training, good)) < first


def test_a_bad_label_in_the_first_step_keeps_the_initial_weights(training):
    with pytest.raises(IndexError):
        train(*training, paddle.to_tensor([0, 7, 2]) + 0)
    paddle.seed(0)
    np.testing.assert_array_equal(
        training[0].weight.numpy(), paddle.nn.Linear(40, 5).weight.numpy()
    )
    assert np.isfinite(float(train(*training, paddle.to_tensor([0, 1, 2]))))


def test_a_deferred_error_names_the_line_and_spoils_only_what_depends_on_it():
    table, counter = paddle.arange(12.0).reshape([4, 3]), paddle.zeros([2])
    counter.add_(paddle.ones([2]))
    rows, line = F.embedding(paddle.to_tensor([1, 2]) * 1000, table), sys._getframe().f_lineno
    doubled, unrelated = rows * 2, table + 1
    counter.add_(paddle.ones([2]))
    with pytest.raises(ValueError, match=rf"embedding: index 1000 .*test_failures.py:{line}\b"):
        unrelated.numpy()
    assert unrelated[0].tolist() == [1, 2, 3]
    assert counter.tolist() == [1, 1]
    for use in (rows.numpy, doubled.numpy, lambda: rows + 1):
        with pytest.raises(ValueError, match="index 1000"):
            use()


def test_the_first_of_several_errors_is_reported():
    x, ids = paddle.ones([4, 3]), paddle.to_tensor([9])
    results = [F.embedding(ids + i, x) for i in range(3)]
    with pytest.raises(ValueError, match="index 9 "):
        results[2].numpy()


def test_a_computed_zero_divisor_is_an_error():
    with pytest.raises(ValueError, match="division by 0"):
        (paddle.arange(5) // (paddle.arange(5) - 2)).numpy()


@pytest.mark.parametrize("shape", [[1 << 30, 1 << 25], [1 << 62], [1 << 40, 1 << 40]])
@pytest.mark.parametrize("use", [lambda x: x, lambda x: x.cumsum(0)[0], lambda x: x.sort()[0]])
def test_an_impossible_allocation_is_a_memory_error(shape, use):
    x = paddle.to_tensor([1.0, 2.0])
    with pytest.raises(MemoryError):
        use(paddle.ones(shape)).numpy()
    assert (x + 1).tolist() == [2, 3]


def interrupt_once(monkeypatch, owner, name, after):
    original = getattr(owner, name)

    def interrupted(*args):
        monkeypatch.setattr(owner, name, original)
        if after:
            original(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize(
    "owner, name, after", [(cpu, "executable", False), (replay.Run, "finish", True)]
)
def test_an_interrupted_step_takes_effect_exactly_once(monkeypatch, owner, name, after):
    x = paddle.to_tensor(np.ones(5000, "float32"))
    y = x.add_(x) + 1
    interrupt_once(monkeypatch, owner, name, after)
    with pytest.raises(KeyboardInterrupt):
        y.numpy()
    assert set(x.tolist()) == {2} and set(y.tolist()) == {3}


@pytest.fixture
def interrupt_after(monkeypatch):
    """Every kernel is a native call of its own, and Ctrl-C comes after a given number of them."""
    monkeypatch.setattr(replay, "STRETCH_WORK", 0)
    monkeypatch.setattr(cpu, "plans", Cache(1 << 20))
    threads, calls = replay.pool(), itertools.count(1)

    def arm(count):
        def run(*arguments):
            if next(calls) == count + 1:
                signal.raise_signal(signal.SIGINT)
            threads.run(*arguments)

        monkeypatch.setattr(replay, "pool", lambda: threads._replace(run=run))
        return calls

    return arm


def deep_training():
    paddle.seed(0)
    model = paddle.nn.Sequential(*[paddle.nn.Linear(40, 40) for _ in range(4)])
    training = model, paddle.optimizer.Adam(0.1, parameters=model.parameters())
    train(*training, paddle.to_tensor([0, 1, 2]))
    return training


@pytest.mark.parametrize("kernels", [1, 9, 14])
def test_ctrl_c_stops_a_step_half_way_and_a_checkpoint_has_all_of_it(kernels, interrupt_after):
    unbroken, broken, labels = deep_training(), deep_training(), paddle.to_tensor([3, 4, 5])
    train(*unbroken, labels)
    calls = interrupt_after(kernels)
    with pytest.raises(KeyboardInterrupt):
        train(*broken, labels)
    assert next(calls) == kernels + 2
    assert float(paddle.full([300, 300], 2.0).cumsum(0).T.cumsum(0).min()) == 2  # other work
    np.testing.assert_equal(*([*state_of(*x).values()] for x in (broken, unbroken)))


def test_a_paused_step_keeps_its_inputs(interrupt_after):
    x = paddle.to_tensor(np.ones((50, 50), "float32"))
    y = x.cumsum(0).cumsum(1) * x
    interrupt_after(1)
    with pytest.raises(KeyboardInterrupt):
        y.numpy()
    assert float(x.add_(x).max()) == 2 and float(y.max()) == 2500


def test_a_paused_step_reports_its_bad_index_to_its_reader(interrupt_after):
    x = paddle.to_tensor(np.ones((50, 50), "float32"))
    rows = F.embedding(x.cumsum(0).astype("int64"), x)
    interrupt_after(1)
    with pytest.raises(KeyboardInterrupt):
        rows.numpy()
    for _ in range(2):
        with pytest.raises(ValueError, match="index 50"):
            rows.numpy()


def test_a_paused_program_keeps_its_feed(interrupt_after):
    static, main = paddle.static, paddle.static.Program()
    with paddle.pir_utils.IrGuard(), static.scope_guard(static.Scope()):
        with static.program_guard(main, startup := static.Program()):
            total, x = static.create_global_var([50], 0.0, "float32", True), static.data("x", [50])
            paddle.assign(total + x.cumsum().cumsum()[0] * x, total)
        executor = static.Executor()
        executor.run(startup)

        def run(value):
            return executor.run(main, {"x": np.full(50, value, "float32")}, [total])[0][0]

        assert run(1) == 1
        interrupt_after(1)
        with pytest.raises(KeyboardInterrupt):
            run(2)
        assert run(3) == 1 + 4 + 9
