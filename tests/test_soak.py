"""A long run stays the same size, and a tensor of more than 2**31 elements is computed right."""

import json
import sys

import pytest

LONG_RUN = """
import json, os, numpy as np, paddle
from paddle import nn
from paddle.device.cuda.graphs import CUDAGraph
from sampan.engine.backends import cpu
from sampan.engine.ops import operation

# Smaller caches are full sooner, and hide less of a leak.
cpu.plans.limit, operation.SIGNATURES_KEPT = 8 << 20, 128
rng = np.random.default_rng(0)
paddle.seed(0)
layers = nn.Linear(16, 48), nn.LayerNorm(48), nn.GELU(), nn.Dropout(0.1), nn.Linear(48, 4)
net = nn.Sequential(*layers)
rate = paddle.optimizer.lr.CosineAnnealingDecay(0.003, 1000)
optimizer = paddle.optimizer.AdamW(rate, parameters=net.parameters())
traced = paddle.jit.to_static(lambda x: net(x))

def batch(*shape):
    x = rng.standard_normal((*shape, 16), "float32")
    return paddle.to_tensor(x), paddle.to_tensor(x[..., :4].argmax(-1))

def train(x, labels, forward=net):
    loss = nn.functional.cross_entropy(forward(x), labels)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    rate.step()
    return loss

def hundred_steps(number):
    for step in range(52):
        train(*batch(24 + step % 10), traced if step % 5 == 0 else net)
    for step in range(2):
        length, rows = divmod((2 * number + step) * 1237 % 2000, 50)  # a shape never seen before
        train(*batch(2 + rows, 1 + length))
    stream = paddle.device.Stream()
    for step in range(16):
        with paddle.device.stream_guard(stream if step % 2 else paddle.device.current_stream()):
            train(*batch(32))
    graph, inputs = CUDAGraph(), batch(24 + number % 10)
    graph.capture_begin()
    loss = train(*inputs)
    graph.capture_end()
    for step in range(30):
        for old, new in zip(inputs, batch(len(inputs[0]))):
            old.set_value(new)
        graph.replay()
    try:
        train(inputs[0], inputs[1] + loss.astype("int64") + 4)
    except IndexError:
        optimizer.clear_grad()
    paddle.save(optimizer.state_dict(), PATH)
    optimizer.set_state_dict(paddle.load(PATH))
    if number % 50 == 0:
        for _ in paddle.io.DataLoader(np.ones((4, 16), "float32"), num_workers=1):
            pass
    return float(loss)

def size():
    with open("/proc/self/statm") as file:
        megabytes = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
    return megabytes, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

print(json.dumps([(hundred_steps(number), *size()) for number in range(ROUNDS)]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it measures through /proc")
def test_memory_threads_and_descriptors_stay_flat(soak, run_code, tmp_path):
    rounds = 1000 if soak else 8
    code = f"ROUNDS, PATH = {rounds}, {str(tmp_path / 'state')!r}\n{LONG_RUN}"
    history = json.loads(run_code(code, OMP_NUM_THREADS="2").stdout)
    losses, megabytes, threads, descriptors = zip(*history, strict=True)
    half = rounds // 2
    print(
        f"megabytes {megabytes[:: rounds // 8]}, threads {max(threads)}, files {max(descriptors)}"
    )
    assert sum(losses[half:]) / half < 0.5 and len(set(descriptors)) == 1
    if soak:  # by half way the caches are full; a stream's worker outlives it by two seconds
        assert max(megabytes[half:]) <= max(megabytes[:half]) + 16
        assert max(threads) < 100


HUGE = """
import numpy as np, paddle
rows, columns = 65_537, 32_771
count = rows * columns
assert count > 2**31
x = (paddle.arange(count) % 251).astype("uint8")
assert x[-3:].tolist() == [n % 251 for n in range(count - 3, count)]
whole, rest = divmod(count, 251)
assert int(x.sum(dtype="int64")) == whole * sum(range(251)) + sum(range(rest))
picks = [5, 2**31 - 1, 2**31, count - 1]
assert x[paddle.to_tensor(picks)].tolist() == [n % 251 for n in picks]
x[paddle.to_tensor([count - 2])] = 255
x[2**31 + 5 : 2**31 + 8] = 254
assert (int(x.argmax()), int((x == 254).sum())) == (count - 2, 3)

grid = x.reshape([rows, columns])
last = np.arange(count - columns, count) % 251
last[-2] = 255
assert grid.sum(1, "int64")[-1].item() == last.sum()
assert grid.max(0)[-2:].tolist() == [255, 250]
assert grid[::4096, 7].tolist() == [(r * columns + 7) % 251 for r in range(0, rows, 4096)]
turned = grid.flip([0]) + 1
assert turned[0].tolist() == ((last + 1) % 256).tolist()
assert turned[-1, :3].tolist() == [1, 2, 3]
"""


@pytest.mark.soak
def test_more_elements_than_32_bits_can_count(run_code):
    run_code(HUGE)  # in about 5 GB
