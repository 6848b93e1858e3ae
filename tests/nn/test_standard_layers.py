"""What the table cannot say of convolution, pooling, norms, dropout and embedding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn


def images(*shape):
    values = np.random.default_rng(0).normal(3, 2, shape or (2, 4, 5, 6))
    return paddle.to_tensor(values.astype("float32"))


def test_batch_norm_keeps_running_statistics_and_infers_with_them(exec_mode):
    norm, x = nn.BatchNorm2D(4, momentum=0.5), images()
    (norm(x) + norm(x)).sum().backward()
    mean, variance = 0.75 * x.numpy().mean((0, 2, 3)), 0.25 + 0.75 * x.numpy().var((0, 2, 3))
    y = norm.eval()(x).numpy()
    assert_allclose([norm._mean.numpy(), norm._variance.numpy()], [mean, variance], rtol=1e-5)
    assert_allclose(y[0, :, 0, 0], (x.numpy()[0, :, 0, 0] - mean) / variance**0.5, atol=1e-4)
    assert norm._mean.stop_gradient
    assert norm._mean.grad is None


@pytest.mark.parametrize(
    ("make", "learns"),
    [
        (lambda: nn.BatchNorm2D(4, use_global_stats=True), False),
        (lambda: nn.BatchNorm2D(4, use_global_stats=False).eval(), True),
        (lambda: nn.BatchNorm(4, act="relu"), True),
        (lambda: nn.BatchNorm(4, is_test=True), False),
        (lambda: nn.BatchNorm(4).eval(), False),
    ],
)
def test_which_statistics_batch_norm_uses(make, learns):
    norm = make()
    norm(images())
    assert norm._mean.numpy().any() == learns


@pytest.mark.parametrize(
    "make",
    [
        nn.BatchNorm2D,
        nn.InstanceNorm2D,
        lambda n: nn.GroupNorm(2, n),
        lambda _: nn.LayerNorm([5, 6]),
    ],
)
def test_float32_norms_take_half_precision_input(make, exec_mode):
    norm, x = make(4), images().astype("bfloat16")
    y = norm(x)
    y.sum().backward()
    assert (y.dtype, norm.bias.grad.dtype) == (paddle.bfloat16, paddle.float32)
    assert_allclose(y.astype("float32").numpy(), norm(x.astype("float32")).numpy(), atol=0.02)


def test_conversion_to_sync_batch_norm_keeps_the_parameters():
    model = nn.Sequential(nn.Sequential(nn.BatchNorm2D(4)))
    before, expected = model.parameters(), model(images()).numpy()
    model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert type(model[0][0]) is nn.SyncBatchNorm
    assert list(map(id, model.parameters())) == list(map(id, before))
    assert_allclose(model(images()).numpy(), expected)


@pytest.mark.parametrize(
    ("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_padding_modes(mode, numpy_mode, exec_mode):
    conv, x = nn.Conv2D(4, 3, 3, padding=[1, 2], padding_mode=mode), images()
    padded = paddle.to_tensor(np.pad(x.numpy(), [(0, 0), (0, 0), (1, 1), (2, 2)], numpy_mode))
    assert_allclose(conv(x).numpy(), F.conv2d(padded, conv.weight, conv.bias).numpy(), atol=1e-5)


def test_a_convolution_leaves_its_weight_as_the_user_sees_it(exec_mode):
    conv = nn.Conv2D(4, 16, 3)
    before = conv.weight.numpy()
    conv(images()).numpy()
    np.testing.assert_array_equal(conv.weight.flatten().numpy(), before.ravel())


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        (lambda x: nn.Conv2D(4, 1, 3, 2, "SAME")(x), [2, 1, 3, 3]),
        (lambda x: nn.Conv2DTranspose(4, 1, 3, 2, 1, 1)(x), [2, 1, 10, 12]),
        (lambda x: nn.Conv2DTranspose(4, 1, 3, 2, 1, 1)(x, [9, 12]), [2, 1, 9, 12]),
        (lambda x: nn.Conv2DTranspose(4, 1, 3, 2, "same")(x), [2, 1, 9, 12]),
        (lambda x: nn.MaxPool2D(2, ceil_mode=True)(x), [2, 4, 3, 3]),
        (lambda x: nn.AvgPool1D(4, padding="same")(x[0]), [4, 5, 2]),
        (lambda x: nn.MaxUnPool2D(2)(*nn.MaxPool2D(2, return_mask=True)(x)), [2, 4, 4, 6]),
        (lambda x: nn.AdaptiveAvgPool3D(2)(x[None]), [1, 2, 2, 2, 2]),
        (lambda x: nn.Unflatten(1, [-1, 3])(nn.Flatten()(x)), [2, 40, 3]),
        (lambda x: F.one_hot(paddle.to_tensor([[1], [4]])), [2, 1, 5]),
    ],
)
def test_shapes(call, shape):
    assert call(images()).shape == shape


@pytest.mark.parametrize("pool", [nn.MaxPool2D(2), nn.AdaptiveMaxPool2D(1)])
def test_the_first_of_equal_maxima_gets_the_gradient(pool, exec_mode):
    x = paddle.to_tensor(np.ones((1, 1, 2, 2), "float32"), stop_gradient=False)
    pool(x).sum().backward()
    assert x.grad.flatten().tolist() == [1, 0, 0, 0]


def test_dropout_scales_what_it_keeps_and_its_gradient_alike(exec_mode):
    paddle.seed(0)
    x = paddle.to_tensor(np.ones((200, 200), "float32"), stop_gradient=False)
    y = F.dropout(x, 0.75)
    y.sum().backward()
    assert set(np.unique(y.numpy())) == {0, 4}
    assert y.numpy().mean() == pytest.approx(1, abs=0.04)
    np.testing.assert_array_equal(x.grad.numpy(), y.numpy())
    assert (F.dropout(x, 0.75).numpy() != y.numpy()).any()


def test_dropout_modes(exec_mode):
    x = paddle.ones([99])
    assert set(nn.Dropout(0.75).eval()(x).tolist()) == {1}
    assert set(F.dropout(x, 1).tolist()) == {0}
    assert set(F.dropout(x, paddle.to_tensor([0.5])).tolist()) == {0, 2}
    assert set(F.dropout(x, 0.5, mode="downscale_in_infer").tolist()) == {0, 1}
    assert set(F.dropout(x, 0.75, training=False, mode="downscale_in_infer").tolist()) == {0.25}
    assert F.dropout(x, inplace=True) is x
    assert set(x.tolist()) == {0, 2}


@pytest.mark.parametrize(("layout", "axes"), [("NCHW", (2, 3)), ("NHWC", (1, 2))])
def test_dropout2d_drops_whole_channels(layout, axes, exec_mode):
    y = nn.Dropout2D(data_format=layout)(paddle.ones([6, 6, 6, 6])).numpy()
    assert set(np.unique(y.mean(axes))) == {0, 2}


def test_alpha_dropout_keeps_mean_and_variance():
    paddle.seed(0)
    x = paddle.randn([200, 200])
    y = nn.AlphaDropout(0.3)(x).numpy()
    assert_allclose(
        [y.mean(), y.std(), (y == np.median(y[y < -0.9])).mean()], [0, 1, 0.3], atol=0.02
    )


def test_embedding_options(exec_mode):
    ids = paddle.to_tensor([1, 1, 0, 2])
    assert nn.Embedding(3, 2, padding_idx=-1).weight[2].tolist() == [0, 0]
    layer = nn.Embedding(4, 4, 0, 1.0, scale_grad_by_freq=True, _weight=paddle.ones([4, 4]))
    rows = layer(ids)
    rows.sum().backward()
    assert rows[:, 0].tolist() == [0.5, 0.5, 0, 0.5]
    assert layer.weight[1:, 0].tolist() == [0.5, 0.5, 1]
    assert layer.weight.grad[:, 0].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("kind", [nn.Conv2D, nn.Conv2DTranspose])
def test_same_padding_turns_a_dilation_off_as_published_weights_expect(kind):
    dilated, plain = kind(4, 2, 3, padding="same", dilation=7), kind(4, 2, 3, padding=1)
    plain.set_state_dict(dilated.state_dict())
    x = images()
    with pytest.warns(UserWarning, match="turns the dilation"):
        y = dilated(x)
    np.testing.assert_allclose(y.numpy(), plain(x).numpy(), rtol=1e-5, atol=1e-6)


def test_a_vector_of_zeros_normalizes_with_a_finite_gradient():
    x = paddle.to_tensor(np.zeros((1, 2), "float32"), stop_gradient=False)
    (F.normalize(x).sum() + F.cosine_similarity(x, x + 1).sum()).backward()
    assert np.isfinite(x.grad.numpy()).all()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: nn.Conv2D(3, 4, 1)(x), ValueError, "4 channels"),
        (lambda x: nn.Conv2D(4, 4, 7)(x), ValueError, "does not fit"),
        (lambda x: nn.Conv1D(4, 4, 1)(x), ValueError, "conv1d.*3 dimensions"),
        (lambda x: nn.Conv2D(3, 4, 1, groups=2), ValueError, "2 groups"),
        (lambda x: F.conv2d(x, x, stride=0, padding="same"), ValueError, "positive"),
        (lambda x: F.conv2d(x, x, padding=[1, 2, 3]), ValueError, "padding"),
        (lambda x: F.conv2d(x, x, padding=[[1, 0]] * 4), ValueError, "zeros for the batch"),
        (lambda x: F.conv2d(x, x, paddle.ones([1])), ValueError, "bias needs 2"),
        (lambda x: F.conv2d(x, x, data_format="NCL"), ValueError, "data_format"),
        (lambda x: nn.Conv2DTranspose(4, 1, 3)(x, [9, 9]), ValueError, "output_size"),
        (lambda x: F.max_pool2d(x, 7, 1), ValueError, "does not fit"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=0), ValueError, "divisor_override"),
        (lambda x: F.adaptive_avg_pool2d(x, 0), ValueError, "cannot pool"),
        (lambda x: nn.BatchNorm2D(1)(x), ValueError, "needs 4 elements"),
        (lambda x: nn.BatchNorm1D(4)(x), ValueError, "2 or 3 dimensions"),
        (lambda x: nn.LayerNorm(5)(x), ValueError, "does not end in"),
        (lambda x: F.group_norm(x, 3), ValueError, "3 groups"),
        (lambda x: F.dropout(x, 2), ValueError, "between 0 and 1"),
        (lambda x: F.dropout(x, "a"), TypeError, "number"),
        (lambda x: F.one_hot(paddle.to_tensor([3]), 3), ValueError, "one_hot: index 3"),
        (lambda x: nn.Embedding(3, 2)(paddle.to_tensor([-1])), ValueError, "embedding: index -1"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(images())


@pytest.mark.parametrize("kernel", [None, 2])
def test_fractional_pooling_draws_new_bins_and_tells_where_the_maxima_were(kernel):
    x, pool = paddle.randn([1, 2, 5, 11, 13]), nn.FractionalMaxPool3D([2, 7, 5], kernel, None, True)
    masks = set()
    for _ in range(12):
        y, mask = pool(x)
        found = paddle.take_along_axis(x.flatten(2), mask.flatten(2), 2)
        assert found.tolist() == y.flatten(2).tolist()
        masks.add(mask.numpy().tobytes())
    assert len(masks) > 1


def test_assigning_a_state_takes_its_dtypes():
    layer, given = nn.Linear(2, 2), nn.Linear(2, 2).double()
    layer.load_state_dict(given.state_dict(), assign=True)
    np.testing.assert_array_equal(layer.weight.numpy(), given.weight.numpy(), strict=True)


def test_group_norm_takes_its_weights_before_or_after_epsilon():
    x, (weight, bias) = paddle.randn([2, 4, 3]), paddle.randn([2, 4])
    right = nn.functional.group_norm(x, 2, 0.1, weight, bias).tolist()
    assert nn.functional.group_norm(x, 2, weight, bias, 0.1).tolist() == right
    assert nn.functional.group_norm(x, 2, weight, bias=bias, eps=0.1).tolist() == right
