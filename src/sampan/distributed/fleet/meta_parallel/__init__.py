"""Tensor and pipeline parallelism, which Sampan lacks, but which language models import."""

from sampan._stand_ins import stand_in as _stand_in
from sampan.distributed.fleet.meta_parallel.parallel_layers import *

PipelineParallel = _stand_in(__name__, "PipelineParallel")
TensorParallel = _stand_in(__name__, "TensorParallel")
