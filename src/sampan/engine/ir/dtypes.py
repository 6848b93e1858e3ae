"""Paddle's element types and its rules for mixing them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np


class DType:
    """An element type. There is one object for each, so compare with `is` or `==`."""

    def __init__(self, label: str, value: int, kind: str, itemsize: int = 0) -> None:
        self.label = label
        self.name = label.upper()
        self.value = value
        self.kind = kind  # b(ool), u(nsigned), i(nteger), f(loat) or c(omplex)
        self.itemsize = itemsize or np.dtype(label).itemsize
        self.is_integer = kind in "iu"
        self.is_float = kind == "f"
        self.is_complex = kind == "c"
        self.is_half = kind == "f" and self.itemsize < 4  # stored narrow, computed in float32
        BY_LABEL[label] = self
        if not itemsize:
            self.numpy = np.dtype(label)
            _BY_NUMPY[self.numpy] = self

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        """NumPy's type. Those that it lacks come from ml_dtypes, which is slow to load."""
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, self.label))

    def __str__(self) -> str:
        return f"paddle.{self.label}"

    def __repr__(self) -> str:
        return f"<DataType.{self.name}: {self.value}>"

    def __int__(self) -> int:
        return self.value

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.label,)


BY_LABEL: dict[str, DType] = {}
_BY_NUMPY: dict[np.dtype[Any], DType] = {}

bool_ = DType("bool", 1, "b")
uint8 = DType("uint8", 2, "u")
int8 = DType("int8", 3, "i")
uint16 = DType("uint16", 4, "u")
int16 = DType("int16", 5, "i")
uint32 = DType("uint32", 6, "u")
int32 = DType("int32", 7, "i")
uint64 = DType("uint64", 8, "u")
int64 = DType("int64", 9, "i")
float32 = DType("float32", 10, "f")
float64 = DType("float64", 11, "f")
complex64 = DType("complex64", 12, "c")
complex128 = DType("complex128", 13, "c")
float16 = DType("float16", 15, "f")
bfloat16 = DType("bfloat16", 16, "f", itemsize=2)
float8_e4m3fn = DType("float8_e4m3fn", 17, "f", itemsize=1)
float8_e5m2 = DType("float8_e5m2", 18, "f", itemsize=1)

_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def of_numpy(dtype: np.dtype[Any]) -> DType | None:
    """The type that has exactly this NumPy type's bits, if there is one."""
    return _BY_NUMPY.get(dtype) or (BY_LABEL.get(dtype.name) if dtype.isnative else None)


def float_limits(dtype: DType) -> Any:
    """`numpy.finfo`, for every floating-point type."""
    if dtype.numpy in _BY_NUMPY:
        return np.finfo(dtype.numpy)
    import ml_dtypes

    return ml_dtypes.finfo(dtype.numpy)


def as_dtype(spelling: Any) -> DType:
    """The type that a name, a NumPy type or a Python type stands for."""
    if isinstance(spelling, DType):
        return spelling
    found = BY_LABEL.get(spelling) if isinstance(spelling, str) else None
    if found is None and spelling is not None:
        try:
            found = of_numpy(np.dtype(spelling).newbyteorder("="))
        except TypeError:
            found = None
    if found is None:
        raise ValueError(f"{spelling!r} is not a supported dtype")
    # Paddle hands bfloat16 to NumPy as uint16, and reads that spelling back the same way.
    return bfloat16 if found is uint16 else found


def category(dtype: DType) -> int:
    """0 for bool, 1 for integers, 2 for floats and 3 for complex numbers."""
    return _CATEGORY[dtype.kind]


def widened(dtype: DType) -> DType:
    """The type in which arithmetic on `dtype` is carried out."""
    return float32 if dtype.is_half else dtype


def real_part(dtype: DType) -> DType:
    """The type of the real part of a `dtype` number."""
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def common_dtype(a: DType, b: DType) -> DType:
    """The narrowest type of the higher category that serves both."""
    if a is b:
        return a
    if category(a) < category(b):
        a, b = b, a
    if a.is_complex:
        return complex128 if complex128 in (a, b) or b is float64 else complex64
    if category(a) > category(b):
        return a
    if a.is_float:
        return float64 if float64 in (a, b) else float32
    return _BY_NUMPY[np.promote_types(a.numpy, b.numpy)] if uint64 not in (a, b) else int64


def lowest(dtype: DType) -> float | int:
    """The value that no value of `dtype` is below."""
    return -np.inf if dtype.is_float else 0 if dtype is bool_ else int(np.iinfo(dtype.numpy).min)


def highest(dtype: DType) -> float | int:
    """The value that no value of `dtype` is above."""
    return np.inf if dtype.is_float else 1 if dtype is bool_ else int(np.iinfo(dtype.numpy).max)
