import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sampan as paddle
from sampan import nn
from sampan.autograd import recompute, recompute_sequential, saved_tensors_hooks


def block():
    return nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Dropout(0.5), nn.Linear(8, 8), nn.GELU())


def gradients(call, precision="O0"):
    paddle.seed(3)
    net, x = block(), paddle.randn([4, 8])
    with paddle.amp.auto_cast(level=precision, dtype="bfloat16"):
        y = call(net, x)
    paddle.rand([1])
    y.astype("float32").square().sum().backward()
    return [*(p.grad.numpy() for p in net.parameters()), paddle.rand([1]).numpy()]


@pytest.mark.parametrize("precision", ["O0", "O1"])
@pytest.mark.parametrize(
    "call",
    [
        recompute,
        lambda net, x: recompute(lambda *, given: {"y": net(given[0])}, given=[x])["y"],
        lambda net, x: recompute(lambda x: net[3:](recompute(net[:3], x)), x, use_reentrant=False),
        lambda net, x: recompute_sequential({"segments": 2}, net, x),
    ],
    ids=["plain", "nests", "nested", "sequential"],
)
def test_gradients_and_later_random_numbers_are_unchanged(call, precision, exec_mode):
    plain = gradients(lambda net, x: net(x), precision)
    for found, expected in zip(gradients(call, precision), plain, strict=True):
        assert_allclose(found, expected, 1e-5, 1e-6)


def test_intermediate_results_are_dropped_and_made_once_for_each_pass(exec_mode):
    x, made = paddle.full([2000], 0.5, requires_grad=True), []

    def function(x):
        inner = x.exp()
        made.append(weakref.ref(inner._storage))
        return inner.sin().sin() * np.random.rand()

    y = recompute(function, x)
    assert made[0]() is None
    [slope] = paddle.grad(y, x, create_graph=True)
    assert len(made) == 2
    [curvature] = paddle.grad(slope, x)
    e, factor = np.exp(0.5), float(y[0]) / np.sin(np.sin(np.exp(0.5)))
    first, s, c = np.cos(np.sin(e)) * np.cos(e) * e, np.sin(e), np.cos(e)
    second = first - e * e * (np.sin(s) * c * c + np.cos(s) * s)
    assert_allclose([float(slope[0]), float(curvature[0])], [factor * first, factor * second], 1e-4)


def test_a_captured_step_draws_one_mask_for_both_runs():
    x = paddle.ones([64], requires_grad=True)
    graph = paddle.device.cuda.graphs.CUDAGraph()
    graph.capture_begin()
    y = recompute(lambda x: nn.functional.dropout(x).square() * 1, x)
    [slope] = paddle.grad(y, x)
    graph.capture_end()
    masks = set()
    for _ in range(2):
        graph.replay()
        assert slope.tolist() == (2 * y).tolist()
        masks.add(tuple(y.tolist()))
    assert len(masks) == 2


def test_changes_before_the_backward_pass_are_refused():
    net, x, depth = block(), paddle.randn([4, 8]), [1]
    y = recompute(net, x)
    net[3].weight.set_value(net[3].weight * 2)
    with pytest.raises(RuntimeError, match="in-place"):
        y.sum().backward()
    y = recompute(lambda x: net(x * 2), x)
    x.add_(x)
    with pytest.raises(RuntimeError, match="recompute: its gradient needs"):
        y.sum().backward()
    y = recompute(lambda x: net(x) if depth else net(net(x)), x)
    depth.clear()
    with pytest.raises(RuntimeError, match="other work"):
        y.sum().backward()


class Cube(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(ctx, g):
        return 3 * ctx.saved_tensor()[0] ** 2 * g


@pytest.mark.parametrize("cube", [lambda x: x * x * x, Cube.apply])
def test_the_backward_pass_reads_what_the_hooks_give_it(cube, exec_mode):
    x = paddle.to_tensor([2.0], stop_gradient=False)
    with saved_tensors_hooks(lambda t: t.numpy(), paddle.to_tensor):
        y = cube(x)
        with saved_tensors_hooks(lambda t: t.shape, paddle.zeros):
            zeroed = cube(x)
        with saved_tensors_hooks(lambda t: None, lambda _: paddle.zeros([3])):
            misshapen = cube(x)
    [slope] = paddle.grad(y, x, create_graph=True)
    assert [float(g) for g in (slope, *paddle.grad(slope, x), *paddle.grad(zeroed, x))] == [
        12,
        12,
        0,
    ]
    with pytest.raises(ValueError, match=r"shape \[1\], but returned \[3\]"):
        misshapen.backward()


def test_hooks_see_what_autocast_saves_and_end_with_their_block():
    seen, net = [], nn.Linear(2, 2)
    with saved_tensors_hooks(lambda t: seen.append(t.dtype) or t, lambda t: t):
        with paddle.amp.auto_cast(dtype="bfloat16"):
            net(paddle.ones([1, 2]))
        net(paddle.ones([1, 2]))
    net(paddle.ones([1, 2]))
    assert seen == [paddle.bfloat16, paddle.float32]


def test_a_named_generator_leaves_the_default_one_alone_and_is_not_advanced_twice():
    def masks(call):
        tracker = paddle.distributed.fleet.meta_parallel.RNGStatesTracker()
        tracker.add("local", 5)

        def function(x):
            with tracker.rng_state("local"):
                return nn.functional.dropout(x).square() * 1

        paddle.seed(1)
        x = paddle.ones([32], requires_grad=True)
        call(function, x).sum().backward()
        return x.grad.tolist(), function(x).tolist(), float(paddle.rand([]))

    plain = masks(lambda function, x: function(x))
    paddle.seed(1)
    assert plain[2] == float(paddle.rand([])) and masks(recompute) == plain
