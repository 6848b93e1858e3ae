"""cuBLAS's products, from their raw arguments as in `cublas_api.h`. Matrices are column-major."""

import ctypes

import ml_dtypes
import numpy as np

from emulator import machine as m
from emulator.machine import lookup, put, register, require

NOT_INITIALIZED, INVALID_VALUE, ARCH_MISMATCH, EXECUTION_FAILED, NOT_SUPPORTED = 1, 7, 8, 13, 15

_NAMES = {
    NOT_INITIALIZED: b"CUBLAS_STATUS_NOT_INITIALIZED",
    INVALID_VALUE: b"CUBLAS_STATUS_INVALID_VALUE",
    ARCH_MISMATCH: b"CUBLAS_STATUS_ARCH_MISMATCH",
    EXECUTION_FAILED: b"CUBLAS_STATUS_EXECUTION_FAILED",
    NOT_SUPPORTED: b"CUBLAS_STATUS_NOT_SUPPORTED",
    None: b"an unknown status",
}
_TYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}
# For each compute type, its scalars, and the types of A and B and of C that it is documented for.
_COMPUTE = {
    68: (ctypes.c_float, {(0, 0), (2, 2), (2, 0), (14, 14), (14, 0)}),
    70: (ctypes.c_double, {(1, 1)}),
}

products = []  # the latest ones' types of A and sizes


class _Handle:
    def __init__(self):
        self.gpu, self.stream, self.workspace = m.current(), 0, None


def _handle(number):
    handle = lookup(number, _Handle, NOT_INITIALIZED)
    require(handle.gpu is m.current(), EXECUTION_FAILED)
    return handle


def cublasGetStatusName(status: int):
    return ctypes.cast(_NAMES.get(status, _NAMES[None]), ctypes.c_void_p).value


def cublasCreate_v2(out):
    m.unsafe()
    put(out, register(_Handle()))


def cublasSetStream_v2(number, stream):
    m.stream_of(stream)
    _handle(number).stream, _handle(number).workspace = stream, None


def cublasSetWorkspace_v2(number, address, nbytes):
    require(address % 256 == 0, INVALID_VALUE)
    _handle(number).workspace = address, nbytes


def _stack(gpu, address, type_, shape, leading, stride):
    """A function that gives the matrices, which must lie in one allocation."""
    (batches, rows, columns), dtype = shape, np.dtype(_TYPES[type_])
    require(
        leading >= max(rows, 1) and stride >= 0 and address % dtype.itemsize == 0, INVALID_VALUE
    )
    nbytes = ((batches - 1) * stride + (columns - 1) * leading + rows) * dtype.itemsize
    strides = [step * dtype.itemsize for step in (stride, 1, leading)]
    return lambda: np.ndarray(shape, dtype, gpu.memory.range(address, nbytes), 0, strides)


def cublasGemmStridedBatchedEx(
    number, transa: int, transb: int, rows: int, columns: int, depth: int,
    alpha, a, a_type: int, lda: int, a_stride, b, b_type: int, ldb: int, b_stride,
    beta, c, c_type: int, ldc: int, c_stride, batches: int, compute: int, algorithm: int,
):  # fmt: skip
    handle = _handle(number)
    gpu, stream, workspace = handle.gpu, m.stream_of(handle.stream), handle.workspace
    require({transa, transb} <= {0, 1, 2} and min(rows, columns, depth, batches) > 0, INVALID_VALUE)
    require(compute in _COMPUTE and a_type == b_type and algorithm == -1, NOT_SUPPORTED)
    scalar, combinations = _COMPUTE[compute]
    require((a_type, c_type) in combinations, NOT_SUPPORTED)
    require(a_type != 14 or gpu.major >= 8, ARCH_MISMATCH)
    require(workspace or not stream.capture, NOT_SUPPORTED)  # it would allocate inside the graph
    alpha, beta = (scalar.from_address(address).value for address in (alpha, beta))
    left = _stack(gpu, a, a_type, (batches, *(rows, depth)[:: -1 if transa else 1]), lda, a_stride)
    right = _stack(
        gpu, b, b_type, (batches, *(depth, columns)[:: -1 if transb else 1]), ldb, b_stride
    )
    result = _stack(gpu, c, c_type, (batches, rows, columns), ldc, c_stride)
    products[:] = [*products[-999:], (np.dtype(_TYPES[a_type]).name, batches, rows, columns, depth)]

    def multiply():
        if workspace:
            gpu.memory.range(*workspace)[:4096] = 0xFF
        x, y, z = left(), right(), result()
        if np.shares_memory(z, x) or np.shares_memory(z, y):
            raise m.Fault("a product's result overlaps an operand")
        x, y = (v.swapaxes(1, 2) if t else v for v, t in ((x, transa), (y, transb)))
        with np.errstate(all="ignore"):
            product = alpha * (x.astype(scalar) @ y.astype(scalar))
            z[...] = product + beta * z if beta else product

    stream.enqueue(multiply)


def cublasGemmEx(
    number, transa: int, transb: int, rows: int, columns: int, depth: int,
    alpha, a, a_type: int, lda: int, b, b_type: int, ldb: int,
    beta, c, c_type: int, ldc: int, compute: int, algorithm: int,
):  # fmt: skip
    operands = (alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta, c, c_type, ldc, 0)
    sizes = (transa, transb, rows, columns, depth)
    cublasGemmStridedBatchedEx(number, *sizes, *operands, 1, compute, algorithm)
