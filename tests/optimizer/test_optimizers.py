import copy
import io

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sampan as paddle
from sampan import nn, optimizer
from sampan.regularizer import L1Decay, L2Decay

KINDS = {
    "sgd": lambda p: optimizer.SGD(0.1, p),
    "momentum": lambda p: optimizer.Momentum(0.1, parameters=p),
    "adam": lambda p: optimizer.Adam(0.1, parameters=p, amsgrad=True),
    "adamw": lambda p: optimizer.AdamW(optimizer.lr.StepDecay(0.1, 2), parameters=p),
    "adamax": lambda p: optimizer.Adamax(0.1, parameters=p),
    "adagrad": lambda p: optimizer.Adagrad(0.1, parameters=p),
    "adadelta": lambda p: optimizer.Adadelta(1.0, parameters=p),
    "rmsprop": lambda p: optimizer.RMSProp(0.1, momentum=0.5, parameters=p),
    "lamb": lambda p: optimizer.Lamb(0.1, parameters=p),
    "nadam": lambda p: optimizer.NAdam(0.1, parameters=p),
    "radam": lambda p: optimizer.RAdam(0.1, parameters=p),
    "asgd": lambda p: optimizer.ASGD(0.1, 2, p),
    "rprop": lambda p: optimizer.Rprop(0.1, parameters=p),
}


def weight(value=2.0, shape=(3,), dtype="float32", **attr):
    attr = paddle.ParamAttr(initializer=nn.initializer.Constant(value), **attr)
    return paddle.create_parameter(list(shape), dtype, attr=attr)


def step(opt, *params, slope=1.0):
    """One update in which each element's gradient is `slope`."""
    sum((p.astype("float32") * slope).sum() for p in params).backward()
    opt.step()
    opt.clear_grad()


def firsts(*params):
    return [float(p.astype("float32").numpy().flat[0]) for p in params]


def test_adam_follows_the_paper(exec_mode):
    p = weight(shape=())
    opt = optimizer.Adam(0.1, 0.8, 0.9, 0.01, [p], weight_decay=0.1)
    w, m, v = 2.0, 0, 0
    for t, slope in enumerate([1.0, -3.0, 0.5, 2.0], 1):
        step(opt, p, slope=slope)
        g = slope + 0.1 * w
        m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g * g
        w -= 0.1 * m / (1 - 0.8**t) / ((v / (1 - 0.9**t)) ** 0.5 + 0.01)
    assert_allclose(p.numpy(), w, 1e-5)


def test_a_tensor_beta_is_corrected_from_the_default_as_in_paddle(exec_mode):
    p = weight()
    step(optimizer.Adam(0.1, paddle.to_tensor([0.8]), paddle.to_tensor([0.9]), parameters=[p]), p)
    assert_allclose(firsts(p), [2 - 0.1 * (0.2 / 0.1) / (0.1 / 0.001) ** 0.5], 1e-6)


def test_penalties_can_be_added_by_hand():
    own, plain = weight(regularizer=L1Decay(3.0)), weight()
    pairs = [(p, paddle.ones([3])) for p in (own, plain)]
    pairs = optimizer.SGD(0.1, [own]).append_regularization_ops(pairs, L2Decay(0.5))
    assert firsts(*(g for _, g in pairs)) == [4, 2]


def test_a_parameters_own_rate_and_penalty_win(exec_mode):
    params = [weight(), weight(learning_rate=0.5), weight(regularizer=L1Decay(3.0))]
    step(optimizer.SGD(0.1, params, L2Decay(0.5)), *params)
    assert_allclose(firsts(*params), [1.8, 1.9, 1.6], 1e-6)


def test_groups_have_their_own_options():
    a, b = weight(learning_rate=7.0, regularizer=L1Decay(7.0)), weight()
    groups = [
        {"params": [a]},
        {"params": b, "learning_rate": 0.5, "momentum": 0, "weight_decay": 1},
    ]
    opt = optimizer.Momentum(0.1, 0.5, groups)
    step(opt, a, b)
    step(opt, a, b)
    assert_allclose(firsts(a, b), [2 - 0.1 - 0.15, 1.85 - 0.05 * 2.85], 1e-6)


def test_a_momentum_group_can_opt_out_of_the_penalty():
    p = weight()
    step(optimizer.Momentum(0.5, 0.9, [{"params": [p], "weight_decay": None}], weight_decay=1.0), p)
    assert firsts(p) == [1.5]


