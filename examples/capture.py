"""Capture a whole training step once, and replay it: sampan run examples/capture.py"""

import numpy as np
import paddle
from paddle import nn
from paddle.device.cuda.graphs import CUDAGraph

paddle.seed(0)
random = np.random.default_rng(0)
centres = random.normal(size=(10, 32))

net = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 10))
rate = paddle.optimizer.lr.CosineAnnealingDecay(0.01, 200)
optimizer = paddle.optimizer.Adam(rate, parameters=net.parameters())

# A graph reads and writes the very tensors that it was captured with.
x, label = paddle.zeros([64, 32]), paddle.zeros([64], "int64")


def load_batch():
    classes = random.integers(10, size=64)
    x.set_value(random.normal(centres[classes], 0.5).astype("float32"))
    label.set_value(classes)


graph = CUDAGraph()
graph.capture_begin()
loss = nn.functional.cross_entropy(net(x), label)
loss.backward()
optimizer.step()
optimizer.clear_grad()
graph.capture_end()

for step in range(200):
    load_batch()
    graph.replay()
    rate.step()
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.4f}")

net.eval()
load_batch()
print(f"accuracy: {(net(x).argmax(1) == label).astype('float32').mean().item():.0%}")
