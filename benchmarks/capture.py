"""The static_fc network in dynamic mode, captured and not: sampan run benchmarks/capture.py

Both steps go from host input to host loss. They are timed in alternating bursts.
"""

import itertools
import statistics
import time

import numpy as np
import paddle
import paddle.nn.functional as F
from inputs import batches
from paddle import nn
from paddle.device.cuda.graphs import CUDAGraph


def trainer():
    paddle.seed(0)
    sizes = itertools.pairwise([784, 200, 200, 200, 200])
    hidden = [layer for a, b in sizes for layer in (nn.Linear(a, b), nn.ReLU())]
    model = nn.Sequential(*hidden, nn.Linear(200, 10))
    optimizer = paddle.optimizer.SGD(1e-3, parameters=model.parameters())

    def train(image, label):
        loss = F.cross_entropy(model(image), label)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return train


def uncaptured():
    train = trainer()
    return lambda image, label: float(train(paddle.to_tensor(image), paddle.to_tensor(label)))


def captured():
    train, graph = trainer(), CUDAGraph()
    inputs = paddle.zeros([1, 784]), paddle.zeros([1], "int64")
    graph.capture_begin()
    loss = train(*inputs)
    graph.capture_end()

    def step(image, label):
        inputs[0].set_value(image)
        inputs[1].set_value(label)
        graph.replay()
        return float(loss)

    return step


def burst(step):
    losses, times = [], []
    for batch in data:
        began = time.perf_counter()
        losses.append(step(*batch))
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e3, losses


data, steps = batches("static_fc"), (uncaptured(), captured())
np.testing.assert_allclose(*(burst(step)[1] for step in steps), rtol=1e-4)
rounds = [[burst(step)[0] for step in steps] for _ in range(40)]
slow, fast = map(statistics.median, zip(*rounds, strict=True))
ratio = statistics.median(a / b for a, b in rounds)
print(f"uncaptured {slow:.3f} ms, captured {fast:.3f} ms: {ratio:.1f} times as fast")