def test_adamw_chooses_decay_and_rate_by_parameter():
    a, b = weight(), weight()
    opt = optimizer.AdamW(
        0.1,
        parameters=[a, b],
        weight_decay=0.5,
        apply_decay_param_fun=lambda name: name == a.name,
        lr_ratio=lambda p: 2 if p is b else 1,
    )
    step(opt, a, b)
    assert_allclose(firsts(a, b), [2 * 0.95 - 0.1, 1.8], 1e-5)


def test_clipping_comes_before_the_penalty_and_leaves_gradients_alone():
    a, b = weight(shape=(4,)), weight(need_clip=False)
    opt = optimizer.SGD(0.1, [a, b], 0.5, nn.ClipGradByGlobalNorm(1.0))
    (a.sum() + b.sum()).backward()
    opt.step()
    assert_allclose(firsts(a, b, a.grad), [1.85, 1.8, 1], 1e-6)


def test_a_cleared_gradient_is_zero_and_a_missing_one_is_skipped():
    used, unused = weight(), weight()
    opt = optimizer.SGD(0.1, [used, unused, used], weight_decay=1.0)
    step(opt, used)
    opt.step()
    assert_allclose(firsts(used, unused), [1.7 * 0.9, 2], 1e-6)
    opt.clear_grad(set_to_zero=False)
    opt.step()
    assert_allclose(firsts(used), [1.7 * 0.9], 1e-6)


def test_minimize_updates_the_chosen_parameters():
    a, b, c = weight(), weight(), weight()
    loss = (a + b + c).sum()
    loss.backward()
    _, pairs = optimizer.SGD(0.5, [a, b, c]).minimize(loss, parameters=[a, b], no_grad_set={b.name})
    assert len(pairs) == 1 and firsts(a, b, c) == [1.5, 2, 2]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_master_weights_keep_steps_that_half_precision_loses(dtype, exec_mode):
    plain, kept = weight(3.0, dtype=dtype), weight(3.0, dtype=dtype)
    opts = optimizer.SGD(2**-11, [plain]), optimizer.SGD(2**-11, [kept], multi_precision=True)
    for _ in range(32):
        step(opts[0], plain)
        step(opts[1], kept)
    assert firsts(plain, kept) == [3, 3 - 2**-6]
    assert opts[1].state_dict()["master_weights"][kept.name].dtype == paddle.float32


