"""Time Sampan beside Paddle and PyTorch, in turns, and print a table of medians.

    python benchmarks/compare.py [--paddle PYTHON] [--torch PYTHON] [--write PAGE] [WORKLOAD ...]

Each PYTHON is an interpreter that has that framework. A ratio is the median of the rounds' own
ratios, since a shared machine's speed drifts. Against Paddle, the first losses must agree too.
With PAGE, the table replaces the one there, and a chart is drawn beside it.
"""

import argparse
import os
import platform
import re
import statistics
import sys
from pathlib import Path

from llvmlite.binding import get_host_cpu_name
from running import CORES, SAMPAN, WORKLOADS, last_line, table

IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
NAMES = {"sampan": "Sampan", "paddle": "Paddle", "torch": "PyTorch"}
MARKED = re.compile(r"(<!-- compare.py -->\n).*?(<!-- end -->)", re.DOTALL)


def require_same_losses(pythons, workload):
    ours = last_line(*pythons["sampan"], "losses.py", workload)
    theirs = last_line(*pythons["paddle"], "losses.py", workload, "--dense")
    allowed = (0.1 if workload.endswith("bf16") else 0.005) * max(map(abs, theirs))
    if any(abs(a - b) > allowed for a, b in zip(ours, theirs, strict=True)):
        sys.exit(f"{workload}: Sampan computes {ours}, but Paddle {theirs}")


def medians(rounds):
    """From each round's figures for every contender, to the contenders' own."""
    return {
        who: {key: statistics.median(r[who][key] for r in rounds) for key in rounds[0][who]}
        | {"ratio": statistics.median(r[who]["ms"] / r["sampan"]["ms"] for r in rounds)}
        for who in rounds[0]
    }


def cells(name, figures, share):
    def time(who):
        ms, ratio = figures[who]["ms"], figures[who]["ratio"]
        text = f"{ms:.3g}" if ms < 100 else f"{ms:.0f}"
        return text if who == "sampan" else f"{text} ({ratio:.2f})".replace("(0", "(**loses**, 0")

    def each(key, digits):
        return " / ".join(f"{x[key]:.{digits}f}" for x in figures.values() if key in x)

    percent = f"{share:.0%}" if share >= 0.005 else ""
    return [f"`{name}`", *map(time, figures), percent, each("startup_s", 1), each("peak_mb", 0)]


def machine(peaks):
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{CORES} cores of {found[1] if found else platform.machine()} "
        f"({get_host_cpu_name()}), Python {platform.python_version()}. Measured peak: "
        f"{peaks['float32']:.0f} GFLOP/s in float32, {peaks['bfloat16']:.0f} in bfloat16."
    )


def draw(results, path):
    import matplotlib
    from matplotlib.figure import Figure

    names = [name for name in results if name != "import"]
    peers = [who for who in results[names[0]] if who != "sampan"]
    axes = Figure(figsize=(7.5, 0.45 * len(names) + 1), layout="constrained").subplots()
    for number, who in enumerate(peers):
        ratios = [results[name][who]["ratio"] for name in names]
        places = [row + 0.38 * (number - (len(peers) - 1) / 2) for row in range(len(names))]
        bars = axes.barh(places, [x - 1 for x in ratios], 0.36, left=1, label=NAMES[who])
        axes.bar_label(bars, [f"{x:.1f}" for x in ratios], padding=2, fontsize=8)
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0.3, None), ylim=(len(names) - 0.4, -0.6), xlabel="Times that Sampan is faster")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sampan"}):
        axes.figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--paddle", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--torch", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--write", metavar="PAGE", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    pythons = {"sampan": SAMPAN}
    pythons |= {who: [path] for who in ("paddle", "torch") if (path := getattr(args, who))}
    apis = {who: "torch" if who == "torch" else "paddle" for who in pythons}

    def measured(name, who):
        if name == "import":
            return {"ms": 1e3 * last_line(*pythons[who], "-c", IMPORT.format(apis[who]))}
        return last_line(*pythons[who], "measure.py", apis[who], name, "2")

    peaks, results, rows = last_line(*SAMPAN, "arithmetic.py"), {}, []
    for name in (*args.workloads, "import"):
        gflop = 0 if name == "import" else last_line(*SAMPAN, "arithmetic.py", name)
        if "paddle" in pythons and name != "import":
            require_same_losses(pythons, name)
        rounds = [{who: measured(name, who) for who in pythons} for _ in range(args.rounds)]
        results[name] = figures = medians(rounds)
        peak = peaks["bfloat16" if name.endswith("bf16") else "float32"]
        rows.append(cells(name, figures, gflop / figures["sampan"]["ms"] * 1e3 / peak))
        print(*rows[-1], sep="  ", file=sys.stderr)

    header = ["Workload", *map(NAMES.get, pythons), "Of peak", "Start-up, s", "Memory, MB"]
    text = f"{table(header, rows)}\n\n{machine(peaks)}\n"
    print(text)
    if args.write:
        args.write.write_text(MARKED.sub(lambda m: m[1] + text + m[2], args.write.read_text()))
        draw(results, args.write.with_suffix(".svg"))


if __name__ == "__main__":
    main()
