"""The dtypes under all their names, and their numeric limits."""

from __future__ import annotations

import builtins
import enum
from typing import Any

import numpy as np

from sampan.engine.ir import dtypes

__all__ = [
    "bfloat16", "bool", "cdouble", "cfloat", "complex64", "complex128", "double", "dtype", "finfo",
    "float", "float8_e4m3fn", "float8_e5m2", "float16", "float32", "float64", "half", "iinfo",
    "int", "int8", "int16", "int32", "int64", "long", "pstring", "raw", "short", "uint8", "uint16",
    "uint32", "uint64",
]  # fmt: skip

dtype = dtypes.DType
for _each in dtypes.BY_LABEL.values():  # in Paddle it is an enumeration
    setattr(dtype, _each.name, _each)

bool = dtypes.bool_
uint8 = dtypes.uint8
uint32 = dtypes.uint32
uint64 = dtypes.uint64
int8 = dtypes.int8
int16 = short = dtypes.int16
int32 = int = dtypes.int32
int64 = long = dtypes.int64
float8_e4m3fn = dtypes.float8_e4m3fn
float8_e5m2 = dtypes.float8_e5m2
bfloat16 = uint16 = dtypes.bfloat16
float16 = half = dtypes.float16
float32 = float = dtypes.float32
float64 = double = dtypes.float64
complex64 = cfloat = dtypes.complex64
complex128 = cdouble = dtypes.complex128


class _Unheld(enum.IntEnum):
    """Dtypes to compare with. As in Paddle, no function makes a tensor of one."""

    UNDEFINED = ALL_DTYPE = 0
    PSTRING = 14


pstring, raw = _Unheld.PSTRING, _Unheld.UNDEFINED
for _name, _member in _Unheld.__members__.items():
    setattr(dtype, _name, _member)


class _Limits:
    def __repr__(self) -> str:
        fields = (
            f"{name}={value:g}" if isinstance(value, builtins.float) else f"{name}={value}"
            for name, value in vars(self).items()
        )
        return f"paddle.{type(self).__name__}({', '.join(fields)})"


class iinfo(_Limits):
    """The range and width of an integer dtype."""

    def __init__(self, dtype: Any) -> None:
        dtype = dtypes.as_dtype(dtype)
        if not dtype.is_integer:
            raise ValueError(f"iinfo: expected an integer dtype, but got {dtype.label}")
        limits = np.iinfo(dtype.numpy)
        self.min, self.max, self.bits = limits.min, limits.max, limits.bits
        self.dtype = dtype.label


class finfo(_Limits):
    """The range and precision of a floating-point dtype, or of a complex one's parts."""

    def __init__(self, dtype: Any = None, *, type: Any = None) -> None:
        dtype = dtypes.real_part(dtypes.as_dtype(type if dtype is None else dtype))
        if not dtype.is_float:
            raise ValueError(f"finfo: expected a floating-point dtype, but got {dtype.label}")
        limits = dtypes.float_limits(dtype)
        self.min, self.max, self.eps = map(builtins.float, (limits.min, limits.max, limits.eps))
        self.resolution = 10.0**-limits.precision
        self.smallest_normal = self.tiny = builtins.float(limits.smallest_normal)
        self.bits = limits.bits
        self.dtype = dtype.label
