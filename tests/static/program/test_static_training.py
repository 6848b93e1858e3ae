from pathlib import Path

import numpy as np
import pytest

import sampan as paddle
from sampan import nn, optimizer, static
from sampan.static.builder import call, dynamic_mode, set_results, sub_block

X = np.linspace(-1, 2, 6, dtype="float32").reshape(3, 2)
START = np.array([[0.5, -1.0], [2.0, 0.25]], "float32")


def tracked(name, shape):
    x = static.data(name, shape)
    x.stop_gradient = False
    return x


def test_gradients_of_any_order_with_unknown_extents(exec_mode):
    x, row = tracked("x", [None, 2]), tracked("row", [None, 2])
    y = (x**3 * row).mean()
    first, of_row, unrelated = static.gradients(y, [x, row, tracked("z", [1])])
    (second,) = static.gradients(first, x)
    (third,) = static.gradients(second, x, paddle.full_like(second, 2))
    assert unrelated is None and first.name == "x@GRAD" != second.name
    found = static.Executor().run(
        feed={"x": X, "row": X[:1]}, fetch_list=[first, second, third, of_row]
    )
    expected = [X**2 * X[:1] / 2, X * X[:1], 2 * X[[0, 0, 0]], (X**3).sum(0, keepdims=True) / 6]
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6)


def test_every_way_to_stop_a_gradient():
    x = tracked("x", [1])
    late, listed = x * 2, x * 4
    with paddle.no_grad():
        untracked = x * 8
    y = x + late + listed + untracked + (x * 16).detach()
    late.stop_gradient = True
    slope = static.gradients(y, x, no_grad_set={listed.name})
    assert static.Executor().run(feed={"x": [3]}, fetch_list=slope) == [1]


def test_gradients_flow_through_writes_in_place():
    x = tracked("x", [2])
    y = x * x
    y[0] = 5 * x[1]
    slope = static.gradients(y.sum(), x)
    assert static.Executor().run(feed={"x": [3, 4]}, fetch_list=slope)[0].tolist() == [0, 13]


def test_a_function_with_a_block_is_differentiated_by_running_it_again(exec_mode):
    x, factor = tracked("x", [64]), tracked("factor", [])
    with sub_block(x._type) as block:
        set_results(block, [nn.functional.dropout(block.arguments[0] * factor, 0.5)])
    (y,) = call(
        "twice", lambda run, x: run(*run(x)), [x], [x._type], blocks=[block], replayable=False
    )
    slopes = static.gradients(y, [x, factor])
    curvature = static.gradients(slopes[1], factor)
    feed = {"x": np.ones(64, "float32"), "factor": 3}
    y, of_x, of_factor, second = static.Executor().run(feed=feed, fetch_list=[y, slopes, curvature])
    assert set(y) == {0, 36} and (of_x == y).all()
    assert (of_factor, second) == (y.sum() * 2 / 3, y.sum() * 2 / 9)


MAKERS = {
    "SGD": lambda **k: optimizer.SGD(weight_decay=paddle.regularizer.L1Decay(0.1), **k),
    "Momentum": lambda **k: optimizer.Momentum(weight_decay=0.1, use_nesterov=True, **k),
    "Adam": lambda **k: optimizer.Adam(grad_clip=nn.ClipGradByGlobalNorm(0.1), amsgrad=True, **k),
    "AdamW": lambda **k: optimizer.AdamW(lr_ratio=lambda p: 0.5, weight_decay=0.3, **k),
    "Adamax": lambda **k: optimizer.Adamax(grad_clip=nn.ClipGradByValue(0.1), **k),
    "Adagrad": lambda **k: optimizer.Adagrad(grad_clip=nn.ClipGradByNorm(0.1), **k),
    "Adadelta": optimizer.Adadelta,
    "RMSProp": lambda **k: optimizer.RMSProp(centered=True, momentum=0.5, **k),
}


