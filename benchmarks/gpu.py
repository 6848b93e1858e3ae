"""Time the workloads on a GPU, beside PyTorch, eager and with graphs.

    python benchmarks/gpu.py [--torch PYTHON] [WORKLOAD ...]

The aim is that a captured step is 1.5 times as fast as PyTorch's eager one.
"""

import argparse
import os
import shutil
import statistics
import sys

from running import SAMPAN, WORKLOADS, last_line, table

CAPTURED = {
    "paddle-graph": ("mlp", "small_cnn", "deepfm"),
    "torch-graph": ("mlp", "small_cnn"),  # its optimizer for sparse tables cannot be captured
}
COLUMNS = {
    "paddle-gpu": "Sampan",
    "paddle-graph": "Sampan, graph",
    "torch-gpu": "PyTorch",
    "torch-graph": "PyTorch, graph",
}
NAME = "import json, paddle; print(json.dumps(paddle.device.get_device_name('gpu')))"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", default=[x for x in WORKLOADS if x != "scalar_loop"]
    )
    parser.add_argument("--torch", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    pythons = dict.fromkeys(("paddle-gpu", "paddle-graph"), SAMPAN)
    if args.torch:
        torch = [os.path.abspath(shutil.which(args.torch) or args.torch)]
        pythons |= dict.fromkeys(("torch-gpu", "torch-graph"), torch)
    gpu, rows = last_line(*SAMPAN, "-c", NAME), []
    for name in args.workloads:
        apis = [api for api in pythons if name in CAPTURED.get(api, [name])]
        rounds = [
            {api: last_line(*pythons[api], "measure.py", api, name, "2")["ms"] for api in apis}
            for _ in range(args.rounds)
        ]
        ms = {api: statistics.median(each[api] for each in rounds) for api in apis}
        best = ms.get("paddle-graph", ms["paddle-gpu"])
        ratio = f"{ms['torch-gpu'] / best:.2f}" if args.torch else ""
        rows.append([f"`{name}`", *(f"{ms[x]:.3f}" if x in ms else "" for x in COLUMNS), ratio])
        print(*rows[-1], sep="  ", file=sys.stderr)
    print(table(["Workload", *COLUMNS.values(), "Times as fast as eager PyTorch"], rows))
    print(f"\nMilliseconds a step, on: {gpu}.")


if __name__ == "__main__":
    main()
