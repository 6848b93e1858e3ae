"""The shape and element type of a value."""

from __future__ import annotations

import functools
import math

from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType

Shape = tuple[int, ...]

new_tuple = tuple.__new__  # for hot paths: a named tuple's own constructor is several times slower

UNKNOWN = -1  # an extent that a static program learns only when it is fed


class TensorType:
    """Made by `tensor_type`, which interns it, so that cache keys hash by identity.

    A weak type is a Python number's: it yields to the dtype of the tensor that it meets.
    """

    __slots__ = ("dtype", "nbytes", "ndim", "shape", "size", "weak")

    def __init__(self, shape: Shape, dtype: DType, weak: bool = False) -> None:
        self.shape = shape
        self.dtype = dtype
        self.weak = weak
        self.ndim = len(shape)
        self.size = size_of(shape)
        self.nbytes = self.size * dtype.itemsize

    def __repr__(self) -> str:
        return f"{self.dtype.label}{'' if self.weak else list(self.shape)}"

    def matches(self, other: TensorType) -> bool:
        """Whether both have one shape and one dtype."""
        return self is other or (self.shape == other.shape and self.dtype is other.dtype)

    def with_shape(self, shape: Shape) -> TensorType:
        """The type with this dtype and another shape."""
        return tensor_type(shape, self.dtype)

    def with_dtype(self, dtype: DType) -> TensorType:
        """The type with this shape and another dtype."""
        return tensor_type(self.shape, dtype)


@functools.lru_cache(maxsize=1 << 15)
def tensor_type(shape: Shape, dtype: DType, /) -> TensorType:
    """The type of tensors of this shape and dtype."""
    return TensorType(tuple(map(int, shape)), dtype)


def size_of(shape: Shape) -> int:
    """The number of elements, or UNKNOWN."""
    return UNKNOWN if UNKNOWN in shape and 0 not in shape else math.prod(shape)


BOOL_SCALAR = TensorType((), dtypes.bool_, weak=True)
INT_SCALAR = TensorType((), dtypes.int64, weak=True)
FLOAT_SCALAR = TensorType((), dtypes.float64, weak=True)
NUMBER_TYPES: dict[type, TensorType] = {bool: BOOL_SCALAR, int: INT_SCALAR, float: FLOAT_SCALAR}


def stored_dtype(number: TensorType) -> DType:
    """How a Python number travels to kernels."""
    return dtypes.float64 if number.dtype.is_float else dtypes.int64
