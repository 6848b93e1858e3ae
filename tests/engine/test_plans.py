"""What the compiler fuses, and what makes a new plan or a new kernel."""

import gc
import weakref

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn
from sampan.engine.backends import cpu
from sampan.engine.codegen.kernels import ProductKernel
from sampan.engine.compiler.plan import HostStep
from sampan.engine.eager import recorder
from sampan.engine.ir import dtypes
from sampan.engine.ir.graph import Graph, Node
from sampan.engine.ir.verify import verify
from sampan.engine.ops import rules
from sampan.engine.ops.hosted import hosted
from sampan.engine.runtime.lru import Cache
from sampan.engine.runtime.replay import thread_arena


def ready(*shape):
    return paddle.to_tensor(np.random.default_rng(0).standard_normal(shape).astype("float32"))


def kernels(plan):
    return {kernel for step in plan.steps for kernel in (step.kernel, step.epilogue)}


def test_elementwise_work_and_a_softmax_are_one_kernel(plans):
    F.softmax(paddle.tanh(ready(50, 70) * 2 + ready(70))).numpy()
    assert len(plans[-1].steps) == 1


def test_bias_activation_and_residual_follow_a_product_block_by_block(plans):
    x = ready(50, 70)
    (F.relu(x @ ready(70, 70) + ready(70)) + x).numpy()
    (step,) = plans[-1].steps
    assert isinstance(step.kernel, ProductKernel) and step.epilogue is not None


def test_batch_statistics_are_summed_with_the_convolution(plans):
    model = nn.Sequential(nn.Conv2D(8, 16, 3), nn.BatchNorm2D(16))
    model(ready(4, 8, 12, 12)).numpy()
    (product,) = [step for step in plans[-1].steps if isinstance(step.kernel, ProductKernel)]
    assert [instruction.op for instruction in product.epilogue.body].count("reduce") == 2


def test_unused_results_are_not_computed(plans):
    x = ready(50, 70)
    x @ x.T
    (x + 1).numpy()
    assert len(plans[-1].steps) == 1


def test_numbers_and_offsets_are_no_part_of_a_plan(plans):
    values = np.arange(400, dtype="float32").reshape(10, 40)
    x = paddle.to_tensor(values)
    for i in range(10):
        np.testing.assert_array_equal((x[i] * (i + 0.5)).numpy(), values[i] * (i + 0.5))
    assert len(plans) == 10 and len(set(map(id, plans))) == 1


def training_step(model, optimizer, batch):
    F.cross_entropy(model(ready(batch, 3, 12, 12)), paddle.arange(batch) % 10).backward()
    optimizer.step()
    optimizer.clear_grad()


@pytest.fixture
def training():
    layers = nn.Conv2D(3, 16, 3), nn.BatchNorm2D(16), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(400, 10))
    rate = paddle.optimizer.lr.ExponentialDecay(0.01, 0.9)
    return model, paddle.optimizer.Adam(rate, parameters=model.parameters()), rate


def test_a_training_loop_settles_on_one_plan_with_no_host_step(plans, training):
    model, optimizer, rate = training
    for _ in range(5):
        training_step(model, optimizer, 8)
        rate.step()
    assert len(plans) == 5 and plans[2] is plans[3] is plans[4]
    assert not any(isinstance(step, HostStep) for step in plans[-1].steps)


def test_a_new_batch_size_needs_no_new_kernel(plans, training):
    model, optimizer, _ = training
    for batch in (8, 8, 8, 13):
        training_step(model, optimizer, batch)
    assert plans[-1] is not plans[-2] and kernels(plans[-1]) <= kernels(plans[-2])


def test_while_shapes_keep_changing_the_update_is_planned_once_and_no_bit_changes(plans):
    def train(optimizer, model, start):
        model.set_state_dict(start)
        counts = []
        for length in range(20, 28):
            model(ready(3, length, 40)).square().mean().backward()
            before = len(plans)
            optimizer.step()
            optimizer.clear_grad()
            counts.append(len(plans) - before)
        return counts, [p.numpy() for p in model.parameters()]

    model = nn.Sequential(nn.Linear(40, 70), nn.LayerNorm(70), nn.GELU(), nn.Linear(70, 9))
    start = {name: x.numpy() for name, x in model.state_dict().items()}
    sgd = paddle.optimizer.SGD(0.1, model.parameters(), 0.01, nn.ClipGradByGlobalNorm(0.1))
    counts, cut = train(sgd, model, start)
    assert counts == [1, 1, 1, 2, 2, 2, 2, 2] and plans[-1] is plans[-3]
    counts, whole = train(sgd, model, start)
    assert counts[1:] == [1] * 7
    np.testing.assert_equal(cut, whole)


