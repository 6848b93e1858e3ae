"""What ordinary scripts do besides the plain loop, often on one rank only."""

import contextlib
import copy
import multiprocessing

import numpy as np
import paddle
import paddle.distributed as dist
import paddle.nn.functional as F
import pytest
from common import RANK, SIZE, TINY, Net, batch, loss_of, momentum, same, same_on_all, train
from paddle import nn, static
from paddle.distributed import fleet
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients
from paddle.io import DataLoader, DistributedBatchSampler


def wrapped(model):
    return paddle.DataParallel(model, None, TINY, TINY)


def weights(*models):
    return [x.astype("float32").numpy() for model in models for x in model.parameters()]


class Nesting(paddle.autograd.PyLayer):
    """Recomputation as projects write it, with a backward pass inside the backward pass."""

    @staticmethod
    def forward(context, x, layer):
        context.x, context.layer = x.detach(), layer
        return layer(x)

    @staticmethod
    def backward(context, g):
        context.x.stop_gradient = False
        with paddle.enable_grad():
            paddle.autograd.backward([context.layer(context.x)], [g])
        return context.x.grad


def unusual_passes():
    def accumulating(model, step, joined):
        with contextlib.nullcontext() if joined else model.no_sync():
            loss_of(model, step + 10, joined).backward()
        if step == 0 and not joined:
            assert len(set(fleet.util.all_gather(model.parameters()[-1].grad[0].item()))) == SIZE
        loss = loss_of(model, step, joined) + model.parameters()[-2].square().sum() * 0.1
        loss.backward(retain_graph=True)
        loss.backward()

    def by_hand(model, step, joined):
        with contextlib.nullcontext() if joined else model.no_sync():
            loss_of(model, step, joined).backward()
        if not joined:
            fused_allreduce_gradients(model.parameters(), fleet.get_hybrid_communicate_group())

    def nested(model, step, joined):
        net = model if joined else model._layers

        def forward(ids):
            hidden = fleet.utils.recompute(net.hidden, net.table(ids))
            return Nesting.apply(hidden, net.head) + net.head(hidden)

        net.forward = forward
        loss_of(model, step, joined).backward()

    for backward, sparse in ((accumulating, True), (by_hand, True), (nested, False)):
        reference, model = Net(0, sparse), Net(RANK, sparse)
        for net in (reference, model):
            net.hidden[0].bias.register_hook(lambda g: g * 0.5)
        model = paddle.DataParallel(model, None, TINY, TINY)
        same_on_all(train(model, False, backward), train(reference, True, backward))
    same_on_all(train(copy.deepcopy(paddle.DataParallel(Net(RANK))), False), train(Net(0), True))


def unused_parameters():
    paddle.seed(0)
    layers = nn.LayerList([nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2)])
    layers.extend([nn.Embedding(9, 2, sparse=True), nn.Embedding(9, 2, sparse=True)])
    model = paddle.DataParallel(layers, None, TINY, TINY, find_unused_parameters=True)
    always, last_only, never, table, idle = model._layers
    ones, ids = paddle.ones([1, 2]), paddle.to_tensor([[4]])
    layers.forward = lambda: (
        always(ones) + (last_only(ones) + table(ids) if RANK == SIZE - 1 else 0)
    )
    model().sum().backward()
    same([always.bias.grad, last_only.bias.grad, table.weight.grad], [1, 1 / SIZE, 1 / SIZE])
    assert table.weight.grad.rows() == [4] and never.bias.grad is None and idle.weight.grad is None
    with pytest.raises(ValueError, match=r"models differ; rank 1 has float32\[2, 4\]"):
        paddle.DataParallel(nn.Linear(2, 3 + RANK))