def test_state_has_paddles_names():
    p = weight(name="named", dtype="float16")
    opt = optimizer.Adam(parameters=[p], multi_precision=True)
    step(opt, p)
    state = opt.state_dict()
    kinds = ["moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"]
    assert list(state) == [*(f"named_fp32_master_0_{kind}_0" for kind in kinds), "master_weights"]
    assert_allclose(state["named_fp32_master_0_beta1_pow_acc_0"].numpy(), [0.81], 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_training_resumes_exactly_under_other_names(kind, exec_mode):
    def train(opt, params, slopes):
        for slope in slopes:
            step(opt, *params[1:], slope=slope)
            if kind == "adamw":
                opt._learning_rate.step()

    old = [weight(shape=(5,)), weight(), weight(shape=(2, 2))]
    first, file = KINDS[kind](old), io.BytesIO()
    train(first, old, [1.0, -2.0, 3.0])
    paddle.save(first.state_dict(), file)
    new = [weight(firsts(p)[0], p.shape) for p in old]
    second = KINDS[kind](new)
    second.set_state_dict(paddle.load(io.BytesIO(file.getvalue())))
    before = firsts(*old)
    train(first, old, [0.5, 4.0])
    train(second, new, [0.5, 4.0])
    assert firsts(*new) == firsts(*old) != before


@pytest.mark.parametrize("kind", ["nadam", "radam"])
def test_powers_of_beta_travel_in_paddles_shapes_and_give_back_the_count(kind):
    p, q = weight(), weight()
    first, second = KINDS[kind]([p]), KINDS[kind]([q])
    for slope in range(7):
        step(first, p, slope=slope)
    paddles = {k: x for k, x in first.state_dict().items() if x.shape == p.shape}
    assert len(paddles) == 5
    assert_allclose(paddles[f"{p.name}_beta2_pow_0"].numpy(), [0.999**7] * 3, 1e-6)
    q.set_value(p)
    second.set_state_dict(paddles)
    step(first, p)
    step(second, q)
    assert firsts(p) == firsts(q)


def test_lamb_adapts_only_what_decays():
    a, b = weight(), weight()
    step(
        optimizer.Lamb(0.1, parameters=[a, b], exclude_from_weight_decay_fn=lambda p: p is b), a, b
    )
    assert_allclose(firsts(a, b), [1.8, 1.9], 1e-5)


def test_names_that_agree_by_chance_do_not_mislead():
    def made(*names):
        params = [weight() for _ in names]
        for param, name in zip(params, names, strict=True):
            param.name = name
        return params, optimizer.Momentum(0.1, parameters=params)

    (a, b), old = made("w1", "w2")
    (a.sum() + 2 * b.sum()).backward()
    old.step()
    _, new = made("w2", "w3")
    new.set_state_dict(old.state_dict())
    assert firsts(*new.state_dict().values()) == [1, 2]


def test_state_that_does_not_fit_is_refused_and_changes_nothing():
    p, other = weight(), weight(shape=(4,))
    opt, wider, adam = KINDS["momentum"]([p]), KINDS["momentum"]([other]), KINDS["adam"]([p])
    step(opt, p)
    step(wider, other, slope=5.0)
    step(adam, p)
    with pytest.raises(ValueError, match="neither by name nor"):
        opt.set_state_dict(wider.state_dict())
    with pytest.raises(ValueError, match="another kind of optimizer"):
        opt.set_state_dict(adam.state_dict())
    with pytest.raises(ValueError, match="in one way only"):
        KINDS["momentum"]([weight(), weight()]).set_state_dict(opt.state_dict())
    assert firsts(*opt.state_dict().values()) == [1]


@pytest.mark.parametrize("good_steps", [0, 2])
def test_a_bad_label_changes_nothing(good_steps, exec_mode):
    net, aside = nn.Linear(40, 50), weight()
    params = [aside, *net.parameters()]
    opt = optimizer.Adam(0.1, parameters=params)

    def train(label):
        opt.clear_grad()
        aside.sum().backward()
        # Computed labels, which only the generated code gets to see.
        labels = paddle.full([2000], label, "int64") + 1
        nn.functional.cross_entropy(net(paddle.ones([2000, 40])), labels).backward()
        opt.step()

    def snapshot():
        return [x.numpy() for x in (*params, *opt.state_dict().values())]

    for _ in range(good_steps):
        train(3)
    before = snapshot()
    with pytest.raises(IndexError, match="label 50"):
        train(49)
    for now, then in zip(snapshot(), before, strict=True):
        assert_array_equal(now, then)
    train(3)
    assert all((now != then).any() for now, then in zip(snapshot()[:3], before, strict=False))


def test_a_copied_optimizer_trains_the_copied_parameters():
    p = weight()
    opt = optimizer.Momentum(0.1, 0.5, [p])
    step(opt, p)
    twin, twin_opt = copy.deepcopy((p, opt))
    step(twin_opt, twin)
    assert_allclose(firsts(p, twin), [1.9, 1.75], 1e-6)


def test_the_rate_can_change():
    p = weight()
    opt = optimizer.SGD(0.1, [p])
    opt.set_lr(0.5)
    step(opt, p)
    opt.set_lr_scheduler(optimizer.lr.PiecewiseDecay([1], [0.25, 1]))
    step(opt, p)
    assert firsts(p) == [1.25] and opt.get_lr() == 0.25
    with pytest.raises(RuntimeError, match="scheduler"):
        opt.set_lr(0.1)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda p: optimizer.SGD(0.1), AttributeError, "parameters"),
        (lambda p: optimizer.SGD(0.1, p), TypeError, "list"),
        (lambda p: optimizer.SGD(0.1, [("w", p.name)]), TypeError, "must be a tensor"),
        (lambda p: optimizer.SGD("fast", [p]), TypeError, "learning_rate"),
        (lambda p: optimizer.SGD(0.1, [p], grad_clip=1.0), TypeError, "grad_clip"),
        (lambda p: optimizer.SGD(0.1, [{"params": [p]}] * 2), ValueError, "more than one group"),
        (lambda p: optimizer.Adam(beta2=1.0, parameters=[p]), ValueError, "beta2"),
        (lambda p: optimizer.AdamW(parameters=[p], weight_decay=L2Decay()), TypeError, "decay"),
        (lambda p: optimizer.ASGD(batch_num=0, parameters=[p]), ValueError, "batch_num"),
        (lambda p: optimizer.Rprop(100.0, parameters=[p]), ValueError, "learning_rate_range"),
        (lambda p: optimizer.Rprop(parameters=[p], etas=(1, 2)), ValueError, "etas"),
    ],
)
def test_bad_arguments(make, error, words):
    with pytest.raises(error, match=words):
        make(weight())
