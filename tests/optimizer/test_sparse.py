"""Row-sparse gradients, against dense ones and against the formulas."""

import functools

import numpy as np
import pytest

import sampan as paddle
from sampan import nn, optimizer, static
from sampan.device.cuda.graphs import CUDAGraph
from sampan.engine.compiler import pipeline

START = np.linspace(-1, 1, 36, dtype="float32").reshape(12, 3)
BATCHES = np.array([[[0, 7, 7], [7, 3, 11]], [[2, 2, 0], [5, 3, 5]], [[11, 1, 1], [1, 1, 9]]])
LAZY = functools.partial(optimizer.Adam, lazy_mode=True)
OPTIMIZERS = {
    "sgd": optimizer.SGD,
    "adagrad": optimizer.Adagrad,
    "momentum": optimizer.Momentum,
    "adam": optimizer.Adam,
    "rmsprop": optimizer.RMSProp,
    "l2": functools.partial(optimizer.SGD, weight_decay=0.1),
    "l1": functools.partial(optimizer.Adagrad, weight_decay=paddle.regularizer.L1Decay(0.1)),
    "by_value": functools.partial(optimizer.SGD, grad_clip=nn.ClipGradByValue(1.5)),
    "by_norm": functools.partial(optimizer.Momentum, grad_clip=nn.ClipGradByNorm(1.0)),
    "global": functools.partial(optimizer.SGD, grad_clip=nn.ClipGradByGlobalNorm(1.0)),
}
pytestmark = pytest.mark.filterwarnings("ignore:GradScaler has no effect")
close = functools.partial(np.testing.assert_allclose, rtol=2e-5, atol=2e-6)


def starting():
    return paddle.ParamAttr(initializer=nn.initializer.Assign(START))


def table(sparse=True):
    layer = nn.Embedding(12, 3, padding_idx=0, sparse=sparse)
    layer.weight.set_value(START)
    return layer


def loss_of(rows):
    return (rows - 1).square().sum()


def trained(make, sparse, backward=lambda layer, ids: loss_of(layer(ids)).backward()):
    layer = table(sparse)
    stepper = make(0.1, parameters=layer.parameters())
    for ids in BATCHES:
        backward(layer, paddle.to_tensor(ids))
        stepper.step()
        stepper.clear_grad()
    return layer.weight.numpy()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_is_as_with_a_dense_gradient(name, exec_mode):
    close(trained(OPTIMIZERS[name], True), trained(OPTIMIZERS[name], False))


def test_lazy_adam_moves_only_the_rows_of_each_batch(exec_mode):
    weight, first, second = START.astype("float64"), np.zeros((12, 3)), np.zeros((12, 3))
    for step, ids in enumerate(BATCHES, 1):
        for row in set(ids.ravel()) - {0}:
            g = 2 * (weight[row] - 1) * (ids == row).sum()
            first[row], second[row] = 0.9 * first[row] + 0.1 * g, 0.999 * second[row] + g * g / 1e3
            root = np.sqrt(second[row] / (1 - 0.999**step))
            weight[row] -= 0.1 * first[row] / (1 - 0.9**step) / (root + 1e-8)
    close(trained(LAZY, True), weight, atol=1e-5)


def test_lazy_decay_spares_the_padding_row_and_unused_ones():
    weight = trained(functools.partial(optimizer.AdamW, lazy_mode=True, weight_decay=0.5), True)
    assert np.flatnonzero((weight == START).all(1)).tolist() == [0, 4, 6, 8, 10]


def test_lazy_adam_refuses_a_penalty():
    with pytest.raises(RuntimeError, match="weight_decay"):
        trained(functools.partial(LAZY, weight_decay=0.1), True)


def passes(*losses):
    def backward(layer, ids):
        for loss in losses:
            loss(layer, ids).backward()

    return backward


def looked_up(layer, ids):
    return loss_of(layer(ids))


def whole(layer, ids):
    return layer.weight.square().sum()


def hooked(layer, ids):
    handle = layer.weight.register_hook(lambda g: g * paddle.arange(12.0)[:, None])
    looked_up(layer, ids).backward()
    handle.remove()


def clipped_in_place(layer, ids):
    looked_up(layer, ids).backward()
    nn.utils.clip_grad_value_(layer.parameters(), 4.0)
    nn.utils.clip_grad_norm_(layer.parameters(), 1.0)


