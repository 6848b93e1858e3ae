"""Optimizers written against Paddle's private methods."""

import io

import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan import nn, optimizer


def weight():
    return paddle.create_parameter([3], "float32", default_initializer=nn.initializer.Constant(2.0))


def step(opt, *params):
    sum(p.sum() for p in params).backward()
    opt.step()
    opt.clear_grad()


class Heavy(optimizer.Optimizer):
    def _create_accumulators(self, block, parameters):
        for p in parameters:
            self._add_accumulator("pace", p)

    def _append_optimize_op(self, block, param_and_grad):
        p, g = param_and_grad
        pace = self._get_accumulator("pace", p)
        paddle.assign(pace * 0.5 + g, pace)
        p.subtract_(self._create_param_lr(param_and_grad) * pace)


def test_a_new_update_gets_clipped_and_penalised_gradients_and_resumes(exec_mode):
    p = weight()
    options = (0.1, [p], 0.25, nn.ClipGradByValue(0.5))
    first, second, file = Heavy(*options), Heavy(*options), io.BytesIO()
    step(first, p)
    assert_allclose(p.numpy(), 1.9, 1e-6)
    assert_allclose(first._accumulators["pace"][p.name].numpy(), 1.0)
    paddle.save(first.state_dict(), file)
    file.seek(0)
    second.set_state_dict(paddle.load(file))
    step(second, p)
    assert_allclose(p.numpy(), 1.9 - 0.1 * (0.5 + 0.5 + 0.25 * 1.9), 1e-6)


def test_a_wrapped_update_can_change_each_parameters_rate(exec_mode):
    a, b = weight(), weight()

    class Layerwise(optimizer.AdamW):
        def _append_optimize_op(self, block, param_and_grad):
            p = param_and_grad[0]
            p.optimize_attr["learning_rate"] = 0.5 if p is a else 1.0
            super()._append_optimize_op(block, param_and_grad)
            p.optimize_attr["learning_rate"] = 1.0

    opt = Layerwise(0.1, parameters=[{"params": [a], "weight_decay": 0.0}, {"params": [b]}])
    step(opt, a, b)
    assert_allclose([a.numpy()[0], b.numpy()[0]], [1.95, 2 * (1 - 0.1 * 0.01) - 0.1], 1e-6)


def test_step_goes_through_an_overridden_apply():
    class Doubled(optimizer.SGD):
        def _apply_optimize(self, loss, startup_program, params_grads, param_group_idx=0):
            doubled = [(p, g * 2) for p, g in params_grads]
            super()._apply_optimize(loss, startup_program, doubled, param_group_idx)

    p = weight()
    step(Doubled(0.1, [p]), p)
    assert_allclose(p.numpy(), 1.8, 1e-6)


def test_a_bad_label_leaves_the_weights(exec_mode):
    p = weight()
    opt = Heavy(0.1, [p])
    with pytest.raises(IndexError, match="label 7"):
        label = (p[:1] + 5).astype("int64")
        nn.functional.cross_entropy(p[None], label).backward()
        opt.step()
    assert_allclose(p.numpy(), 2.0)
