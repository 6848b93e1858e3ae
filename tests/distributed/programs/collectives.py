"""Every collective against NumPy, on any number of ranks. Each rank knows what the others hold."""

import datetime
import gc
import time
import warnings
import weakref

import numpy as np
import paddle
import paddle.distributed as dist
import pytest

from sampan.engine import settings

dist.init_parallel_env()
RANK, SIZE = dist.get_rank(), dist.get_world_size()
LAST, RANKS = SIZE - 1, range(SIZE)
DTYPES = """bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128
    float8_e4m3fn float8_e5m2"""
OPS = {"SUM": np.sum, "MAX": np.max, "MIN": np.min, "PROD": np.prod, "AVG": np.mean}


def held(rank, shape=(2, 3)):
    return np.random.default_rng(rank).integers(0, 3, shape).astype("float32")


def own(shape=(2, 3), dtype="float32"):
    return paddle.to_tensor(held(RANK, shape)).astype(dtype)


def same(x, expected):
    tensors = x if isinstance(x, list) else [x]
    found = [(t.real() if t.is_complex() else t.astype("float32")).numpy() for t in tensors]
    np.testing.assert_allclose(found if isinstance(x, list) else found[0], expected, rtol=1e-6)


def every_dtype():
    for dtype in DTYPES.split():
        values = [held(rank) > 0 if dtype == "bool" else held(rank) for rank in RANKS]
        x, parts = own(dtype=dtype), []
        dist.all_gather(parts, x)
        same(parts, values)
        dist.all_reduce(x)
        assert x.dtype == getattr(paddle, dtype) == parts[0].dtype
        same(x, np.any(values, 0) if dtype == "bool" else np.sum(values, 0))


def reductions():
    for name, combine in OPS.items():
        op, expected = getattr(dist.ReduceOp, name), combine([held(rank) for rank in RANKS], 0)
        x, y, z = own(), own(), paddle.zeros([3])
        dist.all_reduce(x, op)
        same(x, expected)
        dist.reduce(y, LAST, op)
        same(y, expected if RANK == LAST else held(RANK))
        dist.reduce_scatter(z, list(own((SIZE, 3))), op)
        same(z, combine([held(rank, (SIZE, 3)) for rank in RANKS], 0)[RANK])
    large = paddle.full([2], 60000, "float16")
    dist.all_reduce(large, dist.ReduceOp.AVG)
    same(large, [60000] * 2)
    whole = paddle.to_tensor([-7 * (RANK == 0), 2**60 + 1])
    dist.all_reduce(whole, dist.ReduceOp.AVG)
    assert whole.tolist() == [int(-7 / SIZE), 2**60 + 1]


def extremes():
    """A NaN on any rank reaches all."""
    table = np.tile([[-np.inf, -2.5, 0.5, -0.0]], (SIZE, 1)) * np.arange(1, SIZE + 1)[:, None]
    table = np.concatenate([table, np.where(np.eye(SIZE), np.nan, 1)], 1)
    for dtype in ("bfloat16", "float32", "float64"):
        for name in ("MAX", "MIN"):
            x = paddle.to_tensor(table[RANK]).astype(dtype)
            dist.all_reduce(x, getattr(dist.ReduceOp, name))
            same(x, OPS[name](table, 0))


