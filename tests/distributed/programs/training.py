"""Training on several ranks, against each rank's own run of one process on the joined batch."""

import contextlib

import numpy as np
import paddle
import paddle.distributed as dist
import paddle.nn.functional as F
import pytest
from common import RANK, SIZE, STEPS, TINY, Net, batch, loss_of, momentum, same, same_on_all, train
from paddle import nn, static
from paddle.distributed import fleet
from paddle.distributed.fleet.base.private_helper_function import wait_server_ready

from sampan.engine.backends import cpu
from sampan.engine.backends.registry import backend_of


def strategies():
    flat, tiered = fleet.DistributedStrategy(), fleet.DistributedStrategy()
    tiered.fuse_all_reduce_ops, tiered.nccl_comm_num = False, 2
    tiered.use_hierarchical_allreduce = True
    tiered.hierarchical_allreduce_inter_nranks = 3 if SIZE == 3 else 2
    return flat, tiered


def dynamic():
    for sparse in (False, True):
        expected = train(Net(0, sparse), True)
        for strategy in strategies():
            fleet.init(is_collective=True, strategy=strategy)
            model = fleet.distributed_model(Net(RANK, sparse))
            same_on_all(train(model, False), expected)
    lanes = model._reducer.averager.lanes
    assert [str(lane) for lane in lanes] == ["hierarchical" if SIZE == 4 else "flat"] * 2
    loss_of(model, 0, False).backward()
    assert model._layers.table.weight.grad.rows() == batch(0, True)[0].ravel().tolist()
    assert list(model.state_dict()) == list(Net(0).state_dict())


def steps(code, word):
    return [position for position, name in enumerate(code.step_names) if word in name]


def overlaps(code):
    """Products of the backward pass run between the buckets' beginnings, and the ends come last."""
    begins, ends = steps(code, "(begin)"), steps(code, "(end)")
    assert len(begins) == len(ends) == 5 and max(begins) < min(ends)
    assert any(begins[0] < position < begins[-1] for position in steps(code, "product"))


@contextlib.contextmanager
def plans():
    made, executable = [], cpu.executable
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "executable", lambda x: made.append(executable(x)) or made[-1])
        yield made


def one_plan_a_step():
    model = paddle.DataParallel(Net(0), comm_buffer_size=TINY, last_comm_buffer_size=TINY)
    optimizer = momentum(model)
    with plans() as made:
        loss = loss_of(model, 0, False) + paddle.ones([2000]).sum()
        loss.backward()
        optimizer.step()
    (code,) = made
    overlaps(code)


def batch_norm():
    expected = train(Net(0, norm=nn.BatchNorm1D), True)
    model = nn.SyncBatchNorm.convert_sync_batchnorm(Net(RANK, norm=nn.BatchNorm1D))
    same_on_all(train(paddle.DataParallel(model, None, TINY, TINY), False), expected)
    same_on_all(
        train_program(RANK, strategies()[0], norm=nn.SyncBatchNorm),
        train_program(0, norm=nn.BatchNorm1D),
    )
    # Rank i has i images, so the first has none.
    images = np.random.default_rng(0).normal(100, 1, (sum(range(SIZE)), 2, 3, 3)).astype("float32")
    part, found = slice(sum(range(RANK)), sum(range(RANK + 1))), []
    for norm, rows in ((nn.SyncBatchNorm(2), part), (nn.BatchNorm2D(2), slice(None))):
        y = norm(x := paddle.to_tensor(images[rows], stop_gradient=False))
        y.exp().sum().backward()
        found.append([y.numpy(), x.grad.numpy(), norm._variance.numpy()])
    for mine, whole in zip(
        found[0], [found[1][0][part], found[1][1][part], found[1][2]], strict=True
    ):
        np.testing.assert_allclose(mine, whole, atol=2e-4)


