"""Rotations, and affine and perspective maps.

A map is a 3 x 3 matrix from the result's (x, y, 1) to the source's. In Pillow's images and tensors
a pixel's centre is at a half, and in arrays, as in OpenCV, at a whole number.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, upload
from sampan.vision.transforms import _resampling
from sampan.vision.transforms._forms import extent, is_pillow, pillow_filter

Point = Sequence[float]


def _places(matrix: np.ndarray, height: int, width: int, centre: float) -> np.ndarray:
    x, y = np.arange(width) + centre, np.arange(height)[:, None] + centre
    across, down, depth = (a * x + b * y + c for a, b, c in matrix)
    with np.errstate(all="ignore"):
        return np.stack([across / depth, down / depth], -1)


def _sampled_tensor(img: Tensor, places: np.ndarray, interpolation: str, fill: Any) -> Tensor:
    from sampan.nn.functional import grid_sample

    whole = extent(img)
    planes = (img if img.dtype.is_float else img.astype("float32")).reshape([1, -1, *whole])
    grid = upload(places[None] * 2 / whole[::-1] - 1, planes.dtype)

    def sampled(x: Tensor) -> Tensor:
        return grid_sample(x, grid, interpolation, align_corners=False)

    result = sampled(planes).reshape([*img.shape[:-2], *places.shape[:2]])
    if fill is not None:  # even black: at the edges it is blended with what is already faded
        inside = sampled(upload(np.ones((1, 1, *whole)), planes.dtype))[0, 0]
        colour = upload(np.array(fill)[..., None, None], planes.dtype)
        result = result * inside + (1 - inside) * colour
    return result if img.dtype.is_float else result.round().astype(img.dtype)


def _colour(img: Any, fill: Any) -> Any:
    """A fill as Pillow takes it, with a number for each band."""
    bands = len(img.getbands())
    if isinstance(fill, numbers.Number):
        return (fill,) * bands if bands > 1 else fill
    return tuple(fill) if isinstance(fill, list) else fill


def _warped(
    caller: str, img: Any, matrix: np.ndarray, size: Sequence[int], interpolation: str, fill: Any
) -> Any:
    height, width = size
    if is_pillow(img):
        from PIL.Image import Transform

        flat = not matrix[2, :2].any()
        kind, entries = (Transform.AFFINE, 6) if flat else (Transform.PERSPECTIVE, 8)
        data, resample = matrix.ravel()[:entries].tolist(), pillow_filter(caller, interpolation)
        return img.transform((width, height), kind, data, resample, fillcolor=_colour(img, fill))
    if isinstance(img, Tensor):
        return _sampled_tensor(img, _places(matrix, height, width, 0.5), interpolation, fill)
    return _resampling.sampled(img, _places(matrix, height, width, 0), interpolation, fill or 0)


def _about(linear: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """The map with this linear part under which `target` shows the point `source`."""
    return np.vstack([np.column_stack([linear, source - linear @ target]), [0, 0, 1]])


def _turn(degrees: float) -> np.ndarray:
    cos, sin = (round(f(math.radians(degrees)), 15) for f in (math.cos, math.sin))
    return np.array([[cos, -sin], [sin, cos]])


def _centre(img: Any, center: Point | None) -> np.ndarray:
    if center is not None and (not isinstance(center, Sequence) or len(center) != 2):
        raise TypeError(f"center must be (x, y), but got {center!r}")
    return np.array(extent(img)[::-1]) / 2 if center is None else np.array(center, "float64")


def rotate(
    img: Any,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Point | None = None,
    fill: Any = 0,
) -> Any:
    """An image turned anticlockwise by degrees, and with `expand` made large enough to hold it."""
    centre, size = _centre(img, center), np.array(extent(img)[::-1])
    if is_pillow(img):
        resample = pillow_filter("rotate", interpolation)
        return img.rotate(angle, resample, expand, center, fillcolor=_colour(img, fill))
    turn = _turn(float(angle))
    matrix = _about(turn, centre, centre)
    if expand:
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * size @ turn.T + matrix[:2, 2]
        if isinstance(img, Tensor):  # Paddle rounds these outward from the middle
            corners -= size / 2
        grown = (np.ceil(corners.max(0).round(9)) - np.floor(corners.min(0).round(9))).astype(int)
        matrix, size = _about(turn, centre, centre + (grown - size) / 2), grown
    return _warped("rotate", img, matrix, size[::-1].tolist(), interpolation, fill)


def affine(
    img: Any,
    angle: float,
    translate: Point,
    scale: float,
    shear: Any,
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Point | None = None,
) -> Any:
    """An image sheared and turned clockwise by degrees, scaled about `center`, and moved."""
    if not isinstance(angle, numbers.Real) or not isinstance(translate, Sequence):
        raise TypeError(f"affine: expected an angle and (x, y), not {angle!r} and {translate!r}")
    shears = list(shear) if isinstance(shear, Sequence) else [shear, 0]
    if len(translate) != 2 or scale <= 0 or len(shears) not in (1, 2):
        raise ValueError(
            f"affine: expected 2 translations, a positive scale and 1 or 2 shears, but got "
            f"{translate}, {scale} and {shear}"
        )
    across, down = math.tan(math.radians(shears[0])), math.tan(math.radians(shears[-1]))
    unsheared = np.array([[1, across], [0, 1]]) @ np.array([[1, 0], [down, 1]])
    centre = _centre(img, center) - (0.5 if isinstance(img, np.ndarray) else 0)
    matrix = _about(unsheared @ _turn(-angle) / scale, centre, centre + translate)
    return _warped("affine", img, matrix, extent(img), interpolation, fill)


def perspective(
    img: Any,
    startpoints: Sequence[Point],
    endpoints: Sequence[Point],
    interpolation: str = "nearest",
    fill: Any = 0,
) -> Any:
    """An image distorted so that four points of (x, y) move to four others."""
    if np.shape(startpoints) != (4, 2) or np.shape(endpoints) != (4, 2):
        raise ValueError("perspective: startpoints and endpoints must each be four of (x, y)")
    equations = []
    for (u, v), (x, y) in zip(startpoints, endpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    entries = np.linalg.lstsq(np.array(equations, "float64"), np.ravel(startpoints))[0]
    matrix = np.append(entries, 1).reshape(3, 3)
    return _warped("perspective", img, matrix, extent(img), interpolation, fill)
