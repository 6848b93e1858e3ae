"""The names that Paddle takes from its native library."""

from __future__ import annotations

import enum
from types import SimpleNamespace

from sampan import device
from sampan.engine import settings as _settings
from sampan.engine.eager import recorder as _recorder
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.runtime.devices import of_kind as _of_kind
from sampan.framework.random import Generator
from sampan.lazy import lazy_groups as _lazy_groups


class _Container(enum.IntEnum):
    DENSE_TENSOR = 7
    SELECTED_ROWS = 8
    FEED_MINIBATCH = 9
    FETCH_LIST = 10
    STEP_SCOPES = 11
    DENSE_TENSOR_ARRAY = 13
    RAW = 17


class VarDesc:
    """The description of a variable; only its enumeration is of use."""

    class VarType:
        """What a variable holds. The element types are the dtypes themselves."""

        BOOL = dtypes.bool_
        UINT8, UINT16 = dtypes.uint8, dtypes.uint16
        UINT32, UINT64 = dtypes.uint32, dtypes.uint64
        INT8, INT16, INT32, INT64 = dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64
        FP8_E4M3FN, FP8_E5M2 = dtypes.float8_e4m3fn, dtypes.float8_e5m2
        BF16, FP16, FP32, FP64 = dtypes.bfloat16, dtypes.float16, dtypes.float32, dtypes.float64
        COMPLEX64, COMPLEX128 = dtypes.complex64, dtypes.complex128
        DENSE_TENSOR, SELECTED_ROWS, FEED_MINIBATCH, FETCH_LIST = list(_Container)[:4]
        STEP_SCOPES, DENSE_TENSOR_ARRAY, RAW = list(_Container)[4:]


DataType = dtypes.DType
eager = SimpleNamespace(Tensor=Tensor)


def get_cuda_device_count() -> int:
    """The number of GPUs."""
    return device.cuda.device_count()


def get_xpu_device_count() -> int:
    """The number of XPUs."""
    return len(_of_kind("xpu"))


def get_custom_device_count(device_type: str) -> int:
    """The number of plug-in devices of one kind."""
    return len(_of_kind(device_type)) if device.is_compiled_with_custom_device(device_type) else 0


def default_cpu_generator() -> Generator:
    """The generator, which all devices share."""
    return Generator()


def default_cuda_generator(index: int) -> Generator:
    """The same, given that there is such a GPU."""
    return Generator(f"gpu:{index}")


def default_xpu_generator(index: int) -> Generator:
    """The same, given that there is such an XPU."""
    return Generator(f"xpu:{index}")


def default_custom_device_generator(place: object) -> Generator:
    """The same, given that there is such a plug-in device."""
    return Generator(place)


def is_float16_supported(place: object) -> bool:
    """True: every device has float16 tensors."""
    return True


def is_bfloat16_supported(place: object) -> bool:
    """True: every device has bfloat16 tensors."""
    return True


def enable_layout_autotune() -> None:
    """Let results stay in the order that computes fastest, as they do by default."""
    _recorder.flush()
    _settings.tunes_layout = True


def disable_layout_autotune() -> None:
    """Keep results in the layout that their shape declares."""
    _recorder.flush()
    _settings.tunes_layout = False


def use_layout_autotune() -> bool:
    """Whether layouts are tuned."""
    return _settings.tunes_layout


_HOMES = {
    "sampan.device": """CPUPlace CUDAPinnedPlace CUDAPlace CustomPlace Place XPUPlace
        get_all_custom_device_type get_all_device_type get_available_custom_device
        get_available_device is_compiled_with_cinn is_compiled_with_cuda
        is_compiled_with_custom_device is_compiled_with_distribute is_compiled_with_ipu
        is_compiled_with_rocm is_compiled_with_xpu NPUPlace is_compiled_with_npu""",
    "sampan.base.dense_tensor": "DenseTensor",
    "sampan.device.place": "XPUPinnedPlace",
    "sampan.static": "Scope",
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)
