"""Time steps with each switch of `incubate.autotune` off and on.

    sampan run benchmarks/tuning.py [--rounds N]

The two settings take turns, in short bursts, since a shared machine's speed drifts. Kernel choices
that are already on disk are used: give it an empty SAMPAN_CACHE_DIR to time them anew.
"""

import argparse
import functools
import itertools
import statistics
import time

import numpy as np
import paddle
import paddle_workloads
from paddle.incubate.autotune import set_config
from running import table

BURST = 5


class Decoded(paddle.io.Dataset):
    """Synthetic samples that each cost some Python, as decoding and augmenting do."""

    def __len__(self):
        return 1 << 20

    def __getitem__(self, index):
        return np.array(sorted(hash((index, i)) % 256 for i in range(4096)), "float32")


def loading():
    batches = iter(paddle.io.DataLoader(Decoded(), batch_size=16))
    return lambda: list(itertools.islice(batches, 8))


def burst_timer(config, build):
    """A function that runs some steps under `config`, and returns their median in milliseconds."""
    set_config(config)
    step = build()

    def timed():
        start = time.perf_counter()
        step()
        return 1e3 * (time.perf_counter() - start)

    def burst():
        set_config(config)
        return statistics.median(timed() for _ in range(BURST))

    return burst


def compared(switch, build, rounds):
    usual = {"layout": {"enable": True}, "kernel": {"enable": False}}
    usual["dataloader"] = {"enable": False, "tuning_steps": 20}
    configs = [usual | {switch: usual[switch] | {"enable": on}} for on in (False, True)]
    bursts = [burst_timer(config, build) for config in configs]
    times = [[burst() for burst in bursts] for _ in range(rounds + 1)][1:]
    off, on = map(statistics.median, zip(*times, strict=True))
    return f"{off:.3g} ms", f"{on:.3g} ms", f"{statistics.median(a / b for a, b in times):.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, rows = parser.parse_args().rounds, []
    for switch, names in (
        ("layout", ("small_cnn", "resnet18")),
        ("kernel", ("mlp", "deepfm", "lstm", "resnet18")),
    ):
        for name in names:
            build = functools.partial(paddle_workloads.build, name)
            rows.append((switch, f"`{name}`", *compared(switch, build, rounds)))
    rows.append(("dataloader", "8 synthetic batches", *compared("dataloader", loading, rounds)))
    print(table(["Switch", "Work", "Off", "On", "Gain"], rows))


if __name__ == "__main__":
    main()
