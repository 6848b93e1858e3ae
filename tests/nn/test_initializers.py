"""Initializers, the layers' defaults, and weights that are computed from other parameters."""

import copy

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.nn import initializer as I

UNIFORM = 3**0.5  # its largest value, in standard deviations


def drawn(initializer, *shape):
    return paddle.create_parameter(shape, "float32", default_initializer=initializer).numpy()


@pytest.mark.parametrize(
    ("make", "mean", "std", "reach"),
    [
        (lambda: drawn(I.Normal(1, 3), 100, 400), 1, 3, None),
        (lambda: drawn(I.Uniform(1, 3), 100, 400), 2, 1 / UNIFORM, UNIFORM),
        (lambda: drawn(I.TruncatedNormal(), 100, 400), 0, 0.8796, 2 / 0.8796),
        (lambda: drawn(I.TruncatedNormal(std=0.02), 100, 400), 0, 0.02, None),
        (lambda: drawn(I.TruncatedNormal(a=10, b=20), 100, 400), 10.0981, 0.0972, None),
        (lambda: drawn(I.XavierNormal(gain=2), 100, 400), 0, 2 * (2 / 500) ** 0.5, None),
        (lambda: drawn(I.KaimingUniform(), 100, 400), 0, (2 / 100) ** 0.5, UNIFORM),
        (lambda: drawn(I.KaimingNormal(mode="fan_out"), 200, 50, 2, 2), 0, (2 / 800) ** 0.5, None),
        (lambda: nn.Linear(100, 400).weight.numpy(), 0, (2 / 500) ** 0.5, UNIFORM),
        (lambda: nn.Conv2D(100, 100, 3, groups=2).weight.numpy(), 0, (2 / 900) ** 0.5, None),
        (lambda: nn.Conv2DTranspose(60, 80, 3).weight.numpy(), 0, (2 / 1260) ** 0.5, UNIFORM),
    ],
)
def test_distributions(make, mean, std, reach, exec_mode):
    paddle.seed(3)
    scaled = (make() - mean) / std
    assert abs(scaled.mean()) < 0.03
    assert abs(scaled.std() - 1) < 0.03
    largest = np.abs(scaled).max()
    assert largest > 3 if reach is None else largest == pytest.approx(reach, rel=0.01)


@pytest.mark.parametrize("shape", [(4, 3, 2), (6, 4)])
def test_orthogonal(shape, exec_mode):
    singular = np.linalg.svd(drawn(I.Orthogonal(2), *shape).reshape(shape[0], -1))[1]
    np.testing.assert_allclose(singular, 2, rtol=1e-5)


def test_dirac_passes_channels_through():
    x = paddle.rand([1, 4, 5])
    conv = nn.Conv1D(4, 4, 3, padding=1, groups=2, weight_attr=I.Dirac(2))
    np.testing.assert_array_equal(conv(x).numpy(), x.numpy())


def test_bilinear_interpolates():
    tent = [0.25, 0.75, 0.75, 0.25]
    np.testing.assert_array_equal(drawn(I.Bilinear(), 2, 1, 4, 4)[1, 0], np.outer(tent, tent))


def test_assign_copies_and_casts(exec_mode):
    source = np.array([1.0, 2.0])
    initializer = I.Assign(source)
    source[0] = 9
    found = drawn(initializer, 2)
    assert (found.tolist(), found.dtype) == ([1, 2], "float32")


def test_the_attribute_outranks_the_global_initializer_which_outranks_the_default():
    I.set_global_initializer(I.Constant(3), I.Constant(4))
    try:
        norm = nn.BatchNorm1D(1, bias_attr=paddle.ParamAttr(initializer=I.Constant(5)))
        assert [p.item() for p in norm.parameters()] == [3, 5, 0, 1]
    finally:
        I.set_global_initializer(None)
    assert nn.BatchNorm1D(1).weight.item() == 1


def test_param_attr_reaches_the_parameter():
    attr = paddle.ParamAttr("w", learning_rate=0.1, trainable=False, need_clip=False)
    layer = nn.Linear(1, 1, attr, False)
    w = layer.weight
    assert (w.name, w.stop_gradient, w.need_clip, layer.bias) == ("w", True, False, None)
    assert w.optimize_attr == {"learning_rate": 0.1}


def test_weight_norm_comes_and_goes_without_changing_the_output(exec_mode):
    conv, x = nn.Conv1D(2, 3, 2), paddle.rand([1, 2, 4])
    expected = conv(x).numpy()
    conv = copy.deepcopy(nn.utils.weight_norm(conv))
    assert list(conv.state_dict()) == ["bias", "weight_v", "weight_g"]
    conv(x).sum().backward()
    slopes = expected.sum((0, 2)) / conv.weight_g.numpy()
    np.testing.assert_allclose(conv.weight_g.grad.numpy(), slopes, atol=1e-5)
    nn.utils.remove_weight_norm(conv)
    assert list(conv.state_dict()) == ["bias", "weight"]
    np.testing.assert_allclose(conv(x).numpy(), expected, atol=1e-5)


def test_spectral_norm_converges_over_calls_and_survives_them(exec_mode):
    weight = np.diag([4.0, 1, 2]).astype("float32")
    layer = nn.utils.spectral_norm(nn.Linear(3, 3, I.Assign(weight)), n_power_iterations=5)
    sum(layer(paddle.ones([1, 3])).sum() for _ in range(3)).backward()
    np.testing.assert_allclose(layer.weight.numpy(), weight / 4, atol=1e-4)
    alone = nn.SpectralNorm([3, 3], power_iters=20)(paddle.to_tensor(weight))
    np.testing.assert_allclose(alone.numpy(), weight / 4, atol=1e-4)


def test_parameters_as_one_vector(exec_mode):
    layer = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(paddle.arange(6.0), layer.parameters())
    assert layer.bias.tolist() == [4, 5]
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == list(range(6))
