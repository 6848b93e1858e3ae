"""How Sampan's time and memory follow the cache, the batch, the threads and the instructions.

    python benchmarks/scaling.py [cold] [batch] [age] [threads] [isa]

Each figure is a median of three rounds (or $ROUNDS), in which the two settings take turns.
"""

import os
import statistics
import sys
import tempfile

from running import CORES, SAMPAN, WORKLOADS, last_line, table

ROUNDS = int(os.environ.get("ROUNDS", "3"))
AGE = """
import json, statistics, time, paddle_workloads
step, times = paddle_workloads.build({name!r}), []
for _ in range(5050):
    began = time.perf_counter()
    step()
    times.append(time.perf_counter() - began)
print(json.dumps(statistics.median(times[4960:]) / statistics.median(times[10:100])))
"""


def measure(name, **variables):
    return last_line(*SAMPAN, "measure.py", "paddle", name, "1", **variables)


def ratios(name, **variables):
    """Each figure under `variables`, over the usual one."""
    rounds = [(measure(name, **variables), measure(name)) for _ in range(ROUNDS)]
    return {key: statistics.median(a[key] / b[key] for a, b in rounds) for key in rounds[0][0]}


def cold():
    for name in WORKLOADS:
        measure(name)
        with tempfile.TemporaryDirectory() as empty:
            more = measure(name, SAMPAN_CACHE_DIR=empty)["startup_s"] - measure(name)["startup_s"]
        yield name, "empty kernel cache (one round)", f"{more:+.1f} s to the fifth step"


def batch():
    for name in ("small_cnn", "lstm", "transformer", "resnet18"):
        found = ratios(name, BATCH_FACTOR="10")
        yield name, "10 times the batch", f"{found['ms']:.1f}x time, {found['peak_mb']:.1f}x memory"


def age():
    for name in ("mlp", "small_cnn"):
        found = statistics.median(
            last_line(*SAMPAN, "-c", AGE.format(name=name)) for _ in range(ROUNDS)
        )
        yield name, "step 5,000 against step 50", f"{found:.2f}x time"


def threads():
    for name in ("transformer", "resnet18"):
        for count in (1, 4 * CORES):
            found = ratios(name, OMP_NUM_THREADS=str(count))
            yield name, f"threads: {count} against {CORES}", f"{found['ms']:.2f}x time"


def isa():
    for name in ("transformer", "resnet18"):
        yield name, "`SAMPAN_ISA=avx2`", f"{1 / ratios(name, SAMPAN_ISA='avx2')['ms']:.0%} of speed"


parts = {part.__name__: part for part in (cold, batch, age, threads, isa)}
rows = [(f"`{name}`", *rest) for part in sys.argv[1:] or parts for name, *rest in parts[part]()]
print(table(["Workload", "Change", "Effect"], rows))