USES = {
    "twice": passes(lambda layer, ids: looked_up(layer, ids) + layer(ids[0]).exp().sum()),
    "tied": passes(lambda layer, ids: looked_up(layer, ids) + whole(layer, ids)),
    "tied_first": passes(lambda layer, ids: whole(layer, ids) + looked_up(layer, ids)),
    "two_passes": passes(looked_up, lambda layer, ids: looked_up(layer, ids[1] // 2)),
    "then_dense": passes(looked_up, whole),
    "after_dense": passes(whole, looked_up),
    "no_leaf": passes(
        lambda layer, ids: loss_of(
            nn.functional.embedding(ids, layer.weight / 2, 0, sparse=layer._sparse)
        )
    ),
    "second_order": passes(
        lambda layer, ids: (
            paddle.grad(looked_up(layer, ids), layer.weight, create_graph=True)[0].sin().sum()
        )
    ),
    "no_ids": passes(looked_up, lambda layer, ids: looked_up(layer, ids[:0])),
    "hooked": hooked,
    "clipped_in_place": clipped_in_place,
}


@pytest.mark.parametrize("use", USES)
def test_other_uses_of_the_table(use, exec_mode):
    close(*(trained(optimizer.SGD, sparse, USES[use]) for sparse in (True, False)), atol=1e-4)


def test_the_gradient_shows_its_rows():
    layer = table()
    layer(paddle.to_tensor([3, 1, 3])).sum().backward()
    grad = layer.weight.grad
    assert grad.is_selected_rows() and not layer.weight.is_selected_rows()
    assert grad.rows() == layer.weight.gradient()[1].tolist() == [3, 1, 3]
    close(grad.numpy(), np.ones((3, 3)))
    layer.weight.grad = grad * 2
    close(layer.weight.grad.to_dense().numpy()[:, 0], 2 * np.bincount([3, 1, 3], minlength=12))
    layer.clear_gradients()
    assert layer.weight.grad is None


def test_master_weights_follow_a_half_precision_table(exec_mode):
    def run(sparse):
        layer = table(sparse).astype("bfloat16")
        stepper = optimizer.SGD(1e-3, parameters=layer.parameters(), multi_precision=True)
        for _ in range(8):
            layer(paddle.to_tensor(BATCHES[0])).sum().backward()
            stepper.step()
            stepper.clear_grad()
        return layer.weight.astype("float32").numpy()

    close(run(True), run(False))


def test_a_bad_id_changes_no_weight(compiled):
    layer = table()
    stepper = LAZY(0.1, parameters=layer.parameters())
    with pytest.raises(ValueError, match="index 12"):
        layer(paddle.to_tensor([1, 11]) + 1).sum().backward()
        stepper.step()
    np.testing.assert_array_equal(layer.weight.numpy(), START)


@pytest.mark.parametrize("make", [LAZY, *map(OPTIMIZERS.get, ["sgd", "adam", "global"])])
@pytest.mark.parametrize("scaled", [False, True])
def test_a_static_program_trains_as_dynamic_mode_does(make, scaled):
    expected = trained(make, True)
    main, startup = static.Program(), static.Program()
    paddle.enable_static()
    try:
        with static.program_guard(main, startup), static.scope_guard(static.Scope()):
            ids = static.data("ids", [None, 1], "int64")
            rows = static.nn.sparse_embedding(ids, [12, 3], 0, param_attr=starting())
            assert list(rows.shape) == [-1, 3]
            scaler = paddle.amp.GradScaler(scaled, 64.0)
            _, [(weight, grad)] = scaler.minimize(make(0.1), scaler.scale(loss_of(rows)))
            assert grad.is_selected_rows() and (scaled or grad.name == f"{weight.name}@GRAD")
            executor = static.Executor()
            executor.run(startup)
            for batch in BATCHES:
                [found] = executor.run(main, {"ids": batch.reshape(-1, 1)}, [weight])
    finally:
        paddle.disable_static()
    close(found, expected)


@pytest.mark.parametrize("captures_step", [True, False])
@pytest.mark.parametrize("make", [LAZY, OPTIMIZERS["global"], OPTIMIZERS["momentum"]])
def test_replays_train_as_dynamic_mode_does(make, captures_step):
    layer, ids = table(), paddle.to_tensor(BATCHES[0])
    stepper, graph = make(0.1, parameters=layer.parameters()), CUDAGraph()

    def step():
        stepper.step()
        stepper.clear_grad()

    graph.capture_begin()
    looked_up(layer, ids).backward()
    if captures_step:
        step()
    graph.capture_end()
    for batch in BATCHES:
        ids.set_value(batch)
        graph.replay()
        if not captures_step:
            step()
    close(layer.weight.numpy(), trained(make, True))


@pytest.fixture
def memory_plans(monkeypatch):
    plans, plan_memory = [], pipeline.plan_memory

    def watched(layout, steps, *rest):
        plans.append((steps, memory := plan_memory(layout, steps, *rest)))
        return memory

    monkeypatch.setattr(pipeline, "plan_memory", watched)
    return plans


@pytest.mark.parametrize("make", [LAZY, OPTIMIZERS["adagrad"], OPTIMIZERS["global"]])
def test_no_step_walks_the_table(make, compiled, memory_plans):
    height = 100_003
    tables = [nn.Embedding(height, width, padding_idx=0, sparse=True) for width in (1, 9)]
    stepper = make(0.1, parameters=[layer.weight for layer in tables])

    def step(count):
        ids = paddle.arange(count) * 7 % 50
        sum(looked_up(layer, ids) for layer in tables).backward()
        stepper.step()
        stepper.clear_grad()

    step(90)
    memory_plans.clear()
    step(91)
    assert memory_plans
    for steps, memory in memory_plans:
        assert not [node for node in memory.copies if node.size >= height]
        assert max(np.prod(m.nest.extents) for s in steps for m in s.all_members()) < height


def test_a_later_check_does_not_make_a_step_copy_the_table(compiled, memory_plans):
    layer = nn.Embedding(100_003, 4, sparse=True)
    stepper, graph = optimizer.SGD(0.1, parameters=layer.parameters()), CUDAGraph()
    ids = paddle.to_tensor([5, 8, 5])
    graph.capture_begin()
    looked_up(layer, ids).backward()
    stepper.step()
    classes = nn.functional.one_hot(ids + 1, 10)
    graph.capture_end()
    graph.replay()
    assert classes.argmax(1).tolist() == [6, 9, 6]
    assert memory_plans and not any(memory.copies for _, memory in memory_plans)


@pytest.mark.parametrize("captured", [False, True])
def test_loss_scaling_unscales_the_rows_and_skips_an_overflow(captured):
    layer, ids, factor = table(), paddle.to_tensor(BATCHES[0]), paddle.ones([])
    stepper = LAZY(0.1, epsilon=1.0, parameters=layer.parameters())
    scaler, graph = paddle.amp.GradScaler(init_loss_scaling=64.0), CUDAGraph()
    if not scaler.is_enable():
        pytest.skip("loss scaling needs a device: see test_on_a_virtual_gpu")

    def step():
        scaler.scale(looked_up(layer, ids) * factor).backward()
        assert layer.weight.grad.is_selected_rows()
        scaler.step(stepper)
        scaler.update()
        stepper.clear_grad()

    if captured:
        graph.capture_begin()
        step()
        graph.capture_end()
    for batch in BATCHES:
        for gain in (np.inf, 1):
            ids.set_value(batch)
            factor.set_value(np.array(gain, "float32"))
            graph.replay() if captured else step()
    close(layer.weight.numpy(), trained(functools.partial(LAZY, epsilon=1.0), True))


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_autocast_keeps_the_gradient_sparse(level):
    layer = table()
    with paddle.amp.auto_cast(level=level, dtype="bfloat16"):
        rows = layer(paddle.to_tensor([3, 1]))
    rows.sum().backward()
    assert layer.weight.grad.rows() == [3, 1]


@pytest.mark.parametrize("full_graph", [False, True])
def test_to_static_trains_as_dynamic_mode_does(full_graph):
    converted = functools.cache(
        lambda layer: paddle.jit.to_static(lambda ids: loss_of(layer(ids)), full_graph=full_graph)
    )
    close(
        trained(LAZY, True, lambda layer, ids: converted(layer)(ids).backward()),
        trained(LAZY, True),
    )


def test_on_a_virtual_gpu(run_code):
    chosen = "loss_scaling or replays or static_program or master_weights"
    code = f"import sys, pytest; sys.exit(pytest.main(['-q', {__file__!r}, '-k', {chosen!r}]))"
    done = run_code(code, check=False, SAMPAN_VIRTUAL="gpu:2", SAMPAN_CHECK_RACES="1")
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


def test_the_gradient_keeps_its_own_ids_and_values(exec_mode):
    layer, ids, seed = table(), paddle.to_tensor([3, 1]), paddle.ones([2, 3])
    nn.functional.embedding(ids, layer.weight, sparse=True).backward(seed)
    ids.add_(paddle.ones_like(ids))
    seed.zero_()
    assert layer.weight.grad.rows() == [3, 1]
    close(layer.weight.grad.numpy(), np.ones((2, 3)))
