"""Time a training step on a sparse table of 1 million rows and on one of 10 million.

    sampan run benchmarks/sparse.py [--rounds N]

The tables take turns, in short bursts, since a shared machine's speed drifts. Each step looks up
512 x 26 ids, drawn evenly from the whole table. It needs about 1.5 GB of memory.
"""

import argparse
import functools
import itertools
import statistics
import time

import numpy as np
import paddle

HEIGHTS = (1_000_000, 10_000_000)
WIDTH, BATCHES, BURST = 9, 200, 50
OPTIMIZERS = {
    "SGD": paddle.optimizer.SGD,
    "lazy Adam": functools.partial(paddle.optimizer.Adam, lazy_mode=True),
}


def burst_timer(height, make_optimizer):
    """A function that runs some steps, and returns their median time in milliseconds."""
    table = paddle.nn.Embedding(height, WIDTH, padding_idx=0, sparse=True)
    optimizer = make_optimizer(1e-3, parameters=table.parameters())
    batches = itertools.cycle(np.random.default_rng(0).integers(0, height, (BATCHES, 512, 26)))

    def step():
        start = time.perf_counter()
        loss = (table(paddle.to_tensor(next(batches))).sum(1) - 1).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        float(loss)
        return 1e3 * (time.perf_counter() - start)

    return lambda: statistics.median(step() for _ in range(BURST))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    print("| step | 1 million rows | 10 million rows | ratio |\n|---|---|---|---|")
    for name, make_optimizer in OPTIMIZERS.items():
        bursts = [burst_timer(height, make_optimizer) for height in HEIGHTS]
        times = [[burst() for burst in bursts] for _ in range(rounds + 1)][1:]
        small, large = map(statistics.median, zip(*times, strict=True))
        ratio = statistics.median(b / a for a, b in times)
        print(f"| {name} | {small:.3f} ms | {large:.3f} ms | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
