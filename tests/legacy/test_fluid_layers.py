"""The old functions against NumPy, in dygraph and in a program with an unknown batch size."""

import numpy as np
import pytest

import sampan as paddle
from sampan import fluid

L = fluid.layers
rng = np.random.default_rng(0)
X = rng.normal(size=(2, 3, 4, 4)).astype("float32")
C, M = X[0, :, 0, 0].copy(), X[:, :, 0, 0].copy()
P = np.exp(M) / np.exp(M).sum(1, keepdims=True)
IDS = np.array([[2], [0]])
HOT = np.eye(3, dtype="float32")[IDS[:, 0]]
WINDOWS = X.reshape(2, 3, 2, 2, 2, 2)

CASES = {
    "axis": (
        lambda x: L.elementwise_add(x, L.assign(input=C), 1, "relu"),
        [X],
        np.maximum(X + C[:, None, None], 0),
    ),
    "axis_0": (lambda x, m: L.elementwise_sub(m, x, axis=0), [X, M], M[..., None, None] - X),
    "int_div": (L.elementwise_div, [np.array([7, -7]), np.array([2, 2])], [3, -3]),
    "mean": (L.mean, [X], [X.mean()]),
    "reduce": (
        lambda x: L.reduce_max(x, dim=[1, 2], keep_dim=True),
        [X],
        X.max((1, 2), keepdims=True),
    ),
    "reduce_all": (lambda x: L.reduce_all(x > -9), [X], [True]),
    "prod": (L.reduce_prod, [C], [C.prod()]),
    "mul": (
        lambda x: L.mul(x, L.ones([4, 4, 5], "float32"), 2, 2),
        [X],
        X.sum((2, 3))[..., None].repeat(5, 2),
    ),
    "matmul": (lambda m: L.matmul(m, m, transpose_y=True, alpha=2), [M], 2 * M @ M.T),
    "cross_entropy": (L.cross_entropy, [P, IDS], -np.log((P * HOT).sum(1, keepdims=True))),
    "ignored": (
        lambda p, i: L.cross_entropy(p, i, ignore_index=2),
        [P, IDS],
        [[0], [-np.log(P[1, 0])]],
    ),
    "soft": (
        lambda p: L.cross_entropy(p, p, soft_label=True),
        [P],
        -(P * np.log(P)).sum(1, keepdims=True),
    ),
    "logits": (L.softmax_with_cross_entropy, [M, IDS], -np.log((P * HOT).sum(1, keepdims=True))),
    "logistic": (L.sigmoid_cross_entropy_with_logits, [M, HOT], np.log1p(np.exp(M)) - M * HOT),
    "smooth_l1": (
        lambda m: L.smooth_l1(m, m * 0, sigma=2),
        [M],
        np.where(abs(M) < 0.25, 2 * M**2, abs(M) - 0.125).sum(1, keepdims=True),
    ),
    "cos_sim": (lambda m: L.cos_sim(m, -m), [M], [[-1], [-1]]),
    "accuracy": (L.accuracy, [HOT, np.array([[2], [1]])], [0.5]),
    "one_hot": (lambda i: L.one_hot(i, 3), [IDS], HOT),
    "one_hot_kept": (lambda i: fluid.one_hot(i, 2, True), [IDS], HOT[:, None, :2]),
    "dropout": (lambda x: L.dropout(x, 0.25, is_test=True), [X], X * 0.75),
    "pool": (lambda x: L.pool2d(x, 2, "avg", 2), [X], WINDOWS.mean((3, 5))),
    "max_pool": (lambda x: L.pool2d(x, 2, pool_stride=2), [X], WINDOWS.max((3, 5))),
    "global": (lambda x: L.pool2d(x, global_pooling=True), [X], X.max((2, 3), keepdims=True)),
    "adaptive": (lambda x: L.adaptive_pool2d(x, 2), [X], WINDOWS.max((3, 5))),
    "leaky": (L.leaky_relu, [X], np.maximum(X, 0.02 * X)),
    "hard_sigmoid": (L.hard_sigmoid, [X], np.clip(0.2 * X + 0.5, 0, 1)),
    "hard_swish": (L.hard_swish, [X], X * np.clip(X + 3, 0, 6) / 6),
    "flatten": (lambda x: L.flatten(x, 2), [X], X.reshape(6, 16)),
    "split": (lambda x: L.split(x, 2)[1], [X], X[..., 2:]),
    "expand": (lambda m: L.expand(m, [1, 2]), [M], np.tile(M, (1, 2))),
    "argsort": (lambda m: L.argsort(m)[0], [M], np.sort(M)),
    "argmax": (L.argmax, [M], M.argmax(0)),
    "topk": (lambda m: L.topk(m, 1)[1], [M], M.argmax(1)[:, None]),
    "cumsum_before_a_large_element": (
        lambda v: L.cumsum(v, exclusive=True),
        [np.array([1, 1e9, np.inf], "float32")],
        np.array([0, 1, 1e9], "float32"),
    ),
    "cumsum": (
        lambda m: L.cumsum(m, exclusive=True, reverse=True),
        [M],
        M.sum(1, keepdims=True) - M.cumsum(1),
    ),
    "like": (
        lambda m: L.fill_constant_batch_size_like(m, [-1, 5], "int64", 7),
        [M],
        np.full((2, 5), 7),
    ),
    "pad": (lambda m: L.pad(m, [1, 0, 0, 2]), [M], np.pad(M, [(1, 0), (0, 2)])),
    "pad2d": (
        lambda x: L.pad2d(x, [1, 0, 0, 2], "edge"),
        [X],
        np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2)], "edge"),
    ),
    "nearest": (lambda x: L.resize_nearest(x, [2, 3]), [X], X[:, :, [0, 3]][..., [0, 2, 3]]),
    "bilinear": (lambda x: L.resize_bilinear(x, [2, 2]), [X], X[:, :, ::3, ::3]),
    "clip_by_norm": (lambda x: L.clip_by_norm(x, 1.0), [X], X / np.linalg.norm(X)),
    "l2": (lambda m: L.l2_normalize(m, 1), [M], M / np.linalg.norm(M, axis=1, keepdims=True)),
    "lrn": (
        lambda x: L.lrn(x, 5, 2.0, 0.5),
        [X],
        X / (2 + 0.5 * (X**2).sum(1, keepdims=True)) ** 0.75,
    ),
    "affine_channel": (
        lambda x: L.affine_channel(x, L.assign(C), L.assign(-C)),
        [X],
        (X - 1) * C[:, None, None],
    ),
    "shuffle_channel": (
        lambda x: L.shuffle_channel(x, 2),
        [np.arange(4.0).reshape(1, 4, 1, 1)],
        np.reshape([0, 2, 1, 3], (1, 4, 1, 1)),
    ),
    "grid": (
        lambda x, t: L.grid_sampler(x, L.affine_grid(t, [2, 3, 4, 4])),
        [X, np.float32([[[-1, 0, 0], [0, 1, 0]]] * 2)],
        X[..., ::-1],
    ),
    "expand_as": (L.expand_as, [M, np.tile(M, 2)], np.tile(M, 2)),
    "expand_as_a_batch": (lambda m: L.expand_as(L.ones([1, 3], "int64"), m), [M], np.ones((2, 3))),
    "eye": (lambda m: L.eye(3, batch_shape=[2]), [M], [np.eye(3)] * 2),
    "size": (L.size, [X], [X.size]),
    "stack": (lambda m: L.stack(m, 1), [M], M[:, None]),
    "crop": (lambda m: L.crop_tensor(m, [2, 1], [0, 2]), [M], M[:, 2:]),
    "strided": (
        lambda m: L.strided_slice(input=m, axes=[1], starts=[0], ends=[3], strides=[2]),
        [M],
        M[:, ::2],
    ),
    "gather_nd": (lambda m, i: L.gather_nd(input=m, index=i // 2), [M, IDS], M[::-1]),
    "scatter_nd": (
        lambda m, i: L.scatter_nd_add(ref=m, index=i // 2, updates=m),
        [M, IDS],
        M + M[::-1],
    ),
    "finite": (
        lambda v: L.concat([L.isfinite(v), L.has_inf(v), L.has_nan(v)]),
        [np.float32([1, np.inf])],
        [False, True, False],
    ),
    "kldiv": (lambda m, p: L.kldiv_loss(m, p, "sum"), [M, P], [(P * (np.log(P) - M)).sum()]),
    "margin": (
        L.margin_rank_loss,
        [2 * HOT - 1, M, P],
        np.maximum(0.1 - (2 * HOT - 1) * (M - P), 0),
    ),
    "rank_loss": (L.rank_loss, [HOT, M, P], np.log1p(np.exp(M - P)) - HOT * (M - P)),
    "smooth": (lambda h: L.label_smooth(h, epsilon=0.3, dtype="float32"), [HOT], HOT * 0.7 + 0.1),
    "cond": (
        lambda p: L.cond(L.less_than(L.mean(p), L.ones([1], "float32")), lambda: -p, lambda: p),
        [P],
        -P,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_shapes(name):
    function, arrays, expected = CASES[name]
    with fluid.dygraph.guard():
        dynamic = function(*map(fluid.dygraph.to_variable, arrays)).numpy()
    feed = {f"x{i}": array for i, array in enumerate(arrays)}
    result = function(*(L.data(key, x.shape[1:], dtype=x.dtype) for key, x in feed.items()))
    for found in (dynamic, *fluid.Executor().run(feed=feed, fetch_list=[result])):
        assert found.shape == np.shape(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


STEP = np.arange(6.0)
DECAYS = {
    "exponential": (lambda: L.exponential_decay(0.5, 2, 0.1, True), 0.5 * 0.1 ** (STEP // 2)),
    "natural": (lambda: L.natural_exp_decay(0.5, 2, 0.3), 0.5 * np.exp(-0.15 * STEP)),
    "inverse": (lambda: L.inverse_time_decay(0.5, 2, 1.0), 1 / (2 + STEP)),
    "polynomial": (lambda: L.polynomial_decay(0.5, 4, 0.1), [0.5, 0.4, 0.3, 0.2, 0.1, 0.1]),
    "cycle": (lambda: L.polynomial_decay(0.5, 4, 0.1, cycle=True), [0.5, 0.4, 0.3, 0.2, 0.1, 0.25]),
    "cosine": (lambda: L.cosine_decay(1.0, 2, 3), [1, 1, 0.75, 0.75, 0.25, 0.25]),
    "noam": (lambda: L.noam_decay(4, 4), np.minimum((STEP + 1) ** -0.5, (STEP + 1) / 8) / 2),
    "warmup": (
        lambda: L.linear_lr_warmup(L.piecewise_decay([4], [0.4, 0.1]), 2, 0.0, 0.4),
        [0, 0.2, 0.4, 0.4, 0.1, 0.1],
    ),
}


@pytest.mark.parametrize("name", DECAYS)
def test_a_decay_advances_with_each_step_in_both_modes(name):
    decay, rates = DECAYS[name]
    with fluid.dygraph.guard():
        weight = L.create_parameter([1], "float32", is_bias=True)
        optimizer = fluid.optimizer.SGD(decay(), parameter_list=[weight])
        for total in np.cumsum(rates):
            weight.clear_gradient()
            L.mean(weight).backward()
            optimizer.minimize(weight)
            assert -float(weight) == pytest.approx(total, rel=1e-5)
    rate = decay()
    weight = L.create_parameter([1], "float32", is_bias=True)
    optimizer = fluid.optimizer.SGD(rate)
    optimizer.minimize(L.mean(weight))
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    testing = fluid.default_main_program().clone(for_test=True)
    for expected in rates:
        found = executor.run(fetch_list=[rate, optimizer._global_learning_rate()])
        assert np.ravel(found) == pytest.approx([expected] * 2, rel=1e-5)
        executor.run(testing, fetch_list=[rate])
    assert -np.array(weight.get_value())[0] == pytest.approx(sum(rates), rel=1e-5)


@pytest.mark.parametrize("kind", ["SGD", "Momentum", "Adagrad", "Adam", "Adamax", "RMSProp"])
def test_an_optimizer_steps_like_the_current_one(kind):
    weights = [paddle.nn.parameter.Parameter(paddle.to_tensor(M)) for _ in range(2)]
    rate = (0.1, 0.8) if kind == "Momentum" else (0.1,)
    penalty = fluid.regularizer.L2DecayRegularizer(regularization_coeff=0.5)
    old = getattr(fluid.optimizer, f"{kind}Optimizer")(
        *rate, parameter_list=weights[:1], regularization=penalty
    )
    new = getattr(paddle.optimizer, kind)(*rate, parameters=weights[1:], weight_decay=0.5)
    for weight, optimizer in zip(weights, (old, new), strict=True):
        for _ in range(3):
            loss = weight.sin().sum()
            loss.backward()
            optimizer.minimize(loss)
    assert not np.allclose(weights[0].numpy(), M)
    np.testing.assert_array_equal(weights[0].numpy(), weights[1].numpy())


def test_a_loop_counts_in_place():
    with fluid.program_guard(fluid.Program()):
        start, end = (L.fill_constant([1], "int64", n) for n in (0, 5))
        count = L.while_loop(lambda i: L.less_than(i, end), lambda i: [L.increment(i)], [start])
        assert fluid.Executor().run(fetch_list=count)[0].tolist() == [5]


def test_a_while_block_writes_outer_variables_and_has_a_gradient():
    x, end = L.data("x", [3], stop_gradient=False), fluid.data("end", [1], "int64")
    i, power = L.zeros([1], "int64"), L.assign(x)
    powers = L.array_write(power, i)
    going = L.less_than(i, end)
    with L.While(going).block():
        L.assign(power * x, power)
        L.array_write(power, L.increment(i), powers)
        L.less_than(i, end, cond=going)
    fetches = [power, L.array_read(powers, end), *fluid.gradients(L.reduce_sum(power), x)]
    executor = fluid.Executor()
    for n in (2, 0, 3):
        found = executor.run(feed={"x": M, "end": np.array([n])}, fetch_list=fetches)
        np.testing.assert_allclose(found, [M ** (n + 1)] * 2 + [(n + 1) * M**n], rtol=1e-5)
    with pytest.raises(NotImplementedError, match="while_loop"), L.While(going).block():
        L.assign(L.concat([power, power], 1), power)


def test_a_switch_sets_the_rate_by_its_first_true_case():
    rate = L.tensor.create_global_var([1], 0.0, "float32", persistable=True)
    step, runs = L.learning_rate_scheduler._decay_step_counter(), L.autoincreased_step_counter()
    with L.control_flow.Switch() as switch:
        with switch.case(step < 2):
            L.assign(step + 1, rate)
        with switch.case(step < 3):
            L.fill_constant([1], "float32", 10, out=rate)
        with switch.default():
            L.assign(rate / 2, rate)
    weight = L.create_parameter([1], "float32", is_bias=True)
    fluid.optimizer.SGD(rate).minimize(L.mean(weight))
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    found = np.array([executor.run(fetch_list=[rate, runs]) for _ in range(5)])
    assert found[..., 0].T.tolist() == [[1, 2, 10, 5, 2.5], [1, 2, 3, 4, 5]]
    assert np.array(weight.get_value()).tolist() == [-20.5]


def test_a_script_decays_its_weights_itself_but_not_in_testing():
    early, sgd = L.create_parameter([1], "float32"), fluid.optimizer.SGD(0.1)
    with pytest.raises(TypeError, match="enable_static"):
        sgd.minimize(early)
    program = fluid.default_main_program()
    weight = L.create_parameter([1], "float32", default_initializer=fluid.initializer.Constant(8))
    with program._lr_schedule_guard():
        rate = L.create_global_var([1], 0.0, "float32", persistable=True)
        with L.Switch() as switch, switch.case(L.autoincreased_step_counter() > 0):
            L.assign(rate + 1, rate)
    loss, before = L.mean(weight), weight * 1.0
    before.stop_gradient = True
    _, [(param, grad)] = fluid.optimizer.SGD(rate).minimize(loss)
    with param.block.program._optimized_guard([param, grad]), fluid.name_scope("decay"):
        L.assign(output=param, input=param - before * 0.25)
    executor, testing = fluid.Executor(), program.clone(for_test=True)
    executor.run(fluid.default_startup_program())
    runs = (program, testing, testing, program, testing)
    assert [executor.run(x, fetch_list=[loss])[0].item() for x in runs] == [8, 5, 5, 5, 1.75]


def test_what_is_missing_is_refused_by_name():
    for name, call in {
        "lod_level": lambda: L.data("words", [1], dtype="int64", lod_level=1),
        "sequence_pool": lambda: L.sequence_pool(None, "sum"),
        "StaticRNN": L.StaticRNN,
        "LoD": lambda: fluid.LoDTensor().set_lod([[0, 1]]),
    }.items():
        with pytest.raises(NotImplementedError, match=name):
            call()
    with pytest.raises(AttributeError, match=r"paddle\.fluid\.layers\.yolo_box"):
        _ = L.yolo_box
    with fluid.dygraph.guard(), pytest.raises(AssertionError, match="outside dygraph"):
        fluid.data("x", [1])
