"""Train on any number of ranks that divides the batch, to the same loss as on one.

sampan run -m paddle.distributed.launch --nproc_per_node 2 examples/data_parallel.py
"""

import numpy as np
import paddle
import paddle.distributed as dist
import paddle.nn.functional as F
from paddle import nn

EPOCHS, BATCH = 3, 96

dist.init_parallel_env()
paddle.seed(dist.get_rank())  # DataParallel gives every rank the first one's weights

rng = np.random.default_rng(0)
points = rng.standard_normal((20 * BATCH, 32), "float32")
labels = (points @ rng.standard_normal((32, 10))).argmax(1)
data = paddle.io.TensorDataset([paddle.to_tensor(points), paddle.to_tensor(labels)])
sampler = paddle.io.DistributedBatchSampler(data, BATCH // dist.get_world_size(), shuffle=True)

hidden = nn.Linear(32, 256), nn.SyncBatchNorm(256), nn.Tanh()
model = paddle.DataParallel(nn.Sequential(*hidden, nn.Linear(256, 10)))
optimizer = paddle.optimizer.Momentum(0.05, parameters=model.parameters())

for epoch in range(EPOCHS):
    sampler.set_epoch(epoch)
    total = paddle.zeros([])
    for x, y in paddle.io.DataLoader(data, batch_sampler=sampler):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        total += loss.detach() / len(sampler)
    dist.all_reduce(total, dist.ReduceOp.AVG)
    if dist.get_rank() == 0:
        print(f"epoch {epoch}: loss {float(total):.4f}")
