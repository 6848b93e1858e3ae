"""Ways in which published programs use layers."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import sampan as paddle
from sampan import nn


def test_an_initializer_subclass_takes_the_parameters_block():
    class FanIn(nn.initializer.Initializer):
        def forward(self, var, block=None):
            nn.initializer.Constant(self._compute_fans(var)[0])(var, block)

    weight = nn.Conv2D(3, 4, 2).weight
    FanIn()(weight, weight.block)
    assert_array_equal(weight.numpy(), 12)


def test_batch_norm_may_train_between_an_eval_pass_and_its_backward(exec_mode):
    norm = nn.BatchNorm1D(2, epsilon=0.0)
    x = paddle.to_tensor([[1.0, 20.0], [9.0, 40.0]], stop_gradient=False)
    y = norm.eval()(x)
    norm.train()(x)
    y.sum().backward()
    assert_allclose(x.grad.numpy(), np.ones((2, 2)), 1e-6)
    assert_allclose(norm.weight.grad.numpy(), [10, 60], 1e-6)
