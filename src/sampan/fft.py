"""Discrete Fourier transforms. Integers and half precision are transformed in single precision."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import Shape
from sampan.engine.ops import fourier, movement, rules
from sampan.framework.framework import dtype_or_default
from sampan.tensor.arguments import AxesLike, as_int, as_ints
from sampan.tensor.options import creates, delivered
from sampan.tensor.postponing import known, postponable
from sampan.tensor.variants import aliased, deliver

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2",
    "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft",
    "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Transform = Callable[..., Tensor]
Integers = Sequence[int] | None


def _integers(caller: str, what: str, values: Any) -> Shape:
    try:
        return tuple(as_int(n) for n in values)
    except TypeError:
        raise ValueError(f"{caller}: {what} must be integers, but got {values!r}") from None


def _sizes_and_axes(caller: str, x: Tensor, s: Any, axes: Any) -> tuple[Shape | None, Shape]:
    sizes = None if s is None else _integers(caller, "the sizes", s)
    if axes is None:
        axes = range(-(x.ndim if sizes is None else len(sizes)), 0)
    axes = _integers(caller, "the axes", axes)
    if not axes or not all(-x.ndim <= axis < x.ndim for axis in axes):
        raise ValueError(f"{caller}: the axes {list(axes)} do not fit the shape {list(x.shape)}")
    rules.axis_indices(axes, x.ndim)  # none may repeat
    if sizes is not None and (len(sizes) != len(axes) or min(sizes) < 1):
        raise ValueError(f"{caller}: expected {len(axes)} positive sizes, but got {list(sizes)}")
    return sizes, tuple(axis % x.ndim for axis in axes)


@postponable
def _resized(x: Tensor, sizes: Shape, axes: Shape) -> Tensor:
    """`x` cut off, or continued with zeros."""
    extents = known([x.shape[axis] for axis in axes])
    missing = {axis: size - n for axis, size, n in zip(axes, sizes, extents, strict=True)}
    if not any(missing.values()):
        return x
    return movement.pad(x, 0, widths=tuple((0, missing.get(axis, 0)) for axis in range(x.ndim)))


def _complex(x: Tensor, sizes: Shape | None, axes: Shape, **how: Any) -> Tensor:
    return fourier.full_spectrum(_resized(x, sizes, axes) if sizes else x, axes=axes, **how)


def _from_real(x: Tensor, sizes: Shape | None, axes: Shape, **how: Any) -> Tensor:
    return fourier.half_spectrum(_resized(x, sizes, axes) if sizes else x, axes=axes, **how)


def _to_real(x: Tensor, sizes: Shape | None, axes: Shape, **how: Any) -> Tensor:
    if sizes:
        x = _resized(x, (*sizes[:-1], sizes[-1] // 2 + 1), axes)
    return fourier.from_half_spectrum(x, None, axes=axes, size=sizes and sizes[-1], **how)


def _family(stem: str, kind: Transform, inverse: bool, what: str) -> list[Transform]:
    """One transform as functions over one axis, over two, and over any number."""

    def run(caller: str, x: Tensor, s: Any, axes: Any, norm: str, out: Tensor | None) -> Tensor:
        if norm not in fourier.ADJOINT_NORMS:
            raise ValueError(f"{caller}: norm must be backward, ortho or forward, not {norm!r}")
        return deliver(
            kind(x, *_sizes_and_axes(caller, x, s, axes), inverse=inverse, norm=norm), out
        )

    def one(
        x: Tensor,
        n: int | None = None,
        axis: int | None = -1,
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return run(stem, x, None if n is None else [n], [-1 if axis is None else axis], norm, out)

    def two(
        x: Tensor,
        s: Integers = None,
        axes: Integers = (-2, -1),
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        axes = _integers(f"{stem}2", "the axes", (-2, -1) if axes is None else axes)
        if len(axes) != 2:
            raise ValueError(f"{stem}2: expected 2 axes, but got {list(axes)}")
        return run(f"{stem}2", x, s, axes, norm, out)

    def many(
        x: Tensor,
        s: Integers = None,
        axes: Integers = None,
        norm: str = "backward",
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return run(f"{stem}n", x, s, axes, norm, out)

    family: dict[str, Transform] = {"": one, "2": two, "n": many}
    for suffix, function in family.items():
        function.__name__ = function.__qualname__ = stem + suffix
        where = "two axes, of sizes `s`" if suffix == "2" else "`axes`, of sizes `s`"
        function.__doc__ = f"{what}, over {where if suffix else 'one axis, of size `n`'}."
    return [aliased(function) for function in family.values()]


fft, fft2, fftn = _family("fft", _complex, False, "The Fourier transform")
ifft, ifft2, ifftn = _family("ifft", _complex, True, "The inverse Fourier transform")
rfft, rfft2, rfftn = _family("rfft", _from_real, False, "The half spectrum of real numbers")
irfft, irfft2, irfftn = _family("irfft", _to_real, True, "The real signal of a half spectrum")
hfft, hfft2, hfftn = _family("hfft", _to_real, False, "The spectrum of half a Hermitian signal")
ihfft, ihfft2, ihfftn = _family("ihfft", _from_real, True, "The half signal of a real spectrum")


def _frequencies(caller: str, bins: Tensor, n: int, d: float, dtype: Any) -> Tensor:
    if n < 1 or d == 0:
        raise ValueError(f"{caller}: n must be positive and d not 0, but they are {n} and {d}")
    return (bins.astype("float64") / (n * d)).astype(dtype_or_default(dtype))


@creates
def fftfreq(
    n: int,
    d: float = 1.0,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each bin of `fft`, for `n` samples that are `d` apart."""
    bins = T.arange(n)
    result = _frequencies("fftfreq", T.where(bins * 2 < n, bins, bins - n), n, d, dtype)
    return delivered(result, out, device, requires_grad)


@creates
def rfftfreq(
    n: int,
    d: float = 1.0,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each bin of `rfft`, for `n` samples that are `d` apart."""
    result = _frequencies("rfftfreq", T.arange(n // 2 + 1), n, d, dtype)
    return delivered(result, out, device, requires_grad)


def _shifted(x: Tensor, axes: AxesLike, sign: int) -> Tensor:
    chosen = rules.axis_indices(None if axes is None else as_ints(axes), x.ndim)
    if not chosen:
        return x.clone()
    return T.roll(x, [sign * (n // 2) for n in known([x.shape[a] for a in chosen])], chosen)


@aliased
def fftshift(x: Tensor, axes: AxesLike = None, name: str | None = None) -> Tensor:
    """A spectrum with the zero frequency moved to the middle."""
    return _shifted(x, axes, 1)


@aliased
def ifftshift(x: Tensor, axes: AxesLike = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
