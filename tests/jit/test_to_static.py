"""What holds for `to_static` with and without `full_graph`."""

import copy
import gc
import weakref

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.jit import to_static
from sampan.static import InputSpec


@pytest.fixture(params=[False, True], ids=["default", "full_graph"])
def convert(request):
    return lambda f, **options: to_static(f, full_graph=request.param, **options)


def close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=2e-5, atol=1e-6)


def leaf(values):
    return paddle.to_tensor(values, "float32", stop_gradient=False)


def test_input_spec():
    spec = InputSpec([None, 3], "int64", "x")
    assert repr(spec) == "InputSpec(shape=(-1, 3), dtype=paddle.int64, name=x, stop_gradient=False)"
    assert spec.batch([4]) is spec and spec.shape == (4, -1, 3)
    assert spec.unbatch().unbatch().shape == (3,)
    assert InputSpec.from_numpy(np.ones(2), "a") == InputSpec([2], "float64", "a")
    assert InputSpec.from_tensor(paddle.ones([2]), "a") == InputSpec([2], name="a")
    for error, call in [
        (TypeError, lambda: InputSpec(3)),
        (ValueError, lambda: InputSpec(["a"])),
        (ValueError, lambda: InputSpec([]).unbatch()),
        (ValueError, lambda: spec.batch([1, 2])),
        (TypeError, lambda: spec.batch(2.0)),
        (ValueError, lambda: InputSpec.from_tensor(1)),
    ]:
        with pytest.raises(error):
            call()


def test_the_default_mode_runs_the_python_each_time():
    seen = []

    @to_static
    def f(x):
        seen.append(float(x))
        return x + 1 if x > 0 else x - 1

    assert [float(f(paddle.to_tensor(v))) for v in (1.0, -1.0)] == [2, -2]
    assert seen == [1, -1] and f.__name__ == "f"
    with pytest.raises(RuntimeError, match="full_graph=True"):
        f.get_traced_count()


def test_two_calls_keep_their_own_saved_values(convert, exec_mode):
    f = convert(lambda w, x: (w * w * x).sum())
    w = leaf([3.0])
    (f(w, paddle.to_tensor([5.0])) + 10 * f(w, paddle.to_tensor([7.0]))).backward()
    close(w.grad, [6 * 75])