def which_passes_average():
    """The first five are as in Paddle."""
    net = nn.Linear(1, 1)
    model, x, own = wrapped(net), paddle.full([1, 1], RANK + 1.0), RANK + 1
    mean = (SIZE + 1) / 2

    def gradient(y):
        net.clear_gradients()
        y.sum().backward()
        return net.weight.grad.item()

    assert gradient(model(x)) == mean
    if RANK == 0:
        assert gradient(net(x)) == own
    first = model(x)
    with model.no_sync():
        second = model(x)
    assert gradient(first + second) == 2 * mean
    with model.no_sync():
        second = model(x)
    with paddle.no_grad():
        model(x)
    assert gradient(second) == own
    assert paddle.grad(model(x), [net.weight])[0].item() == own
    assert [gradient(y) for y in (model(x), model(x))] == [mean] * 2
    assert gradient(Nesting.apply(x * net.bias.exp(), model)) == mean
    compiled = paddle.jit.to_static(lambda x: model(x), full_graph=True)
    assert [gradient(compiled(x)) for _ in range(2)] == [mean] * 2
    net.extra = net.create_parameter([1], default_initializer=nn.initializer.Constant(own))
    model.init_reducer()
    assert gradient(model(x) + net.extra * x) == net.extra.grad.item() == mean
    assert net.extra.item() == 1


def accumulated_rows():
    def five_passes(model, step, joined):
        for number in range(5):
            with model.no_sync() if number == 2 and not joined else contextlib.nullcontext():
                (loss_of(model, step + number, joined) / 5).backward()
        assert len(model.parameters()[0].grad.rows()) == 5 * batch(0, True)[0].size

    found = train(wrapped(Net(RANK, True)), False, five_passes)
    same_on_all(found, train(Net(0, True), True, five_passes))


def ragged(step, rank):
    return paddle.to_tensor(
        np.random.default_rng([step, rank]).integers(0, 30, (2 + rank, 2 + step))
    )


def shapes_differ_and_the_first_rank_looks_on():
    def run(ranks):
        paddle.seed(ranks[0])
        net = nn.Sequential(nn.Embedding(30, 40), nn.Linear(40, 40), nn.Tanh())
        model = net if len(ranks) > 1 else wrapped(net)
        clip = nn.ClipGradByGlobalNorm(0.01)
        optimizer = paddle.optimizer.AdamW(
            0.01, epsilon=1e-3, parameters=net.parameters(), grad_clip=clip
        )
        for step in range(6):
            loss = sum(model(ragged(step, rank)).square().mean() for rank in ranks) / len(ranks)
            if ranks == [step % SIZE]:
                loss.item()
            loss.backward()
            if ranks == [0] and step % 2:
                net[1].weight.grad.norm().item()
            optimizer.step()
            optimizer.clear_grad()
            if ranks == [0] and step == 2:
                model(ragged(0, 0)).numpy()  # with no thought of `no_grad`
                paddle.save([model.state_dict(), optimizer.state_dict()], "checkpoint")
                paddle.jit.save(model, "exported", [static.InputSpec([None, 2], "int64")])
        return weights(net)

    same(run([RANK]), run(range(SIZE)))


def adversaries():
    """With a gradient penalty, whose pass need not touch the critic's forward pass."""

    def run(joined):
        paddle.seed(0 if joined else RANK)
        maker, critic = nn.Linear(2, 3), nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1))
        maker, critic = (x if joined else wrapped(x) for x in (maker, critic))
        making, judging = momentum(maker), momentum(critic)
        for step in range(2):
            real = paddle.to_tensor(batch(step, joined)[0] / 30, "float32", stop_gradient=False)
            fake = maker(real[:, :2])
            judging.clear_grad()
            for loss in (critic(fake.detach()).mean(), -critic(real).mean()):
                loss.backward()
            (slope,) = paddle.grad(critic(real), real, create_graph=True)
            (slope.norm(axis=1) - 1).square().mean().backward()
            judging.step()
            making.clear_grad()
            (-critic(fake).mean()).backward()
            making.step()
        return weights(maker, critic)

    same_on_all(run(False), run(True))


