"""Time training on one single-threaded rank and on several, beside PyTorch's DDP on gloo.

    python benchmarks/data_parallel.py [--torch PYTHON] [--ranks N] [WORKLOAD]

Each rank has a whole batch of its own, so the speed-up is in samples a second. A shared machine's
speed drifts, so both are timed in one job: in each round one rank trains a plain model while the
others sleep, and then all train together. The speed-up is the median of the rounds' own. It needs a
core for each rank.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time

from running import SAMPAN, last_line, table

WARM_UP = 4
BURST = 3


def milliseconds(step, count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    return 1e3 * statistics.median(times)


def as_a_rank(api, workload, rounds):
    """On the first rank, print each round's step alone and together."""
    if api == "paddle":
        import paddle
        import paddle.distributed as distributed
        import paddle_workloads as workloads

        distributed.init_parallel_env()
        wrap = paddle.DataParallel
    else:
        import torch
        import torch.distributed as distributed
        import torch_workloads as workloads

        distributed.init_process_group("gloo")
        wrap = torch.nn.parallel.DistributedDataParallel
    rank, ranks, plain = distributed.get_rank(), distributed.get_world_size(), workloads.training

    def wrapped(model, optimizer, data, **options):
        return plain(wrap(model), optimizer, data[rank:] + data[:rank], **options)

    alone = workloads.build(workload)
    workloads.training = wrapped
    together = workloads.build(workload)
    milliseconds(alone, WARM_UP), milliseconds(together, WARM_UP)
    pairs = []
    for turn in range(int(rounds)):
        own = [milliseconds(alone, BURST) if turn % ranks == rank else None]
        distributed.broadcast_object_list(own, src=turn % ranks)
        pairs.append([*own, milliseconds(together, BURST)])
    if rank == 0:
        print(json.dumps(pairs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="transformer")
    parser.add_argument("--torch", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=60)
    args = parser.parse_args()
    logs = tempfile.TemporaryDirectory()
    ours = [*SAMPAN, "-m", "paddle.distributed.launch", "--log_dir", logs.name]
    launchers = {"Sampan, MPI": (ours, "paddle")}
    if args.torch:
        theirs = [args.torch, "-m", "torch.distributed.run", "--master_addr", "127.0.0.1"]
        launchers["PyTorch DDP, gloo"] = theirs, "torch"

    rows = []
    for who, (launcher, api) in launchers.items():
        script = [os.path.abspath(__file__), "--as-a-rank", api, args.workload, str(args.rounds)]
        command = [*launcher, "--nproc_per_node", str(args.ranks), *script]
        pairs = last_line(*command, OMP_NUM_THREADS="1")
        steps = [f"{statistics.median(x):.1f}" for x in zip(*pairs, strict=True)]
        rows.append([who, *steps, f"{statistics.median(args.ranks * a / b for a, b in pairs):.2f}"])
    print(table([f"`{args.workload}`", "1 rank, ms", f"{args.ranks} ranks, ms", "Speed-up"], rows))


if __name__ == "__main__":
    as_a_rank(*sys.argv[2:]) if sys.argv[1:2] == ["--as-a-rank"] else main()
