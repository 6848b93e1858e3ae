"""Collectives and data-parallel training over NCCL; test_ranks.py launches this."""

import numpy as np
import paddle
import paddle.distributed as dist

dist.init_parallel_env()
rank = dist.get_rank()
assert dist.get_backend() == "NCCL" and paddle.get_device() == f"gpu:{rank}"


def own(dtype="float32"):
    return paddle.to_tensor([rank, 2 * rank + 1]).astype(dtype)


def combined(dtype, op=dist.ReduceOp.SUM):
    dist.all_reduce(x := own(dtype), op)
    return x.astype("int64").tolist()


for dtype in ("float32", "bfloat16", "int16", "int64"):
    assert combined(dtype) == [1, 4] and combined(dtype, dist.ReduceOp.MIN) == [0, 1]
assert combined("bool") == [1, 1] and combined("bool", dist.ReduceOp.PROD) == [0, 1]

dist.broadcast(x := own(), 1)
assert x.tolist() == [1, 3] and x.place == paddle.CUDAPlace(rank)
dist.reduce(x := own(), 1, dist.ReduceOp.PROD)
assert x.tolist() == [[0, 1], [0, 3]][rank]
dist.all_gather(parts := [], own())
assert [part.tolist() for part in parts] == [[0, 1], [1, 3]]
dist.reduce_scatter(x := paddle.zeros([1]), list(own().split(2)))
assert x.tolist() == [[1], [4]][rank]
dist.alltoall(parts := [], list(own().split(2)))
assert [part.item() for part in parts] == [[0, 1], [1, 3]][rank]
(dist.recv if rank else dist.send)(x := own(), 1 - rank)
assert x.tolist() == [0, 1]


def trained(wrap, rows):
    paddle.seed(0)
    model = wrap(paddle.nn.Linear(4, 3))
    optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
    for batch in np.random.default_rng(0).random((3, 8, 4), "float32"):
        model(paddle.to_tensor(batch[rows])).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
    return model.parameters()[0].numpy()


alone = trained(lambda model: model, slice(None))
np.testing.assert_allclose(trained(paddle.DataParallel, slice(rank, None, 2)), alone, rtol=1e-5)
dist.destroy_process_group()
print("rank", rank, "is done")
