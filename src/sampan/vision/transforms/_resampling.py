"""Reading arrays between their pixels, with OpenCV's kernels.

This is NumPy's work: in a data pipeline every image has a size of its own, and so would its plan.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from sampan.vision.transforms._forms import channels_last, converted

Taps = list[tuple[np.ndarray, np.ndarray]]  # for each neighbour, its pixels and their weights

_RADII = {"bilinear": 1, "area": 1, "bicubic": 2, "lanczos": 4}
_CUBIC = -0.75


def _weight(distance: np.ndarray, interpolation: str) -> np.ndarray:
    if interpolation == "lanczos":
        return np.sinc(distance) * np.sinc(distance / 4)
    if interpolation == "bicubic":
        near = ((_CUBIC + 2) * distance - (_CUBIC + 3)) * distance**2 + 1
        return np.where(distance <= 1, near, _CUBIC * (distance - 1) * (distance - 2) ** 2)
    return 1 - distance


def _taps(at: np.ndarray, interpolation: str) -> Taps:
    if interpolation not in _RADII:
        raise ValueError(f"there is no interpolation {interpolation!r} for arrays")
    radius, below = _RADII[interpolation], np.floor(at).astype("int64")
    pixels = [below + step for step in range(1 - radius, radius + 1)]
    weights = [_weight(abs(at - pixel), interpolation) for pixel in pixels]
    total = sum(weights)
    return [(pixel, weight / total) for pixel, weight in zip(pixels, weights, strict=True)]


def _covered(given: int, made: int) -> Taps:
    """Each pixel weighted by how much of it a new pixel covers."""
    edges = np.arange(made + 1) * given / made
    pixels = [edges[:-1].astype("int64") + step for step in range(math.ceil(given / made) + 1)]
    shares = [np.minimum(edges[1:], p + 1) - np.maximum(edges[:-1], p) for p in pixels]
    return [(p, share.clip(0) * made / given) for p, share in zip(pixels, shares, strict=True)]


def _working_dtype(img: np.ndarray) -> Any:
    return np.result_type(img.dtype, "float32")


def resized(img: np.ndarray, height: int, width: int, interpolation: str) -> np.ndarray:
    """An array of another size."""
    result, dtype = channels_last(img), _working_dtype(img)
    for axis, (given, made) in enumerate(zip(img.shape, (height, width), strict=False)):
        if interpolation == "nearest":
            result = result.take(np.arange(made) * given // made, axis)
            continue
        centres = (np.arange(made) + 0.5) * given / made - 0.5
        taps = _covered(given, made) if interpolation == "area" else _taps(centres, interpolation)
        # Whole rows, with a weight for each element along them, keep NumPy's inner loops long.
        terms = []
        for pixels, weights in taps:
            part = result.take(pixels, axis, mode="clip")
            spread = weights[:, None] if axis == 0 else np.repeat(weights, part.shape[2])
            terms.append(part.reshape(height, -1) * spread.astype(dtype))
        result = sum(terms[1:], terms[0]).reshape(part.shape)
    result = result if interpolation == "nearest" else converted(result, img.dtype)
    return result.reshape(height, width, *img.shape[2:])


def sampled(img: np.ndarray, places: np.ndarray, interpolation: str, fill: Any) -> np.ndarray:
    """An array read at [H, W, 2] places of (x, y), with `fill` all round it."""
    pixels, dtype = channels_last(img), _working_dtype(img)
    height, width, channels = pixels.shape
    framed = np.empty((height + 2, width + 2, channels), img.dtype)
    framed[:] = np.ravel(fill)[:channels]
    framed[1:-1, 1:-1] = pixels

    def read(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        place = (row + 1).clip(0, height + 1) * (width + 2) + (column + 1).clip(0, width + 1)
        return framed.reshape(-1, channels).take(place, 0)

    x, y = np.moveaxis(np.nan_to_num(places, nan=-9).clip(-9, max(height, width) + 9), -1, 0)
    if interpolation == "nearest":
        result = read(np.rint(y).astype("int64"), np.rint(x).astype("int64"))
    else:
        pairs = itertools.product(_taps(y, interpolation), _taps(x, interpolation))
        total: Any = sum(read(i, j) * (a * b).astype(dtype)[..., None] for (i, a), (j, b) in pairs)
        result = converted(total, img.dtype)
    return result.reshape(*x.shape, *img.shape[2:])
