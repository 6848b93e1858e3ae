"""Sampan runs PaddlePaddle programs on kernels that it generates. This is `paddle` itself."""

import sys as _sys
from math import e, inf, nan, pi
from os import environ as _environ

from sampan.lazy import lazy_groups as _lazy_groups  # first: it loads the other public modules

# isort: split
from sampan.engine import settings as _settings
from sampan.engine.eager.tensor import Size
from sampan.framework.dtype import *
from sampan.tensor import *
from sampan.version import commit as __git_commit__
from sampan.version import full_version as __version__

newaxis = None
paddle = _sys.modules[__name__]  # a published loss calls `paddle.paddle.max`, which Paddle allows

# Everything but tensors loads on first use, so that import time does not grow with the API.
_HOMES = {
    "sampan.amp": """autocast get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype
        is_autocast_enabled""",
    "sampan.autograd": "enable_grad grad is_grad_enabled no_grad set_grad_enabled",
    "sampan.base": "core",
    "sampan.base.data_feeder": "check_shape",
    "sampan.compat.proxy": "disable_compat enable_compat use_compat_guard",
    "sampan.device": """CPUPlace CUDAPinnedPlace CUDAPlace CustomPlace Event Stream XPUPlace
        IPUPlace device_guard get_default_device get_device set_default_device
        get_cudnn_version is_compiled_with_cinn is_compiled_with_cuda
        is_compiled_with_custom_device is_compiled_with_distribute is_compiled_with_ipu
        is_compiled_with_rocm is_compiled_with_xpu set_device NPUPlace is_compiled_with_npu""",
    "sampan.device.place": "XPUPinnedPlace",
    "sampan.distributed.parallel": "DataParallel",
    "sampan.framework": """disable_signal_handler disable_static enable_static get_default_dtype
        get_flags in_dynamic_mode seed set_default_dtype set_flags""",
    "sampan.framework.io": "load save",
    "sampan.framework.lazy_init": "LazyGuard",
    "sampan.framework.mapped": "MmapStorage",
    "sampan.framework.random": """Generator get_cuda_rng_state get_rng_state manual_seed
        set_cuda_rng_state set_rng_state""",
    "sampan.hapi": "Model flops summary",
    "sampan.legacy.reader": "batch",
    "sampan.nn.functional": "adaptive_avg_pool1d conv1d conv2d conv3d group_norm layer_norm",
    "sampan.nn.param_attr": "ParamAttr",
    "sampan.nn.parameter": "create_parameter",
    "sampan.tensor.methods": """BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor
        FloatTensor HalfTensor IntTensor LongTensor ShortTensor""",
    "sampan.tensor.windows": """bartlett_window blackman_window hamming_window hann_window
        kaiser_window""",
    "sampan.utils.dlpack": "from_dlpack to_dlpack",
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)

if _environ.keys() & {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}:
    from sampan.distributed.environment import adopt as _become_a_rank

    _become_a_rank()

if _settings.profile:
    from sampan.profiler.whole_run import start as _start_profile

    _start_profile(_settings.profile)
