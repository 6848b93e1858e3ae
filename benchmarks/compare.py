"""Time Sampan beside Paddle and PyTorch, in turns, and print a table of medians.

    python benchmarks/compare.py [--paddle PYTHON] [--torch PYTHON] [--rounds N] [WORKLOAD ...]

Each PYTHON is an interpreter that has that framework. A ratio is the median of the rounds' own
ratios, since a shared machine's speed drifts. Against Paddle, the first losses must agree too.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

WORKLOADS = [
    *("static_fc", "mlp", "small_cnn", "resnet18", "mobilenet_infer"),
    *("transformer", "transformer_ragged", "scalar_loop", "deepfm"),
]
IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def last_line(*command):
    threads = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))}
    done = subprocess.run(
        command, cwd=Path(__file__).parent, env=os.environ | threads, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{' '.join(command)} failed")
    return json.loads(done.stdout.splitlines()[-1])


def require_same_losses(pythons, workload):
    ours = last_line(*pythons["sampan"], "losses.py", workload)
    theirs = last_line(*pythons["paddle"], "losses.py", workload, "--dense")
    if any(abs(a - b) > 0.005 * max(map(abs, theirs)) for a, b in zip(ours, theirs, strict=True)):
        sys.exit(f"{workload}: Sampan computes {ours}, but Paddle {theirs}")


def row(name, rounds):
    """`rounds` has, for each round, every contender's figures."""
    cells = [name]
    for who in rounds[0]:
        figures = {key: statistics.median(r[who][key] for r in rounds) for key in rounds[0][who]}
        cell = f"{figures['ms']:.4g} ms"
        if who != "sampan":
            cell += f" ({statistics.median(r[who]['ms'] / r['sampan']['ms'] for r in rounds):.1f}x)"
        if "peak_mb" in figures:
            cell += f", {figures['startup_s']:.1f} s, {figures['peak_mb']:.0f} MB"
        cells.append(cell)
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--paddle", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--torch", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    pythons = {"sampan": [sys.executable, "-m", "sampan", "run"]}
    pythons |= {who: [path] for who in ("paddle", "torch") if (path := getattr(args, who))}
    apis = {who: "torch" if who == "torch" else "paddle" for who in pythons}

    def in_turns(measure):
        return [{who: measure(who) for who in pythons} for _ in range(args.rounds)]

    def imported(who):
        return {"ms": 1e3 * last_line(*pythons[who], "-c", IMPORT.format(apis[who]))}

    print(f"| step, start-up, memory | {' | '.join(pythons)} |\n|{'---|' * (len(pythons) + 1)}")
    print(row("import", in_turns(imported)), flush=True)
    for name in args.workloads:
        if "paddle" in pythons:
            require_same_losses(pythons, name)
        rounds = in_turns(
            lambda who, name=name: last_line(*pythons[who], "measure.py", apis[who], name, "2")
        )
        print(row(name, rounds), flush=True)


if __name__ == "__main__":
    main()
