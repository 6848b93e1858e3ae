import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn

UNBOUNDED = [
    F.relu,
    F.gelu,
    lambda x: F.gelu(x, True),
    F.silu,
    F.mish,
    F.softplus,
    F.hardswish,
    F.elu,
    F.celu,
]


@pytest.mark.parametrize("function", UNBOUNDED)
def test_large_inputs_reach_the_asymptotes(function, exec_mode):
    x = paddle.to_tensor([-np.inf, -3e38, -200.0, 200.0, 3e38, np.inf], stop_gradient=False)
    y = function(x)
    y.backward()
    floor = -1 if function in (F.elu, F.celu) else 0
    np.testing.assert_allclose(y.numpy(), [floor] * 3 + [200, 3e38, np.inf], 1e-6, 1e-30)
    np.testing.assert_allclose(x.grad.numpy(), [0, 0, 0, 1, 1, 1], atol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        *UNBOUNDED,
        F.relu6,
        F.leaky_relu,
        F.hardsigmoid,
        F.hardtanh,
        F.hardshrink,
        F.softshrink,
        F.thresholded_relu,
        F.log_sigmoid,
    ],
)
def test_nan_passes_through(function, exec_mode):
    assert np.isnan(function(paddle.to_tensor([np.nan, 1.0])).numpy()).tolist() == [True, False]


def test_in_place_variants_change_their_argument(exec_mode):
    x = paddle.to_tensor([-2.0, 3.0])
    assert F.hardtanh_(x, max=2.0) is x
    assert x.tolist() == [-1, 2]


def test_hard_gumbel_samples_follow_the_softmax(exec_mode):
    paddle.seed(1)
    logits = paddle.to_tensor(np.log([[0.2, 0.8]] * 4000), "float32", stop_gradient=False)
    samples = F.gumbel_softmax(logits, hard=True)
    samples[:, 1].sum().backward()
    assert set(samples.numpy().ravel()) == {0, 1}
    np.testing.assert_allclose(samples.numpy().mean(0), [0.2, 0.8], atol=0.03)
    assert logits.grad.numpy()[:, 1].mean() > 0.05


def test_rrelu_is_random_in_training_alone(exec_mode):
    layer, x = nn.RReLU(0.25, 0.75), paddle.full([500], -1.0)
    x.stop_gradient = False
    y = layer(x)
    y.backward()
    assert -0.75 <= y.numpy().min() < -0.7 < -0.3 < y.numpy().max() <= -0.25
    np.testing.assert_array_equal(x.grad.numpy(), -y.numpy())
    layer.eval()
    assert set(layer(x).tolist()) == {-0.5}


def test_layers_keep_paddles_names():
    assert list(nn.PReLU(3).state_dict()) == ["_weight"]
    assert repr(nn.LeakyReLU(0.2)) == "LeakyReLU(negative_slope=0.2)"
