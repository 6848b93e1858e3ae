"""Time training on one single-threaded rank and on several, beside PyTorch's DDP on gloo.

    python benchmarks/data_parallel.py [--torch PYTHON] [--ranks N] [WORKLOAD]

Each rank has a whole batch of its own, so the speed-up is in samples a second. It is the median of
the rounds' own ratios, since a shared machine's speed drifts. It needs a core for each rank.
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


def as_a_rank(api, workload, steps):
    """Print the median step of the first rank, which waits for the others in each."""
    if api == "paddle":
        import paddle
        import paddle_workloads as workloads

        rank, wrap = paddle.distributed.get_rank(), paddle.DataParallel
    else:
        import torch
        import torch_workloads as workloads

        rank, wrap = int(os.environ["RANK"]), lambda model: model
        if int(os.environ["WORLD_SIZE"]) > 1:
            torch.distributed.init_process_group("gloo")
            wrap = torch.nn.parallel.DistributedDataParallel
    alone = workloads.training

    def together(model, optimizer, data, **options):
        return alone(wrap(model), optimizer, data[rank:] + data[:rank], **options)

    workloads.training = together
    step, times = workloads.build(workload), []
    for _ in range(WARM_UP + int(steps)):
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    if rank == 0:
        print(json.dumps(1e3 * statistics.median(times[WARM_UP:])))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="transformer")
    parser.add_argument("--torch", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", type=int, default=10)
    args = parser.parse_args()
    logs = tempfile.TemporaryDirectory()
    ours = [*SAMPAN, "-m", "paddle.distributed.launch", "--log_dir", logs.name]
    launchers = {"Sampan, MPI": (ours, "paddle")}
    if args.torch:
        theirs = [args.torch, "-m", "torch.distributed.run", "--master_addr", "127.0.0.1"]
        launchers["PyTorch DDP, gloo"] = theirs, "torch"

    def measured(launcher, api, ranks):
        script = [os.path.abspath(__file__), "--as-a-rank", api, args.workload, str(args.steps)]
        return last_line(*launcher, "--nproc_per_node", str(ranks), *script, OMP_NUM_THREADS="1")

    times = {who: [] for who in launchers}
    for _ in range(args.rounds):
        for who, how in launchers.items():
            times[who].append([measured(*how, ranks) for ranks in (1, args.ranks)])
    rows = []
    for who, pairs in times.items():
        steps = [f"{statistics.median(x):.1f}" for x in zip(*pairs, strict=True)]
        rows.append([who, *steps, f"{statistics.median(args.ranks * a / b for a, b in pairs):.2f}"])
    print(table([f"`{args.workload}`", "1 rank, ms", f"{args.ranks} ranks, ms", "Speed-up"], rows))


if __name__ == "__main__":
    as_a_rank(*sys.argv[2:]) if sys.argv[1:2] == ["--as-a-rank"] else main()
