import os

import paddle
import paddle.distributed as dist
import pytest


def work(factor):
    dist.init_parallel_env()
    x = paddle.to_tensor([factor * (dist.get_rank() + 1)])
    if not factor and dist.get_rank() == 1:
        raise KeyError("the " + "culprit's error")
    dist.all_reduce(x)
    return dist.get_rank(), x.item(), os.environ["PADDLE_CURRENT_ENDPOINT"]


if __name__ == "__main__":
    context = dist.spawn(work, (10,), nprocs=2, join=False)
    assert context.join()
    results = [results.get() for results in context.return_queues]
    assert results == [(0, 30, "127.0.0.1:6170"), (1, 30, "127.0.0.1:6171")]
    with pytest.raises(RuntimeError, match=r"(?s)rank 1 failed.*in work.*the culprit's error"):
        dist.spawn(work, (0,), nprocs=2)
    print("checked")