def new_layer():
    attr = paddle.ParamAttr(initializer=nn.initializer.Assign(START), learning_rate=2.0)
    return nn.Linear(2, 2, attr)


@pytest.mark.parametrize("kind", MAKERS)
def test_minimize_takes_the_steps_of_dynamic_mode(kind, started):
    layer, schedule = new_layer(), optimizer.lr.ExponentialDecay(0.1, 0.5)
    loss = layer(static.data("x", [None, 2])).square().mean()
    MAKERS[kind](learning_rate=schedule).minimize(loss)
    executor = started()
    with dynamic_mode():
        twin = new_layer()
        stepper = MAKERS[kind](learning_rate=schedule, parameters=twin.parameters())
        for _ in range(3):
            executor.run(feed={"x": X})
            twin(paddle.to_tensor(X)).square().mean().backward()
            stepper.step()
            stepper.clear_grad()
            schedule.step()
    assert (twin.weight.numpy() != START).all()
    np.testing.assert_allclose(layer.weight.get_value(), twin.weight.numpy(), rtol=1e-5)


def test_a_plain_rate_follows_set_lr_and_the_scope(main, started):
    weight, frozen, unused = (static.create_parameter([1], "float32", is_bias=True) for _ in "abc")
    frozen.trainable = False
    sgd = optimizer.SGD(1.0)
    _, pairs = sgd.minimize((weight + frozen).sum())
    assert [(p.name, g is None) for p, g in pairs] == [(weight.name, False), (unused.name, True)]
    executor = started()
    assert executor.run(fetch_list=[weight, frozen]) == [-1, 0]
    sgd.set_lr(10)
    assert executor.run(fetch_list=[weight]) == [-11]
    main.global_block().var("learning_rate_0").set_value(np.array([100]))
    assert executor.run(fetch_list=[weight]) == [-111]


def test_two_optimizers_of_one_parameter_keep_their_own_state(main, started):
    weight = static.create_parameter([1], "float32", is_bias=True)
    for scale in (1, 10):
        optimizer.Momentum(1.0, 0.5).minimize(weight.sum() * scale)
    executor = started()
    assert [executor.run(fetch_list=[weight])[0] for _ in range(2)] == [-11, -27.5]


def test_minimize_finds_the_program_of_its_loss():
    main, startup = static.Program(), static.Program()
    with static.program_guard(main, startup):
        weight = static.create_parameter([1], "float16", is_bias=True)
        loss = weight.sum()
    optimizer.Momentum(1.0, 0.5, multi_precision=True).minimize(loss, startup)
    executor = static.Executor()
    executor.run(startup)
    assert [executor.run(main, fetch_list=[weight])[0] for _ in range(2)] == [-1, -2.5]
    assert not static.default_main_program().global_block().ops


def test_the_example_learns(run_code):
    example = Path(__file__).parents[3] / "examples" / "static_program.py"
    assert float(run_code(example.read_text()).stdout.split()[-1]) > 0.93


def test_a_py_layers_backward_and_a_hook_are_appended():
    class Doubled(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, g):
            return g * 7

    x = tracked("x", [None])
    x.register_hook(lambda g: g + 1)
    y = Doubled.apply(x)
    assert static.Executor().run(feed={"x": [1]}, fetch_list=[y, static.gradients(y, x)]) == [2, 8]


