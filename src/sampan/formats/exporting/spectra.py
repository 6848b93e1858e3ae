"""Export rules for complex numbers and Fourier transforms."""

from __future__ import annotations

from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import Shape
from sampan.formats.exporting.writer import Writer, fixed, for_operation
from sampan.formats.model import Value


@for_operation("real")
def _real(w: Writer, x: Value) -> Value:
    return w.last("real", x) if x.type.dtype.is_complex else x


@for_operation("imag")
def _imag(w: Writer, x: Value) -> Value:
    return w.last("imag", x) if x.type.dtype.is_complex else w.full(w.extents(x), 0, x.type.dtype)


@for_operation("conj")
def _conj(w: Writer, x: Value) -> Value:
    return w.last("conj", x) if x.type.dtype.is_complex else x


@for_operation("as_complex complex")
def _complex(w: Writer, x: Any, y: Any) -> Value:
    return w.last("complex", *(w.tensor(z, dtypes.real_part(w.result.dtype)) for z in (x, y)))


@for_operation("fft_c2c")
def _full_spectrum(w: Writer, x: Value, *, axes: Shape, inverse: bool, norm: str) -> Value:
    return w.last("fft_c2c", w.tensor(x, w.result.dtype), axes, norm, not inverse)


@for_operation("fft_r2c")
def _half_spectrum(
    w: Writer, x: Value, *, axes: Shape, inverse: bool, norm: str, doubled: bool
) -> Value:
    if doubled:
        raise NotImplementedError("the scale of a gradient")
    x = w.tensor(x, dtypes.real_part(w.result.dtype))
    return w.last("fft_r2c", x, axes, norm, not inverse, True)


@for_operation("fft_c2r")
def _from_half_spectrum(
    w: Writer, x: Value, like: Any, *, axes: Shape, inverse: bool, norm: str, **how: Any
) -> Value:
    if like is not None or how["halved"]:
        raise NotImplementedError("the size of a gradient")
    x = w.tensor(x, dtypes.common_dtype(dtypes.complex64, w.result.dtype))
    return w.last("fft_c2r", x, axes, norm, not inverse, *fixed(how["size"] or 0))
