"""Running one benchmark script in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

SAMPAN = [sys.executable, "-m", "sampan", "run"]
CORES = len(os.sched_getaffinity(0))
WORKLOADS = [
    *("static_fc", "mlp", "small_cnn", "deepfm", "mobilenet_infer", "lstm", "transformer"),
    *("transformer_ragged", "resnet18", "resnet18_bf16", "scalar_loop"),
]


def last_line(*command, **variables):
    """The JSON that a command prints last. It has all cores, unless `variables` say otherwise."""
    env = os.environ | {"OMP_NUM_THREADS": str(CORES)} | variables
    done = subprocess.run(
        command, cwd=Path(__file__).parent, env=env, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{' '.join(command)} failed")
    return json.loads(done.stdout.splitlines()[-1])


def table(header, rows):
    """Rows of cells, in Markdown."""
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
