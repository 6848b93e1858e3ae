"""The few functions of cuBLAS that are used, as `cublas_api.h` declares them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_int, c_longlong, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

from sampan.engine.backends.cuda.driver import load_library
from sampan.engine.ir import dtypes

if TYPE_CHECKING:
    from sampan.engine.backends.cuda.products import ProductStep

_HEAD = (c_void_p, c_int, c_int, c_int, c_int, c_int)  # handle, transa, transb, m, n and k
_MATRIX = (c_void_p, c_int, c_int)  # address, type and leading dimension
_STACK = (*_MATRIX, c_longlong)

PROTOTYPES = {
    "cublasCreate_v2": (ctypes.POINTER(c_void_p),),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGemmEx": (*_HEAD, c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX, c_int, c_int),
    "cublasGemmStridedBatchedEx": (
        *(*_HEAD, c_void_p, *_STACK, *_STACK, c_void_p, *_STACK),
        *(c_int, c_int, c_int),
    ),
    "cublasGetStatusName": (c_int,),
}

DATA_TYPES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.bfloat16: 14}
# With these, half precision goes to the tensor cores, and float32 is never rounded to TF32.
COMPUTE_TYPES = {dtypes.float32: 68, dtypes.float64: 70}
DEFAULT_ALGORITHM = -1
ALLOC_FAILED = 3

_FACTORS = {
    dtype: [ctypes.pointer(type_(number)) for number in (0, 1)]
    for dtype, type_ in ((dtypes.float32, ctypes.c_float), (dtypes.float64, ctypes.c_double))
}


@functools.cache
def library() -> ctypes.CDLL:
    """cuBLAS."""
    found = load_library("cublas", PROTOTYPES)
    found.cublasGetStatusName.restype = ctypes.c_char_p
    return found


def check(function: Any, status: int) -> None:
    """Raise if a call has failed."""
    if status:
        name = library().cublasGetStatusName(status).decode()
        kind = MemoryError if status == ALLOC_FAILED else RuntimeError
        raise kind(f"{function.__name__} failed with {name}")


def call(name: str, *args: Any) -> None:
    """Call a function, in the context that is current."""
    function = getattr(library(), name)
    check(function, function(*args))


def workspace_bytes(major: int) -> int:
    """What NVIDIA recommends for a compute capability."""
    return (32 if major >= 9 else 4) << 20


def product_call(
    step: ProductStep, handle: c_void_p, addresses: Sequence[c_void_p]
) -> tuple[Any, ...]:
    """A function and its arguments. cuBLAS is column-major, so it is asked for c' = b' @ a'."""
    (batches, m, n, k), factors = step.sizes, _FACTORS[step.result_type]
    types = step.operand_type, step.operand_type, step.result_type
    a, b, c = (
        (address, DATA_TYPES[dtype], x.leading, x.batch_stride)[: 3 + (batches > 1)]
        for x, address, dtype in zip((step.a, step.b, step.c), addresses, types, strict=True)
    )
    head = (handle, int(step.b.transposed), int(step.a.transposed), n, m, k)
    operands = (factors[1], *b, *a, factors[step.accumulates], *c)
    method = COMPUTE_TYPES[step.result_type], DEFAULT_ALGORITHM
    if batches > 1:
        return library().cublasGemmStridedBatchedEx, *head, *operands, batches, *method
    return library().cublasGemmEx, *head, *operands, *method