def test_the_work_can_occupy_most_of_sixty_four_threads(plans, monkeypatch):
    monkeypatch.setattr(cpu, "thread_count", lambda: 64)
    monkeypatch.setattr(cpu, "plans", Cache(1 << 20))
    image, tokens = ready(16, 64, 32, 32), ready(8, 128, 256)
    image.stop_gradient = tokens.stop_gradient = False
    convolutions = nn.Sequential(nn.Conv2D(64, 128, 3, 2, 1), nn.BatchNorm2D(128), nn.ReLU())
    block = nn.TransformerEncoderLayer(256, 4, 1024)
    (convolutions(image).square().mean() + block(tokens).square().mean()).backward()
    recorder.flush()
    work = [(step.tasks, np.prod(step.sizes)) for step in plans[-1].steps]
    assert sum(size for tasks, size in work if tasks > 40) > 0.95 * sum(size for _, size in work)


def test_a_recurrent_layer_copies_none_of_its_sequences_step_by_step(plans):
    lstm, x = nn.LSTM(16, 32), ready(8, 40, 16)
    lstm(x)[0].square().mean().backward()
    recorder.flush()
    assert len(plans[-1].steps) < 5 * 40
    flat = [step.sizes[0] for step in plans[-1].steps if len(step.sizes) == 1]
    assert sum(size >= 8 * 40 * 32 for size in flat) < 10


def test_batch_norm_is_the_same_with_and_without_a_tape(plans):
    norm, x = nn.BatchNorm2D(8), ready(2, 8, 5, 6)
    norm(x * 3 + ready(8, 1, 1))
    norm.eval()
    with paddle.no_grad():
        norm.weight.set_value(ready(8))
        served = norm(x).numpy()
        with pytest.raises(ValueError, match="the weight must have 8 elements"):
            F.batch_norm(x, ready(8), ready(8), ready(7))
    np.testing.assert_array_equal(served, norm(x).numpy())


def test_nearest_upsampling_keeps_channels_adjacent(plans):
    y = F.interpolate(nn.Conv2D(8, 16, 1)(ready(2, 8, 5, 6)), scale_factor=2)
    y.numpy()
    assert y._storage.order == (0, 2, 3, 1)


def test_an_update_ends_in_the_same_memory(plans):
    x = ready(300, 300)
    address = x._storage.memory().address
    x.add_(x * 2)
    recorder.flush()
    x[5] = 1.0
    recorder.flush()
    assert x._storage.memory().address == address and not plans[-1].new_buffers


def test_temporaries_share_memory(plans):
    x, weight = ready(256, 256), ready(256, 256) / 16
    for _ in range(20):
        x = paddle.tanh(x @ weight)
    x.numpy()
    (x @ weight).numpy()
    assert plans[-2].arena_bytes - plans[-1].arena_bytes < 4 * 256 * 256 * 4


def test_a_long_loop_that_reads_nothing_is_cut(plans):
    total = paddle.zeros([8])
    for _ in range(recorder.MAX_OPERATIONS + 10):
        total = total + 1
    assert plans and total.tolist() == [recorder.MAX_OPERATIONS + 10] * 8


def test_cycles_are_still_collected_between_long_steps(compiled):
    class Cycle:
        pass

    usual, x = gc.get_threshold()[0], ready(2000)
    try:
        gc.set_threshold(50)
        cycles = []
        for _ in range(30):
            for _ in range(300):
                x = x + 1
            held = [Cycle() for _ in range(20)]
            for cycle in held:
                cycle.itself = cycle
            cycles.append(weakref.ref(cycle))
            del held, cycle
            x.numpy()
        assert gc.get_threshold()[0] > 1000 and all(ref() is None for ref in cycles[:20])
        (x + 1).numpy()
        assert gc.get_threshold()[0] == 50
    finally:
        gc.set_threshold(usual)


def test_caches_forget_what_was_used_longest_ago():
    cache = Cache(100)
    cache.put("a", 1, 40)
    cache.put("b", 2, 40)
    cache.get("a")
    cache.put("c", 3, 40)
    assert cache.keys() == ["a", "c"] and cache.nbytes == 80


def test_the_verifier_refuses_mixed_dtypes():
    x, y = Node("input", (), (3,), dtypes.float32, 0), Node("input", (), (3,), dtypes.int32, 1)
    total = x + y
    with pytest.raises(AssertionError, match="%2 mixes dtypes"):
        verify(Graph([x, y, total], [total]))


def test_a_plan_with_a_host_step_uses_the_threads_arena(compiled):
    thread_arena.release()
    paddle.topk(ready(64, 64) @ ready(64, 64), 3)[1].numpy()
    assert thread_arena.memory is not None


def test_work_inside_a_host_step_leaves_the_plans_temporaries_alone(compiled):
    @hosted(rules.same_type, listed=False)
    def computing(x):
        outer, recorder.this_thread.trace = recorder.this_thread.trace, recorder.Trace()
        try:
            ones = paddle.ones([64, 64])
            return x + (ones @ ones @ ones).numpy()
        finally:
            recorder.this_thread.trace = outer

    x = ready(64, 64)
    expected, square = (x @ x).numpy(), x @ x
    total, square = computing(square * 0) + square, None
    np.testing.assert_allclose(total.numpy(), expected + 64 * 64, 1e-6)
