"""What PaddleNLP asks for as it loads, and as its trainer saves a checkpoint."""

import subprocess
import sys

import sampan as paddle

SCRIPT = """
import importlib.util
if importlib.util.find_spec("pip"):
    import pip
from paddle.dataset.common import md5file
from paddle.distributed.communication.reduce import ReduceOp, _get_reduce_op
from paddle.distributed.fleet.layers.mpu.mp_layers import ColumnParallelLinear
from paddle.distributed.fleet.meta_optimizers.dygraph_optimizer import HybridParallelOptimizer
from paddle.distributed.fleet.meta_parallel.sharding import group_sharded_optimizer_stage2
from paddle.distributed.fleet.model import PipelineParallel
from paddle.distributed.fleet.utils.log_util import logger
from paddle.io.dataloader.dataloader_iter import _DataLoaderIterBase
from paddle.nn.quant.format import ConvertibleQuantedLayer
from paddle.utils.cpp_extension import load_op_meta_info_and_register_op
from paddle.utils.cpp_extension.cpp_extension import CUDA_HOME, BuildExtension
if importlib.util.find_spec("setuptools"):
    from setuptools import Extension
import paddle
assert callable(paddle.distributed.reduce) and callable(paddle.distributed.communication.reduce)
"""


def test_the_imports_succeed():
    command = [sys.executable, "-m", "sampan", "run", "-c", SCRIPT]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_default_generator_saves_and_restores():
    generator = paddle.framework.core.default_cpu_generator()
    state, first = generator.get_state(), paddle.rand([3]).tolist()
    generator.set_state(state)
    assert paddle.rand([3]).tolist() == first != paddle.rand([3]).tolist()