def test_a_branch_trains_and_infers_in_a_test_clone(main, started):
    x = static.data("x", [None, 2])
    y = static.nn.cond(x.sum() > 0, lambda: nn.Dropout()(new_layer()(x)), lambda: x * 0)
    optimizer.SGD(0.1).minimize(y.square().mean())
    executor = started()
    executor.run(feed={"x": np.tile(X, (8, 1))})
    weight, bias = (np.array(p.get_value()) for p in main.all_parameters())
    assert (weight != START).all()
    (found,) = executor.run(main.clone(for_test=True), {"x": X}, [y])
    np.testing.assert_allclose(found, X @ weight + bias, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("return_list", [False, True])
def test_a_loader_gives_feeds(return_list):
    x, scale = static.data("x", [None, 2]), static.data("scale", [None, 1])
    total, executor = (x * scale).sum(), static.Executor()
    samples = [(row, row[:1]) for row in X]
    loader = paddle.io.DataLoader(samples, [x, scale], return_list=return_list, batch_size=2)
    feeds = [{"x": batch[0], "scale": batch[1]} if return_list else batch for batch in loader()]
    found = [executor.run(feed=feed, fetch_list=[total])[0] for feed in feeds]
    np.testing.assert_allclose(found, [(a * a[:, :1]).sum() for a in (X[:2], X[2:])], 1e-5)
    with pytest.raises(AssertionError, match="a dict for each place"):
        executor.run(feed=[{"x": X}, {"x": X}], fetch_list=[total])


def test_a_convolution_weight_is_laid_out_as_in_dynamic_mode(started):
    images = np.ones((2, 3, 5, 5), "float32")
    layer = nn.Conv2D(3, 64, 3)
    y = layer(static.data("x", [None, 3, 5, 5]))
    executor = started()
    for _ in range(2):
        executor.run(feed={"x": images}, fetch_list=[y])
    with dynamic_mode():
        twin = nn.Conv2D(3, 64, 3)
        twin(paddle.to_tensor(images)).numpy()
    order = static.global_scope().peek(layer.weight.name)._storage.order
    assert order == twin.weight._storage.order is not None


def test_a_seeded_startup_program_gives_the_same_weights_each_time():
    startup, weight, found = static.default_startup_program(), nn.Linear(4, 4).weight, []
    executor = static.Executor()
    for seed in (5, None, 0, None):
        if seed is not None:
            startup.random_seed = seed
        executor.run(startup)
        found.append(np.array(static.global_scope().var(weight.name).get_tensor()).tolist())
    assert found[0] == found[1] != found[2] != found[3]


def test_the_fetched_rate_follows_its_scheduler(started):
    schedule = optimizer.lr.StepDecay(0.5, 1, 0.5)
    sgd = optimizer.SGD(schedule)
    assert sgd._global_learning_rate() is None
    sgd.minimize(static.create_parameter([1], "float32").sum())
    rate, executor = sgd._global_learning_rate(), started()
    for expected in (0.5, 0.25, 0.125):
        assert executor.run(fetch_list=[rate])[0].tolist() == expected
        schedule.step()


def test_a_pruned_program_neither_trains_nor_needs_labels(main, started):
    hidden = static.nn.fc(static.data("x", [None, 2]), 2)
    result = hidden * 2
    optimizer.SGD(1.0).minimize((result * static.data("label", [None, 2])).sum())
    executor, pruned = started(), main._prune(result)
    first, second = (executor.run(pruned, {"x": X}, [result])[0] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    tail = main._prune_with_input([hidden.name], [result])
    np.testing.assert_array_equal(executor.run(tail, {hidden.name: X}, [result])[0], 2 * X)
    with dynamic_mode():
        stray = paddle.ones([1])
    with pytest.raises(ValueError, match="enable_static"):
        executor.run(pruned, {"x": X}, [stray])


def test_state_takes_a_value_of_another_shape(started):
    doubled, last = (static.create_global_var([n], 1, "float32", True) for n in (1, 2))
    weight, x = static.create_parameter([2], "float32"), static.data("x", [None])
    paddle.assign(doubled.sum() * 2, doubled)
    paddle.assign(x, last)
    paddle.assign(x, weight)
    executor = started()
    for row in X:
        executor.run(feed={"x": row})
        assert [np.array(v.get_value()).tolist() for v in (last, weight)] == [row.tolist()] * 2
    assert np.array(doubled.get_value()).item() == 8
