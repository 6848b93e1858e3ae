"""Each rank writes down what it sees. Nothing here needs MPI."""

import json
import os
import sys
from pathlib import Path

import paddle

place = paddle.distributed.ParallelEnv()
seen = [place.world_size, place.device_id, place.current_endpoint, place.trainer_endpoints]
seen += [os.environ["OMP_NUM_THREADS"], sys.argv[1:], os.environ["PADDLE_TRAINER_ID"]]
Path(f"{place.rank}.json").write_text(json.dumps(seen))
print("output of rank", place.rank)
