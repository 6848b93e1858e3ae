"""Borders: constant, reflected, replicated and circular."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import movement
from sampan.engine.ops.movement import Widths
from sampan.tensor.arguments import ShapeLike, as_ints
from sampan.tensor.manipulation import known_extent
from sampan.tensor.variants import aliased

__all__ = ["pad", "zeropad2d"]

# For each rank, the spellings with channels first and with channels last.
LAYOUTS = {3: ("NCL", "NLC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}

_MODES = ("constant", "reflect", "replicate", "circular")


def along(x: Tensor, axis: int, start: int | None, stop: int | None, step: int = 1) -> Tensor:
    """A slice of one axis."""
    return movement.slice_(x, index=(*((None, None, None),) * axis, (start, stop, step)))


def _borders(x: Tensor, axis: int, before: int, after: int, mode: str) -> list[Tensor]:
    """The pieces of `x` with both borders along one axis."""
    extent = known_extent(x, axis)
    if extent == 0 or (mode == "reflect" and extent <= max(before, after)):
        raise ValueError(
            f"pad: axis {axis} of shape {list(x.shape)} is too short to {mode} "
            f"by {before} and {after}"
        )
    if mode == "reflect":
        return [along(x, axis, before, 0, -1), x, along(x, axis, -2, -2 - after, -1)]
    if mode == "replicate":
        first, last = (
            movement.expand(edge, shape=tuple(n if a == axis else -1 for a in range(x.ndim)))
            for edge, n in ((along(x, axis, 0, 1), before), (along(x, axis, -1, None), after))
        )
        return [first, x, last]
    turns = 1 + before // extent + after // extent
    before, after = before % extent, after % extent
    return [
        along(x, axis, -before, None if before else 0),
        *[x] * turns,
        along(x, axis, 0, after),
    ]


def _widths(
    ndim: int, pads: tuple[int, ...], mode: str, data_format: str | None, from_left: bool
) -> Widths:
    """The (before, after) of every axis, from any of the ways in which `pad` lists them."""
    if len(pads) % 2 or len(pads) > 2 * ndim:
        raise ValueError(f"pad: {list(pads)} are not pairs of widths for {ndim} dimensions")
    pairs = tuple(zip(pads[::2], pads[1::2], strict=True))
    if mode == "constant" and len(pairs) == ndim and from_left:
        return pairs
    trailing = 0
    if mode != "constant" or (ndim in LAYOUTS and len(pairs) == ndim - 2):
        if ndim not in LAYOUTS:
            raise AssertionError(f"pad: mode {mode!r} needs 3 to 5 dimensions, but got {ndim}")
        layout = LAYOUTS[ndim][0] if data_format is None else data_format.upper()
        if layout not in LAYOUTS[ndim]:
            raise AssertionError(f"pad: data_format {data_format!r} does not fit {ndim} dimensions")
        if len(pairs) != ndim - 2:
            raise ValueError(f"pad: mode {mode!r} needs {2 * ndim - 4} widths, not {list(pads)}")
        trailing = LAYOUTS[ndim].index(layout)
    return (*((0, 0),) * (ndim - len(pairs) - trailing), *pairs[::-1], *((0, 0),) * trailing)


@aliased
def pad(
    x: Tensor,
    pad: ShapeLike,
    mode: str = "constant",
    value: Any = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """`x` with borders; a negative width crops.

    A pair of widths for each spatial axis, or for only some axes, starts with the last of them.
    A pair for every axis starts with the first, unless `pad_from_left_axis` is off.
    """
    if mode not in _MODES:
        raise AssertionError(f"pad: the mode must be one of {_MODES}, not {mode!r}")
    widths = _widths(x.ndim, as_ints(pad, "a width"), mode, data_format, pad_from_left_axis)
    if mode == "constant":
        if isinstance(value, Tensor):
            value = movement.reshape(value, shape=())
        return movement.pad(x, 0 if value is None else value, widths=widths)
    padded = x
    for axis, (before, after) in enumerate(widths):
        if before > 0 or after > 0:
            pieces = _borders(padded, axis, max(before, 0), max(after, 0), mode)
            padded = movement.concat(*(p for p in pieces if p.shape[axis]), axis=axis)
    if padded is x or any(min(pair) < 0 for pair in widths):
        return movement.pad(padded, 0, widths=tuple((min(a, 0), min(b, 0)) for a, b in widths))
    return padded


def zeropad2d(
    x: Tensor, padding: ShapeLike, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Images with a border of zeros: [left, right, top, bottom]."""
    return pad(x, padding, data_format=data_format)