def movements():
    x, parts = own(), []
    dist.gather(x, parts, LAST)
    same(parts, [held(rank) for rank in RANKS] if RANK == LAST else [])
    whole = paddle.zeros([2 * SIZE, 3])
    dist.stream.all_gather(whole, x)
    same(whole, np.concatenate([held(rank) for rank in RANKS]))
    kept, repeated = [paddle.zeros([2, 3]) for _ in RANKS], [paddle.zeros([2, 3])] * SIZE
    dist.all_gather(list(kept), x)
    dist.all_gather(repeated, x)
    same(kept + repeated, [held(rank) for rank in RANKS] * 2)
    dist.broadcast(x, LAST)
    same(x, held(LAST))
    row = paddle.zeros([3])
    dist.scatter(row, list(own((SIZE, 3))), LAST)
    same(row, held(LAST, (SIZE, 3))[RANK])
    dist.alltoall(parts := [], list(own((SIZE, 3))))
    same(parts, [held(rank, (SIZE, 3))[RANK] for rank in RANKS])
    rows = paddle.zeros([RANK * SIZE, 2])  # rank i is sent i rows by each
    source = paddle.full([sum(RANKS), 2], RANK, "float32")
    dist.alltoall_single(rows, source, list(RANKS), [RANK] * SIZE)
    same(rows, np.repeat(RANKS, 2 * RANK).reshape(-1, 2))


def odd_shapes():
    for shape in ((), (0, 3), (300, 200)):
        x = own(shape) * 2
        dist.all_reduce(x)
        same(x, 2 * np.sum([held(rank, shape) for rank in RANKS], 0))
    base, expected = own(), held(RANK)
    dist.all_reduce(base[:, 1])
    expected[:, 1] = np.sum([held(rank)[:, 1] for rank in RANKS], 0)
    same(base, expected)
    dist.all_reduce(own((40, 40)) + 1)  # nobody reads it, but the others count on it
    dist.barrier()


def tasks():
    total = np.sum([held(rank, (64, 64)) for rank in RANKS], 0)
    x, y = own((64, 64)), own((64, 64)) * 2
    before = x + 0
    first, second = (dist.all_reduce(z, sync_op=False) for z in (x, y))
    same(y + 1, 2 * total + 1)  # with no wait
    assert second.is_completed() and first.wait()
    same([x, before], [total, held(RANK, (64, 64))])
    halves, following, previous = paddle.zeros([2, 50000]), (RANK + 1) % SIZE, (RANK - 1) % SIZE
    if SIZE > 1:
        waiting = [dist.irecv(half, previous) for half in (halves[0], halves[1])]
        waiting += [dist.isend(own((50000,)) * factor, following) for factor in (1, 2)]
        for task in reversed(waiting):
            task.wait()
        same(halves, held(previous, (50000,)) * [[1], [2]])
    moves = [dist.P2POp(dist.irecv, x, previous), dist.P2POp(dist.isend, before, following)]
    dist.batch_isend_irecv(moves)
    same(x, held(previous, (64, 64)))


def progress_while_nobody_waits():
    task = dist.all_reduce(paddle.ones([1 << 20]), sync_op=False)
    while not task.is_completed():
        time.sleep(0.01)


def dropped_tasks():
    gc.disable()
    x = own((64, 64))
    task, storage = weakref.ref(dist.all_reduce(x, sync_op=False)), weakref.ref(x._storage)
    del x
    assert task() is None and storage() is None
    gc.enable()
    dist.barrier()


def objects():
    dist.all_gather_object(found := [], {"text": "é" * RANK, "tensor": own()})
    assert [x["text"] for x in found] == ["é" * rank for rank in RANKS]
    same([x["tensor"] for x in found], [held(rank) for rank in RANKS])
    dist.broadcast_object_list(found := [RANK, [None] * RANK], LAST)
    assert found == [LAST, [None] * LAST]
    dist.scatter_object_list(found, [(RANK, rank) for rank in RANKS], LAST)
    assert found == [(LAST, RANK)]


