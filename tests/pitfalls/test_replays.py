"""Work that is recorded once and run many times sees all that has changed in between."""

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn
from sampan.optimizer import lr

DRAWS = {
    "rand": lambda x: paddle.rand([64]),
    "randn": lambda x: paddle.randn([64]),
    "randint": lambda x: paddle.randint(0, 1000, [64]),
    "randperm": lambda x: paddle.randperm(64),
    "normal": lambda x: paddle.normal(x, x),
    "uniform_": lambda x: x.clone().uniform_(),
    "bernoulli": paddle.bernoulli,
    "poisson": paddle.poisson,
    "multinomial": lambda x: paddle.multinomial(x, 20),
    "standard_gamma": paddle.standard_gamma,
    "alpha_dropout": F.alpha_dropout,
    "dropout2d": lambda x: F.dropout2d(x.reshape([1, 64, 1, 1])),
    "rrelu": lambda x: F.rrelu(-x),
    "gumbel_softmax": F.gumbel_softmax,
    "distribution": lambda x: paddle.distribution.Beta(x, x).sample(),
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("full_graph", [False, True])
def test_a_traced_function_draws_anew(name, full_graph):
    function = paddle.jit.to_static(lambda x: DRAWS[name](x), full_graph=full_graph)
    assert len({function(paddle.full([64], 0.5)).numpy().tobytes() for _ in range(5)}) == 5


@pytest.mark.parametrize("name", DRAWS)
def test_a_program_draws_anew_and_follows_the_seed(name, programs):
    result, executor = DRAWS[name](paddle.static.data("x", [64])), paddle.static.Executor()

    def runs():
        paddle.seed(1)
        feed = {"x": np.full(64, 0.5, "float32")}
        return [executor.run(programs[0], feed, [result])[0].tobytes() for _ in range(4)]

    first = runs()
    assert len(set(first)) == 4 and runs() == first


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.drop = nn.Linear(3, 3), nn.BatchNorm1D(3), nn.Dropout()
        self.factor, self.offset = 1.0, paddle.zeros([3])
        self.register_buffer("mask", paddle.ones([3]))

    def forward(self, x):
        return self.drop(self.norm(self.first(x))) * self.mask * self.factor + self.offset


CHANGES = {
    "eval of one layer": lambda net: net.drop.eval(),
    "a number": lambda net: setattr(net, "factor", 3.0),
    "a sublayer's number": lambda net: setattr(net.drop, "p", 0.1),
    "a tensor": lambda net: setattr(net, "offset", paddle.ones([3])),
    "a tensor's values": lambda net: net.offset.add_(paddle.ones([3])),
    "a buffer": lambda net: setattr(net, "mask", paddle.full([3], 2.0)),
    "a weight's values": lambda net: net.first.weight.set_value(np.eye(3, dtype="float32")),
    "a weight": lambda net: setattr(net.first, "weight", net.create_parameter([3, 3])),
    "a sublayer": lambda net: setattr(net, "first", nn.Linear(3, 3)),
    "a frozen weight": lambda net: setattr(net.first.weight, "stop_gradient", True),
    "a hook": lambda net: net.first.register_forward_post_hook(lambda _, x, y: y * y),
    "a gradient's hook": lambda net: net.first.weight.register_hook(lambda g: g * 2),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_traced_layer_follows_a_change(change):
    def history(wrap):
        paddle.seed(0)
        net, x, seen = wrap(Net()), paddle.rand([8, 3]), []
        for step in range(8):
            if step == 4:
                CHANGES[change](net)
            y = net(x)
            (y * x).sum().backward()
            gradients = [np.zeros(1) if p.grad is None else p.grad for p in net.parameters()]
            seen += [np.array(z).ravel() for z in (y, *gradients)]
            net.clear_gradients(set_to_zero=False)
        return np.concatenate(seen)

    np.testing.assert_allclose(history(paddle.jit.to_static), history(lambda net: net), atol=1e-4)


OPTIMIZERS = "SGD Momentum Adam AdamW Adamax Adagrad Adadelta RMSProp Lamb NAdam RAdam".split()  # noqa: SIM905


@pytest.mark.parametrize("kind", OPTIMIZERS)
@pytest.mark.parametrize("sparse", [False, True])
def test_a_program_steps_as_dense_dynamic_training_does(kind, sparse, programs):
    table, batches = np.linspace(-1, 1, 8, dtype="float32"), np.arange(48).reshape(8, 6) % 4

    def parts(sparse):
        start = paddle.ParamAttr(initializer=nn.initializer.Assign(table.reshape(4, 2)))
        layer, rate = (
            nn.Embedding(4, 2, sparse=sparse, weight_attr=start),
            lr.StepDecay(0.1, 2, 0.5),
        )
        options = {"parameters": layer.parameters(), "grad_clip": nn.ClipGradByNorm(2.0)}
        return layer, rate, getattr(paddle.optimizer, kind)(learning_rate=rate, **options)

    layer, rate, optimizer = parts(sparse)
    loss = layer(paddle.static.data("ids", [6], "int64")).square().sum()
    optimizer.minimize(loss)
    executor, found, right = paddle.static.Executor(), [], []
    executor.run(programs[1])
    for ids in batches:
        found += executor.run(programs[0], {"ids": ids}, [loss])
        rate.step()
    with paddle.base.dygraph.guard():
        layer, rate, optimizer = parts(False)
        for ids in batches:
            loss = layer(paddle.to_tensor(ids)).square().sum()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            rate.step()
            right.append(float(loss))
    np.testing.assert_allclose(found, right, rtol=1e-5)


def test_autocast_sees_a_weight_that_changes_inside_its_block():
    layer, x = nn.Linear(2, 1, bias_attr=False), paddle.ones([1, 2])
    layer.weight.set_value(paddle.ones([2, 1]))
    optimizer, seen = paddle.optimizer.SGD(0.25, parameters=layer.parameters()), []
    with paddle.amp.auto_cast(dtype="bfloat16"):
        for _ in range(3):
            (y := layer(x)).backward()
            optimizer.step()
            optimizer.clear_grad()
            seen.append(float(y))
    assert seen == [2, 1.5, 1]


def test_a_cached_plan_tells_equal_numbers_of_other_types_apart(compiled):
    x = paddle.ones([3], "int32")
    assert [(x * n).dtype for n in (1, 1.0, True)] == [paddle.int32, paddle.float32, paddle.int32]
    for make in (
        lambda zero: paddle.full([3], zero),
        lambda zero: F.pad(paddle.ones([1]), [1, 0], value=zero),
        lambda zero: paddle.ones([3]).masked_fill(x > 0, zero),
        paddle.jit.to_static(lambda zero: paddle.ones([3]) * zero),
    ):
        signs = [np.signbit(make(zero).numpy()[0]) for zero in (0.0, 0.0, 0.0, -0.0)]
        assert signs == [False, False, False, True]
