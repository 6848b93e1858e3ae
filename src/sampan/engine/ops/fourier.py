"""Discrete Fourier transforms, which SciPy computes.

Each is linear, so its derivative is its adjoint: the transform in the other direction, with the
same scale. `norm` is SciPy's, which names the direction that is scaled.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from sampan.engine.ir import build, dtypes
from sampan.engine.ir.graph import Node, const
from sampan.engine.ir.types import UNKNOWN, Shape, TensorType, tensor_type
from sampan.engine.ops import rules
from sampan.engine.ops.operation import Value, operation

ADJOINT_NORMS = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _scipy(name: str) -> Any:
    return getattr(importlib.import_module("scipy.fft"), name)


def _on_host(name: str, function: Callable[[Any], Any], x: Node, type_: TensorType) -> Node:
    if type_.size == 0:
        return const(0, type_.dtype, type_.shape)
    return build.host(name, function, [x], [type_])[0]


def _paired(size: int, axis: int) -> tuple[slice, ...]:
    """The bins of a half spectrum that also stand for their mirror images."""
    return (*(slice(None),) * axis, slice(1, (size + 1) // 2))


def _infer_complex(x: TensorType | Node, *, axes: Shape, **_: Any) -> TensorType:
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(f"an empty axis of the shape {list(x.shape)} cannot be transformed")
    return tensor_type(x.shape, dtypes.common_dtype(dtypes.complex64, rules.floating(x).dtype))


@operation(_infer_complex, name="fft_c2c", holomorphic=False)
def full_spectrum(x: Node, *, axes: Shape, inverse: bool, norm: str) -> Node:
    def transform(array: Any) -> Any:
        return _scipy("ifftn" if inverse else "fftn")(array, None, axes, norm)

    source = x.cast(rules.floating(x).dtype)
    return _on_host("fft_c2c", transform, source, _infer_complex(x, axes=axes))


def _infer_half(x: TensorType | Node, *, axes: Shape, **_: Any) -> TensorType:
    if x.dtype.is_complex:
        raise TypeError(f"the input must be real, but is {x.dtype.label}")
    size = x.shape[axes[-1]]
    shape = rules.with_extent(x.shape, axes[-1], size if size == UNKNOWN else size // 2 + 1)
    return _infer_complex(x, axes=axes).with_shape(shape)


@operation(_infer_half, name="fft_r2c", holomorphic=False)
def half_spectrum(x: Node, *, axes: Shape, inverse: bool, norm: str, doubled: bool = False) -> Node:
    """The transform of real numbers, without the mirrored half of the last of `axes`."""
    paired = _paired(x.shape[axes[-1]], axes[-1])

    def transform(array: Any) -> Any:
        spectrum = _scipy("ihfftn" if inverse else "rfftn")(array, None, axes, norm)
        if doubled:
            spectrum[paired] *= 2
        return spectrum

    return _on_host(
        "fft_r2c", transform, x.cast(rules.floating(x).dtype), _infer_half(x, axes=axes)
    )


def _infer_real(
    x: TensorType | Node, like: TensorType | Node | None, *, axes: Shape, size: int | None, **_: Any
) -> TensorType:
    dtype, bins = dtypes.real_part(_infer_complex(x, axes=axes).dtype), x.shape[axes[-1]]
    if like is not None:
        size = like.shape[axes[-1]]
    elif size is None:
        size = bins if bins == UNKNOWN else 2 * (bins - 1)
    if size == 0:
        raise ValueError("one bin gives no samples, unless their number is given")
    return tensor_type(rules.with_extent(x.shape, axes[-1], size), dtype)


@operation(_infer_real, name="fft_c2r", holomorphic=False)
def from_half_spectrum(
    x: Node,
    like: Node | None,
    *,
    axes: Shape,
    inverse: bool,
    norm: str,
    size: int | None = None,
    halved: bool = False,
) -> Node:
    """The real transform of a half spectrum, as long as `like`, or `size`, or else of even size."""
    type_ = _infer_real(x, like, axes=axes, size=size)
    sizes = [type_.shape[axis] for axis in axes]
    paired = _paired(sizes[-1], axes[-1])

    def transform(spectrum: Any) -> Any:
        if halved:
            spectrum = spectrum.copy()
            spectrum[paired] /= 2
        return _scipy("irfftn" if inverse else "hfftn")(spectrum, sizes, axes, norm)

    return _on_host("fft_c2r", transform, x.cast(rules.floating(x).dtype), type_)


def _adjoint(axes: Shape, inverse: bool, norm: str) -> dict[str, Any]:
    return {"axes": axes, "inverse": not inverse, "norm": ADJOINT_NORMS[norm]}


def _half_spectrum_gradient(
    g: Value, x_like: Value, axes: Shape, inverse: bool, norm: str, doubled: bool
) -> Value:
    return from_half_spectrum(g, x_like, halved=not doubled, **_adjoint(axes, inverse, norm))


full_spectrum.derive(
    x=lambda g, axes, inverse, norm: full_spectrum(g, **_adjoint(axes, inverse, norm))
)
half_spectrum.derive(x=_half_spectrum_gradient)
from_half_spectrum.derive(
    x=lambda g, axes, inverse, norm, halved: half_spectrum(
        g, doubled=not halved, **_adjoint(axes, inverse, norm)
    )
)