def branches_beside_sync_batch_norm():
    """The ranks come to their buckets and to the norm's sums in different orders."""
    net = nn.LayerList([nn.Linear(2, 2), nn.SyncBatchNorm(2), nn.Linear(2, 2)])
    first, norm, roaming = net
    net.forward = lambda x: roaming(norm(first(x))) if RANK else norm(roaming(first(x)))
    paddle.DataParallel(net, None, TINY, TINY)(paddle.rand([3, 2])).exp().sum().backward()
    grads = [x.grad.numpy() for x in net.parameters() if not x.stop_gradient]
    same_on_all(grads, grads)


def a_failed_step_talks_once():
    norm, table = nn.SyncBatchNorm(2), paddle.ones([3, 2])
    y = norm(paddle.full([2000, 2], RANK, "float32"))
    bad = F.embedding((y[:, 0] * 0).astype("int64") + 5 * (RANK == 0), table)
    with pytest.raises(ValueError, match="5") if RANK == 0 else contextlib.nullcontext():
        bad.numpy()
    same([norm._mean], [0.1 * np.mean(range(SIZE))])
    dist.all_reduce(table)
    same([table], [SIZE])


def train_program(seed, strategy=None, compiled=None, **options):
    """On the joined batch, unless a strategy or a `compiled` says how to share it."""
    main, startup, scope = static.Program(), static.Program(), static.Scope()
    paddle.enable_static()
    with static.program_guard(main, startup), static.scope_guard(scope):
        model = Net(seed, **options)
        ids, labels = static.data("ids", [-1, 3], "int64"), static.data("labels", [-1], "int64")
        loss, optimizer = F.cross_entropy(model(ids), labels), momentum(model)
        (fleet.distributed_optimizer(optimizer, strategy) if strategy else optimizer).minimize(loss)
        testing = main.clone(for_test=True)
        program = compiled(main, startup) if compiled else main
        executor = static.Executor()
        executor.run(startup)
        for step in range(STEPS):
            feed = dict(
                zip(("ids", "labels"), batch(step, not (strategy or compiled)), strict=True)
            )
            executor.run(program, feed, [loss] * (RANK == 0))
        if RANK == 0:
            executor.run(testing, feed, [loss])  # which must wait for no other rank
    paddle.disable_static()
    return [np.array(scope.find_var(x.name).get_tensor()) for x in model.parameters()]


def programs():
    for sparse in (True, False):
        expected = train_program(0, sparse=sparse)
        for strategy in strategies():
            with plans() as made:
                same_on_all(train_program(RANK, strategy, sparse=sparse), expected)
    overlaps(max(made, key=lambda code: len(steps(code, "(begin)"))))
    same_on_all(train_program(RANK, compiled=set_up_by_hand), expected)


def mixed_program():
    """Halves round, so this is only near the joined batch; but the ranks agree to the bit."""
    strategy = fleet.DistributedStrategy()
    strategy.amp, strategy.amp_configs = True, {"init_loss_scaling": 128}
    found, expected = train_program(RANK, strategy), train_program(0)
    same_on_all(found, found)
    assert 1e-5 < max(np.abs(a - b).max() for a, b in zip(found, expected, strict=True)) < 1e-2


def set_up_by_hand(main, startup):
    endpoints, kind = fleet.worker_endpoints(), ("nccl", "bkcl")[SIZE % 2]
    if RANK == 0:
        wait_server_ready(endpoints[1:])
    block, raw = startup.global_block(), paddle.base.core.VarDesc.VarType.RAW
    names = [f"{kind.upper()}ID", f"{kind.upper()}ID_1"]
    ids = [block.create_var(name=name, persistable=True, type=raw) for name in names]
    attrs = {"trainers": endpoints, "trainer_id": RANK, f"{kind}_comm_num": 2}
    block.append_op(type=f"gen_{kind}_id", inputs={}, outputs={names[0]: ids[0]}, attrs=attrs)
    count = block.create_var(name="count", shape=[1], dtype="float32", persistable=True)
    block.append_op("c_allreduce_sum", {"X": startup_ones(startup)}, {"Out": count}, {"ring_id": 0})
    with static.scope_guard(static.Scope()):
        first, second, counted = static.Executor().run(startup, fetch_list=[*ids, count])
    assert counted == [SIZE] and first.tobytes() != second.tobytes()
    same_on_all([first, second], [first, second])
    strategy = static.BuildStrategy()
    strategy.num_trainers, strategy.trainer_id = SIZE, RANK
    setattr(strategy, f"{kind}_comm_num", 2)
    return static.CompiledProgram(main, strategy)