def test_training_matches_dynamic_mode(convert, exec_mode):
    plain = nn.Sequential(
        nn.Conv2D(1, 2, 3, bias_attr=False),
        nn.BatchNorm2D(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(8, 3),
    )
    converted = convert(copy.deepcopy(plain), input_spec=[InputSpec([None, 1, 4, 4])])
    for net in (plain, converted):
        random = np.random.default_rng(0)
        optimizer = paddle.optimizer.SGD(0.1, parameters=net.parameters())
        for step in range(5):
            net.eval() if step == 2 else net.train()
            x = paddle.to_tensor(random.normal(size=(step + 2, 1, 4, 4)), "float32")
            net(x).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
    for name, value in plain.state_dict().items():
        close(converted.state_dict()[name], value)


def test_dropout_draws_afresh_and_follows_a_layer_of_the_closure(convert):
    drop = nn.Dropout(0.5)
    f, x = convert(lambda x: drop(x)), paddle.ones([200])
    drop.eval()
    close(f(x), x)
    drop.train()
    assert len({f(x).numpy().tobytes() for _ in range(3)} | {x.numpy().tobytes()}) == 4


def test_writes_in_place_reach_inputs_and_outer_tensors(convert, exec_mode):
    total = paddle.zeros([2])

    def f(x):
        x[0] = 5
        total.add_(x)
        fresh = paddle.to_tensor([1.0, 1.0])
        return fresh.add_(total)

    f, x = convert(f), paddle.ones([2])
    first, second = f(x), f(x)
    close([x, total, first, second], [[5, 1], [10, 2], [6, 2], [11, 3]])


def test_gradients_stop_where_the_function_stops_them(convert):
    w = leaf([2.0])

    def f(x):
        with paddle.no_grad():
            a = x * w
        b = x * 3
        b.stop_gradient = True
        c = x * 1
        c *= w
        return (a + b + x.detach() + w.detach()) * x + c, a, x.detach()

    x = leaf([5.0])
    y, a, d = convert(f)(x)
    y.backward()
    close([x.grad, w.grad], [[10 + 15 + 5 + 2 + 2], [5]])
    assert a.stop_gradient and d.stop_gradient and not x.stop_gradient


def test_grad_mode_and_frozen_parameters_may_change(convert):
    net, x = convert(nn.Linear(2, 1)), paddle.ones([1, 2])
    with paddle.no_grad():
        assert net(x).stop_gradient
    net.requires_grad_(False)
    assert net(x).stop_gradient
    net.requires_grad_(True)
    net(x).backward()
    close(net.weight.grad, [[1], [1]])
    net.bias = net.create_parameter([1], default_initializer=nn.initializer.Constant(100))
    close(net(x * 0), [[100]])


class Running(nn.Layer):
    def __init__(self):
        super().__init__()
        self.total = None

    def forward(self, x):
        self.total = x if self.total is None else self.total + x
        return self.total * 2


def test_tensors_assigned_to_a_layer_persist(convert):
    net = convert(Running())
    assert [float(net(paddle.to_tensor(v))) for v in (1.0, 2.0, 3.0, 4.0)] == [2, 6, 12, 20]
    assert float(net.total) == 10


def test_nested_arguments_and_results(convert):
    f = convert(lambda d, *, k=1: {"y": [d["a"] * k, (d["b"][0] + d["b"][1], None)], "k": k})
    for k in (2, 3, 3.5):
        result = f({"a": paddle.ones([1]), "b": (paddle.ones([1]), 4)}, k=k)
        assert (float(result["y"][0]), float(result["y"][1][0])) == (k, 5)
        assert result["k"] == k and result["y"][1][1] is None


class Cube(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensor()[0] * 100


def test_a_py_layer_keeps_its_own_backward(convert):
    f = convert(lambda x: Cube.apply(x + 1) * 2)
    for value in (1.0, 2.0):
        x = leaf([value])
        y = f(x)
        y.backward()
        close([y, x.grad], [[2 * (value + 1) ** 3], [200 * (value + 1)]])


def test_methods_copies_and_rollback(convert):
    class Net(nn.Linear):
        @convert
        def forward(self, x):
            return super().forward(x)

    x = paddle.ones([1, 2])
    for net in (Net(2, 1), convert(nn.Linear(2, 1))):
        before = net(x)
        twin = copy.deepcopy(net)
        twin.bias.set_value(np.array([7], "float32"))
        close([net(x), twin(x)], [before, before + 7])
        assert twin.forward.class_instance is twin
        assert net.forward.rollback() == net.forward and not hasattr(net.forward, "rollback")
        gone = weakref.ref(twin)
        del twin
        gc.collect()
        assert gone() is None


def test_enable_to_static():
    f = to_static(full_graph=True)(lambda x: x.item())
    paddle.jit.enable_to_static(False)
    try:
        assert f(paddle.ones([])) == 1
    finally:
        paddle.jit.enable_to_static(True)
    with pytest.raises(RuntimeError):
        f(paddle.ones([]))


def test_a_leaf_that_is_made_inside_gathers_its_own_gradient(convert):
    def f(x):
        own, fresh = x.detach(), paddle.ones([1])
        own.stop_gradient = fresh.stop_gradient = False
        y = own * own * x * fresh
        return y + paddle.grad(y, own, create_graph=True)[0], own, fresh

    x = leaf([3.0])
    y, own, fresh = convert(f)(x)
    y.backward()
    close([y, x.grad, own.grad, fresh.grad], [[45], [15], [24], [45]])


def test_a_write_through_a_view_reaches_its_base(convert):
    def f(x):
        y = x * 1
        row = y[0]
        row.multiply_(x[1])
        y[1] = 0
        total = paddle.zeros([2, 1])
        total[0].add_(y[0])
        return total

    x = leaf([[2.0], [3.0]])
    y = convert(f)(x)
    y.sum().backward()
    close([y, x.grad], [[[6], [0]], [[3], [2]]])