def master_weights():
    def run(joined, **options):
        net = Net(0 if joined else RANK)
        optimizer = momentum(net)
        paddle.amp.decorate(net, optimizer, "O2", "bfloat16", **options)
        model = net if joined else wrapped(net)
        for step in range(2):
            with paddle.amp.auto_cast(level="O2", dtype="bfloat16"):
                loss_of(model, step, joined).backward()
            optimizer.step()
            optimizer.clear_grad()
        return [x.numpy() for x in optimizer.state_dict()["master_weights"].values()]

    for options in ({}, {"master_grad": True}):
        found = run(False, **options)
        same_on_all(found, found)
        for x, y in zip(found, run(True, **options), strict=True):
            np.testing.assert_allclose(x, y, atol=5e-3)


class Samples(paddle.io.Dataset):
    def __init__(self, count):
        rng = np.random.default_rng(0)
        self.ids, self.labels = rng.integers(0, 30, (count, 3)), rng.integers(0, 5, (count, 1))

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        return self.ids[index], self.labels[index]


def prepared(net):
    specs = [static.InputSpec([None, n], "int64", name) for n, name in ((3, "ids"), (1, "label"))]
    model = paddle.Model(net, *specs)
    model.prepare(momentum(net), nn.CrossEntropyLoss(), paddle.metric.Accuracy((1, 3)))
    return model


def fitted_alone(data):
    net = Net(0)
    optimizer = momentum(net)
    for ids, labels in list(DataLoader(data, batch_size=4 * SIZE)) * 2:
        F.cross_entropy(net(ids), labels).backward()
        optimizer.step()
        optimizer.clear_grad()
    return weights(net)


def fit():
    """The last batch is short, and the workers are forked from ranks that have joined."""
    data, options = Samples(9 * SIZE), {"epochs": 2, "shuffle": False, "verbose": 0}
    expected = fitted_alone(data)
    model = prepared(Net(RANK))
    model.fit(data, Samples(4), 4, num_workers=1, save_dir="fit", **options)
    same_on_all(weights(model), expected)
    if RANK == 0:
        model.prepare(None, nn.CrossEntropyLoss())
        model.load("fit/final")
        model.evaluate(data, 4, verbose=0)
    start = [x.numpy() for x in Net(RANK).parameters()]
    paddle.enable_static()
    with static.program_guard(static.Program(), static.Program()):
        model = prepared(Net(0))
        model._steps.start()
        for variable, value in zip(model.parameters(), start, strict=True):
            variable.set_value(value)
        model.fit(data, None, 4, **options)
        found = [np.array(x.get_value()) for x in model.parameters()]
    paddle.disable_static()
    same_on_all(found, expected)


def evaluation_in_shares():
    data, model = Samples(5 * SIZE + 1), prepared(Net(RANK))
    loader = DataLoader(data, batch_sampler=DistributedBatchSampler(data, 2))
    found, expected = (model.evaluate(x, 2, verbose=0) for x in (loader, data))
    assert found | {"loss": 0} == expected | {"loss": 0}


def callbacks_agree():
    """Each rank's batch norm has statistics of its own, and so its own validation loss."""
    seen = []

    class Noting(paddle.callbacks.Callback):
        def on_eval_end(self, logs):
            seen.append(np.array(logs["loss"]))

    model = prepared(Net(RANK, norm=nn.BatchNorm1D))
    model.fit(Samples(4 * SIZE), Samples(4), 4, verbose=0, callbacks=[Noting()])
    same_on_all(seen, seen)


def in_a_child():
    assert paddle.ones([2000]).sum().item() == 2000
    with pytest.raises(RuntimeError, match="a rank's child"):
        dist.all_gather_object([], 0)


def forking_in_mid_step():
    def backward(model, step, joined):
        loss_of(model, step, joined).backward()
        if RANK == step == 0 and not joined:
            (child := multiprocessing.get_context("fork").Process(target=in_a_child)).start()
            child.join()
            assert child.exitcode == 0

    same_on_all(train(wrapped(Net(RANK)), False, backward), train(Net(0), True))


fleet.init(is_collective=True)
checks = [
    unusual_passes,
    unused_parameters,
    which_passes_average,
    accumulated_rows,
    shapes_differ_and_the_first_rank_looks_on,
    adversaries,
    master_weights,
    fit,
    evaluation_in_shares,
    callbacks_agree,
    forking_in_mid_step,
]
for check in checks:
    check()
print("checked", SIZE)
