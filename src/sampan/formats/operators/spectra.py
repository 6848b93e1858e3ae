"""Complex numbers and Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence

import sampan as paddle
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import fourier
from sampan.formats.operators.meaning import define, define_each, means

_TRANSFORM = "x | axes:i64[] normalization:str forward:bool"

define_each(paddle, "as_complex as_real conj imag real", "x")
define("complex", "x y", paddle.complex)
define(
    "frame",
    "x | frame_length:i32 hop_length:i32 axis:i32",
    lambda *given: paddle.signal.frame(*given),
)


@means("fft_c2c", _TRANSFORM)
def _full_spectrum(x: Tensor, axes: Sequence[int], norm: str, forward: bool) -> Tensor:
    return fourier.full_spectrum(x, axes=tuple(axes), inverse=not forward, norm=norm)


@means("fft_r2c", f"{_TRANSFORM} onesided:bool")
def _of_reals(x: Tensor, axes: Sequence[int], norm: str, forward: bool, half: bool) -> Tensor:
    transform = fourier.half_spectrum if half else fourier.full_spectrum
    return transform(x, axes=tuple(axes), inverse=not forward, norm=norm)


@means("fft_c2r", f"{_TRANSFORM} last_dim_size:i64")
def _to_reals(x: Tensor, axes: Sequence[int], norm: str, forward: bool, size: int) -> Tensor:
    how = {"inverse": not forward, "norm": norm, "size": size or None}
    return fourier.from_half_spectrum(x, None, axes=tuple(axes), **how)
