"""NVIDIA's driver, and the libraries beside it. Every call's status is checked here."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import driver as cu

from sampan.engine.backends.interface import Properties

OLDEST_DRIVER = 12010  # the first that takes PTX 8.1
OLDEST_CAPABILITY = (7, 0)

SUCCESS = cu.CUresult.CUDA_SUCCESS

_process = os.getpid()


class Unusable(RuntimeError):
    """Something that a GPU needs is missing, or too old."""


def results(function: Callable[..., Any], answer: tuple[Any, ...]) -> Any:
    """What a call gave beside its status: nothing, one value or a tuple. A failure is raised."""
    status = answer[0]
    if status != SUCCESS:
        kind = MemoryError if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
        raise kind(f"{function.__name__} failed with {status.name}")
    return answer[1] if len(answer) == 2 else answer[1:]


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function of the driver that needs no context."""
    return results(function, function(*args))


def version() -> int:
    """The newest CUDA that the driver supports, such as 12040 for 12.4."""
    return call(cu.cuDriverGetVersion)


def dotted(number: int) -> str:
    """A version of CUDA as people write it."""
    return f"{number // 1000}.{number % 1000 // 10}"


def device_count() -> int:
    """Start the driver, and count the GPUs that this process may see."""
    if version() < OLDEST_DRIVER:
        raise Unusable(
            f"the NVIDIA driver supports CUDA {dotted(version())}, "
            f"but {dotted(OLDEST_DRIVER)} or later is needed"
        )
    answer = cu.cuInit(0)
    if answer[0] == cu.CUresult.CUDA_ERROR_NO_DEVICE:
        return 0
    results(cu.cuInit, answer)
    return call(cu.cuDeviceGetCount)


class Context:
    """A GPU's primary context, which other libraries use too. It is made on first use."""

    def __init__(self, index: int) -> None:
        self.ordinal = call(cu.cuDeviceGet, index)
        name = call(cu.cuDeviceGetName, 256, self.ordinal).partition(b"\0")[0].decode()
        major, minor, processors = (
            call(cu.cuDeviceGetAttribute, attribute, self.ordinal)
            for attribute in (
                cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            )
        )
        if (major, minor) < OLDEST_CAPABILITY:
            raise Unusable(
                f"GPU {index} ({name}) has compute capability {major}.{minor}, but "
                "{}.{} or later is needed; CUDA_VISIBLE_DEVICES can hide it".format(
                    *OLDEST_CAPABILITY
                )
            )
        memory = call(cu.cuDeviceTotalMem, self.ordinal)
        self.properties = Properties(name, major, minor, memory, processors)
        self.reclaim: Callable[[], None] = lambda: None  # frees cached memory

    @functools.cached_property
    def handle(self) -> Any:
        """The driver's."""
        return call(cu.cuDevicePrimaryCtxRetain, self.ordinal)

    def activate(self) -> None:
        """Make it this thread's context. Another library may have changed that at any time."""
        if os.getpid() != _process:
            raise RuntimeError(
                "a forked process cannot use its parent's GPU; keep its tensors on the CPU, or "
                "start it with multiprocessing's 'spawn' method"
            )
        call(cu.cuCtxSetCurrent, self.handle)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function of the driver. If memory runs out, free what is cached and try again."""
        self.activate()
        answer = function(*args)
        if answer[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            self.reclaim()
            self.activate()
            answer = function(*args)
        return results(function, answer)

    def is_done(self, query: Callable[[Any], Any], handle: Any) -> bool:
        """Ask after a stream or an event. An earlier fault on the GPU is raised."""
        self.activate()
        answer = query(handle)
        return answer[0] != cu.CUresult.CUDA_ERROR_NOT_READY and results(query, answer) == ()


def is_forked() -> bool:
    """Whether this is a child of the process that started the driver."""
    return os.getpid() != _process


def load_library(name: str, prototypes: Mapping[str, Sequence[Any]]) -> ctypes.CDLL:
    """One of NVIDIA's libraries, with the argument types of functions that return a status."""
    try:
        library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
        for function, types in prototypes.items():
            getattr(library, function).argtypes = types
    except (OSError, RuntimeError, AttributeError) as error:
        cause = str(error).partition("\n")[0]
        raise Unusable(
            f"lib{name} cannot be loaded ({cause}); the package nvidia-{name}-cu12, which is in "
            "Sampan's `cuda` extra, has it"
        ) from None
    return library


def toolkit_file(path: str) -> Path:
    """A file of NVIDIA's compiler wheel."""
    spec = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cuda_nvcc")
    for folder in (spec and spec.submodule_search_locations) or ():
        if Path(folder, path).is_file():
            return Path(folder, path)
    raise Unusable(
        f"{Path(path).name} is missing; the package nvidia-cuda-nvcc-cu12, which is in Sampan's "
        "`cuda` extra, has it"
    )


def libdevice() -> Path:
    """NVIDIA's mathematical functions, as LLVM bitcode."""
    return toolkit_file("nvvm/libdevice/libdevice.10.bc")
