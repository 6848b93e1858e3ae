"""The last rank goes wrong as the argument says. Each writes down its own id and a child's."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import paddle
import paddle.distributed as dist

fault, rank = sys.argv[1], dist.get_rank()
is_culprit = rank == dist.get_world_size() - 1
if fault == "is_killed":  # the others note the SIGTERM, and would carry on
    signal.signal(signal.SIGTERM, lambda *_: Path("warned").touch())
child = subprocess.Popen(["sleep", "1000"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
Path(f"{rank}.pids").write_text(f"{os.getpid()} {child.pid}")
while len(list(Path().glob("*.pids"))) < dist.get_world_size():
    time.sleep(0.01)

if is_culprit and fault == "stays_away":
    time.sleep(1000)
if is_culprit and fault == "raises_early":
    raise KeyError("the " + "culprit's error")
dist.init_parallel_env()
if fault == "runs_out":  # of batches
    model = paddle.DataParallel(paddle.nn.Linear(1, 1))
    if not is_culprit:
        model(paddle.ones([1])).backward()
    dist.barrier()
if is_culprit:
    if fault == "raises":
        raise KeyError("the " + "culprit's error")
    if fault == "is_killed":
        os.kill(os.getpid(), signal.SIGKILL)
    sys.exit(7 if fault == "exits" else 0)
if fault == "exits":
    time.sleep(1000)
dist.all_reduce(paddle.ones([2]))