def two_ranks():
    pair, x = dist.new_group([LAST, 0]), own()
    assert pair.ranks == [0, LAST] and dist.get_group(pair.id) is pair
    assert dist.get_rank(pair) == {0: 0, LAST: 1}.get(RANK, -1)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        dist.broadcast(x, LAST, pair)
    assert bool(warned) == (pair.rank < 0)
    same(x, held(LAST if RANK == 0 else RANK))
    if RANK == 0:
        dist.send(x + 1, LAST, pair)
        dist.send_object_list(["a"], LAST)
        dist.send(x, LAST)
    elif RANK == LAST:
        dist.recv(x, 0, pair)
        dist.recv_object_list(found := [None], 0)
        same(x, held(LAST) + 1)
        assert found == ["a"]
        with pytest.raises(ValueError, match="rank 0 sent 24 bytes, but this rank expected 28"):
            dist.recv(paddle.zeros([7]), 0)
    hasty = dist.new_group([0, LAST], timeout=datetime.timedelta(seconds=200))
    if RANK == 0:
        task = dist.irecv(x, LAST, hasty)
        with pytest.raises(TimeoutError, match=r"recv: the other ranks did not answer in 0\.05 s"):
            task.wait(datetime.timedelta(seconds=0.05))
    paddle.nn.SyncBatchNorm(2)(paddle.ones([2000, 2]))  # only recorded, when rank 0 has to wait
    if RANK == LAST:
        dist.send(own() + 5, 0, hasty)
    elif RANK == 0:
        same(x, held(LAST) + 5)
    dist.destroy_process_group(pair)


def mismatches():
    with pytest.raises(RuntimeError, match=r"rank 0 calls all_reduce\(float32\[2\], sum\), but "):
        dist.all_reduce(paddle.ones([2 + (RANK == LAST)]))
    with pytest.raises(RuntimeError, match=r"rank 0 calls barrier\(\), but rank 1 calls broadcast"):
        dist.broadcast(own(), 0) if RANK else dist.barrier()
    x = paddle.ones([2])
    dist.all_reduce(x)
    same(x, [SIZE] * 2)


def captured():
    x = own()
    graph = paddle.device.cuda.graphs.CUDAGraph()
    graph.capture_begin()
    y = x * 2
    dist.all_reduce(y, sync_op=False).wait()
    graph.capture_end()
    for step in range(2):
        x.set_value(held(RANK) + step)
        graph.replay()
        same(y, 2 * np.sum([held(rank) + step for rank in RANKS], 0))


def static():
    paddle.enable_static()
    with paddle.static.program_guard(program := paddle.static.Program()):
        x = paddle.static.data("x", [-1, 3])
        total, copy = x * 2, x + 0
        dist.all_reduce(total)
        dist.broadcast(copy, LAST)
        dist.all_gather(parts := [], x)
        dist.barrier()
    paddle.disable_static()
    executor = paddle.static.Executor()
    for shape in ((2, 3), (2, 3), (5, 3)):
        values = [held(rank, shape) for rank in RANKS]
        if RANK:  # what a rank fetches does not decide what it takes part in
            executor.run(program, {"x": values[RANK]})
            continue
        found = executor.run(program, {"x": values[RANK]}, [total, copy, *parts])
        np.testing.assert_allclose(found, [2 * np.sum(values, 0), values[LAST], *values])


def bad_arguments():
    with pytest.raises(ValueError, match=f"rank {SIZE} is not among"):
        dist.broadcast(own(), SIZE)
    with pytest.raises(ValueError, match="op must be a ReduceOp"):
        dist.all_reduce(own(), "sum")
    with pytest.raises(TypeError, match="expected a tensor"):
        dist.all_reduce(held(0))
    with pytest.raises(ValueError, match="does not hold 1 of"):
        dist.reduce_scatter(own(), [own((5,))] * SIZE)
    with pytest.raises(ValueError, match="would wait for itself"):
        dist.send(own(), RANK)
    with pytest.raises(ValueError, match="not distinct ranks"):
        dist.new_group([0, SIZE])


for settings.exec_mode in ("compiled", "reference", "auto"):
    for check in (reductions, movements, odd_shapes, tasks, dropped_tasks, static):
        check()
for check in (every_dtype, extremes, progress_while_nobody_waits, objects, captured, bad_arguments):
    check()
if SIZE > 1:
    two_ranks()
    mismatches()
print("checked", SIZE)
