"""A small network, and its training on a rank's share of each batch or on the joined one."""

import numpy as np
import paddle
import paddle.distributed as dist
import paddle.nn.functional as F
from paddle import nn, static
from paddle.distributed import fleet

RANK, SIZE = dist.get_rank(), dist.get_world_size()
STEPS, BATCH = 3, 4
TINY = 1e-5  # megabytes: a bucket for each parameter


def batch(step, joined):
    rng = np.random.default_rng(step)
    ids, labels = rng.integers(0, 30, (SIZE * BATCH, 3)), rng.integers(0, 5, SIZE * BATCH)
    part = slice(None) if joined else slice(RANK * BATCH, (RANK + 1) * BATCH)
    return ids[part], labels[part]


class Net(nn.Layer):
    def __init__(self, seed, sparse=False, norm=nn.Identity):
        super().__init__()
        paddle.seed(seed)
        static.default_startup_program().random_seed = seed + 1
        self.table = nn.Embedding(30, 7, padding_idx=0, sparse=sparse)
        self.hidden = nn.Sequential(nn.Conv1D(3, 4, 5), nn.Flatten())
        self.norm, self.head = norm(12), nn.Linear(12, 5)

    def forward(self, ids):
        return self.head(self.norm(self.hidden(self.table(ids))).tanh())


def momentum(model):
    return paddle.optimizer.Momentum(0.3, parameters=model.parameters())


def loss_of(model, step, joined):
    ids, labels = map(paddle.to_tensor, batch(step, joined))
    return F.cross_entropy(model(ids), labels)


def train(model, joined, backward=lambda *args: loss_of(*args).backward()):
    optimizer = momentum(model)
    for step in range(STEPS):
        backward(model, step, joined)
        optimizer.step()
        optimizer.clear_grad()
    return [x.numpy() for x in model.parameters()]


def same(found, expected):
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(x, y, rtol=2e-5, atol=2e-6)


def same_on_all(found, expected):
    same(found, expected)
    assert len(set(fleet.util.all_gather(b"".join(x.tobytes() for x in found)))) == 1
