"""The less common layers, attributes and metrics of static programs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan import static
from sampan.nn.initializer import Assign, Constant
from sampan.static import nn

X = np.array([[1.0, 2.0, 3.0], [0.5, 0.25, 4.0]], "float32")


def rows():
    x = static.data("x", [None, 3])
    x.stop_gradient = False
    return x


def value(name):
    return np.array(static.global_scope().find_var(name).get_tensor())


def test_static_pylayer_uses_the_given_backward(run):
    x = rows()
    y, _ = nn.static_pylayer(lambda x: (x.exp(), x), [x], lambda g, unused: g * 5 + unused)
    stopped = nn.static_pylayer(paddle.exp, [x])
    (slope,) = static.gradients((y * 2 + stopped).sum(), x)
    assert_allclose(run([y, slope], x=X), [np.exp(X), 10 + 0 * X], 1e-6)
    with pytest.raises(ValueError, match="2 gradients for 1 inputs"):
        static.gradients(nn.static_pylayer(paddle.exp, [x], lambda g: (g, g)), x)


def test_setitem_leaves_its_input_alone(run):
    x = rows()
    y = static.setitem(x, (slice(None), [0, 2]), 7.0)
    found = run([x, y, *static.gradients(y, x)], x=X)
    assert_allclose(found, [X, [[7, 2, 7], [7, 0.25, 7]], [[0, 1, 0]] * 2])
    with static.builder.dynamic_mode():
        x = paddle.zeros([2])
        assert static.setitem(x, 0, 1.0) is x and x.tolist() == [1, 0]


def test_assert_shows_its_data(run):
    x = rows()
    nn.control_flow.Assert(x.min() > 0, [x], summarize=2)
    run([], x=X)
    with pytest.raises(ValueError, match=r"\[-1.0, -2.0\]"):
        run([], x=-X)


def test_weight_norm_starts_at_the_weight_and_trains_two_parameters(run):
    attr = static.WeightNormParamAttr(dim=1, name="w", initializer=Assign(X.T))
    y = nn.fc(rows(), 2, weight_attr=attr, bias_attr=False)
    paddle.optimizer.SGD(0.1).minimize(y.sum())
    assert_allclose(run(y, x=X)[0], X @ X.T, 1e-6)
    norms = np.linalg.norm(X, axis=1)
    assert_allclose(value("w_g"), [norms - 0.1 * (X @ X.T).sum(0) / norms], 1e-5)
    assert not np.allclose(value("w_v"), X.T)


@pytest.mark.parametrize(("steps", "decays"), [(False, [0.2] * 3), (True, [0.1, 2 / 11, 0.2])])
def test_moving_averages_are_applied_and_taken_back(run, steps, decays):
    w = static.create_parameter([1], "float32", "w", default_initializer=Constant(1.0))
    paddle.optimizer.SGD(1.0).minimize(-w.sum())
    t = static.data("t", [1], "int64")
    ema = static.ExponentialMovingAverage(0.2, t if steps else None)
    ema.update()
    assert static.default_main_program().clone(for_test=True).num_ops() == 2
    for step in range(3):
        run([], t=np.array([step]))
    shares = [(1 - d) * np.prod(decays[i + 1 :]) for i, d in enumerate(decays)]
    for _ in range(2):
        with ema.apply(static.Executor()):
            assert_allclose(value("w"), np.average([2, 3, 4], weights=shares), 1e-6)
        assert value("w") == 4


def test_spectral_norm_and_row_conv(run):
    normalized = nn.spectral_norm(static.data("w", [2, 3]), dim=1, power_iters=20)
    x = static.data("x", [None, None, 3])
    ahead = nn.row_conv(x, 1, Assign(X))
    found = run([normalized, ahead], w=X, x=X[None])
    assert_allclose(found[0], X / np.linalg.norm(X, 2), 1e-5)
    assert_allclose(found[1][0], [X[0] ** 2 + X[1] ** 2, X[1] * X[0]])


def test_a_deformable_convolution_without_offsets_is_a_plain_one(run):
    x, offset = static.data("x", [None, 2, 4, 4]), static.data("offset", [None, 18, 2, 2])
    found = nn.deform_conv2d(x, offset, None, 3, 3, weight_attr="filters")
    expected = nn.conv2d(x, 3, 3, param_attr="filters")
    image = np.random.default_rng(0).random((1, 2, 4, 4), "float32")
    assert_allclose(
        *run([found, expected], x=image, offset=np.zeros((1, 18, 2, 2), "f")), atol=1e-5
    )


def test_nce_weighs_true_classes_against_drawn_ones(run):
    table, label = np.arange(12, dtype="float32").reshape(4, 3) / 24, np.array([[1], [2]])
    options = {"num_neg_samples": 3, "sampler": "custom_dist", "custom_dist": [0, 0, 1, 0]}
    x, y = rows(), static.data("y", [None, 1], "int64")
    cost = nn.nce(x, y, 4, x[:, :1].detach(), Assign(table), is_sparse=True, **options)
    flat = nn.nce(x, y, 4, param_attr=Constant(0.0))
    paddle.optimizer.SGD(0.5).minimize(cost.sum())
    chance = 1 / (1 + np.exp(-X @ table[2]))
    right = X[:, 0] * (3 * np.log1p(chance / 3) + np.log1p([0, 3] / chance)) / 4
    first = run([cost, flat], x=X, y=label)
    assert_allclose(first[0][:, 0], right, 1e-5)
    assert_allclose(first[1], (np.log(6) + 10 * np.log(1.2)) / 11, 1e-5)
    assert run(cost, x=X, y=label)[0].sum() < first[0].sum()


def test_counts_of_shows_and_clicks_become_logarithms(run):
    x = rows()
    y = nn.continuous_value_model(x, x[:, 1:].detach())
    found = run([y, nn.continuous_value_model(x, x, False), *static.gradients(y, x)], x=X)
    assert_allclose(found[0][0], [np.log(2), np.log(3 / 2), 3], 1e-6)
    assert_allclose(found[1], X[:, 2:])
    assert_allclose(found[2], [[2, 3, 1], [0.25, 4, 1]])


def test_metrics_pass_over_a_batch_whose_tag_weight_is_zero(run):
    p, y, tag = (static.data(name, [None, 1]) for name in ("p", "y", "tag"))
    sums = static.ctr_metric_bundle(p, y, tag)
    area, *_ = static.auc(p, y.astype("int64"), ins_tag_weight=tag)
    for labels, weight in (([0, 1], 1), ([1, 0], 0), ([0, 1], 1)):
        feeds = {"p": [[0.2], [0.7]], "y": np.float32([labels]).T, "tag": [[weight]]}
        auc, *found = run([area, *sums], **feeds)
    assert auc == 1
    assert_allclose(np.ravel(found), [0.26, 1, 1.8, 2.436044, 2, 4], 1e-6)


def test_a_padding_row_is_zeroed_by_the_startup_program_alone(run):
    layer = paddle.nn.Embedding(3, 2, padding_idx=1, weight_attr=Constant(1.0))
    assert static.default_main_program().num_ops() == 0
    assert_allclose(run(layer.weight)[0], [[1, 1], [0, 0], [1, 1]])