def startup_ones(startup):
    with static.program_guard(startup):
        return paddle.ones([1])


def captured():
    model = paddle.DataParallel(Net(RANK))
    optimizer, graph = momentum(model), paddle.device.cuda.graphs.CUDAGraph()
    ids, labels = map(paddle.to_tensor, batch(0, False))
    graph.capture_begin()
    F.cross_entropy(model(ids), labels).backward()
    optimizer.step()
    optimizer.clear_grad()
    graph.capture_end()
    for step in range(STEPS):
        for x, values in zip((ids, labels), batch(step, False), strict=True):
            x.set_value(values)
        graph.replay()
    same_on_all([x.numpy() for x in model.parameters()], train(Net(0), True))


def scaler():
    """The overflow is in a gradient that is not averaged, on one rank."""
    for wraps in (paddle.DataParallel, lambda model: model):
        model, private = wraps(Net(0)), paddle.create_parameter([1], "float32")
        optimizer = paddle.optimizer.SGD(0.1, [*model.parameters(), private])
        scaler = paddle.amp.GradScaler(init_loss_scaling=8, decr_every_n_nan_or_inf=1)
        scaler = scaler if wraps is paddle.DataParallel else fleet.distributed_scaler(scaler)
        for factor in (np.inf if RANK == SIZE - 1 else 1.0, 1.0):
            assert (model.parameters()[1] == Net(0).parameters()[1]).all()
            with paddle.amp.auto_cast():
                loss = loss_of(model, 0, False) + private.sum() * factor
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
            assert scaler.state_dict()["scale"] == 4
        assert (model.parameters()[1] != Net(0).parameters()[1]).any()
        if RANK == 0 and wraps is paddle.DataParallel:  # round the wrapper, it trains by itself
            scaler.scale(loss_of(model._layers, 0, False)).backward()
            scaler.step(optimizer)


class Blocking:
    """A back end's communicator that sees each transfer through."""

    name = "BLOCKING"

    def __init__(self, rank, size, share):
        self.id, self.calls = share(lambda: bytes([7, rank])), []

    def all_reduce(self, array, op):
        from mpi4py import MPI

        self.calls.append(array.dtype)
        array[:] = sum(MPI.COMM_WORLD.allgather(array))

    def close(self):
        self.calls.append("closed")


def own_communicator():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend_of(paddle.CPUPlace()), "communicator", Blocking)
        group, x = dist.new_group(), paddle.full([2], RANK + 1, "bfloat16")
    dist.all_reduce(x, group=group)
    dist.barrier(group)
    used = group.process_group.tensors
    assert x.tolist() == [3, 3] and used.id == bytes([7, 0]) and group.backend == "BLOCKING"
    dist.destroy_process_group(group)
    assert [str(call) for call in used.calls] == ["bfloat16", "closed"]


def sampler():
    shares = fleet.util.all_gather(list(paddle.io.DistributedBatchSampler(range(4 * SIZE), 2)))
    assert sorted(np.ravel(shares)) == list(range(4 * SIZE))


fleet.init(is_collective=True)
checks = [dynamic, programs, branches_beside_sync_batch_norm, sampler]
if paddle.is_compiled_with_cuda():
    assert paddle.get_device() == f"gpu:{RANK}"
    checks += [scaler, mixed_program, captured, own_communicator]
elif SIZE == 3:
    checks += [batch_norm, a_failed_step_talks_once]
else:
    checks += [one_plan_a_step, captured]
for check in checks:
    check()
print("checked", SIZE)
