"""The forms of an image: Pillow's, an array with channels last, a tensor with channels first."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor

Size = int | Sequence[int]


def is_pillow(img: Any) -> bool:
    """Whether an image is Pillow's; raises if it is no image at all."""
    if isinstance(img, np.ndarray | Tensor) and img.ndim >= 2:
        return False
    module = sys.modules.get("PIL.Image")
    if module is not None and isinstance(img, module.Image):
        return True
    raise TypeError(
        "an image must be Pillow's, or an array or tensor of 2 or more dimensions, but got "
        f"{type(img).__name__}"
    )


def extent(img: Any) -> tuple[int, int]:
    """Height and width."""
    if is_pillow(img):
        return img.height, img.width
    height, width = img.shape[-2:] if isinstance(img, Tensor) else img.shape[:2]
    return height, width


def pair(size: Size) -> tuple[int, int]:
    """Two extents, from one or two."""
    first, second = size if isinstance(size, Sequence) else (size, size)
    return first, second


def picked(img: Any, rows: Any, columns: Any) -> Any:
    """Some rows and columns of an array or a tensor."""
    return img[..., rows, columns] if isinstance(img, Tensor) else img[rows, columns]


def channels_first(data_format: str) -> bool:
    """Whether a format is 'CHW' and not 'HWC'."""
    if data_format.upper() not in ("CHW", "HWC"):
        raise ValueError(f"data_format must be 'CHW' or 'HWC', but got {data_format!r}")
    return data_format.upper() == "CHW"


def channels_last(img: Any) -> np.ndarray:
    """Pillow's image or an array, as an array of three axes."""
    array = np.asarray(img.convert("L") if is_pillow(img) and img.mode == "1" else img)
    return array[..., None] if array.ndim == 2 else array


def pillow_filter(caller: str, interpolation: str) -> Any:
    """Pillow's constant for an interpolation."""
    filters = sys.modules["PIL.Image"].Resampling.__members__
    if interpolation.upper() not in filters:
        raise ValueError(f"{caller}: there is no interpolation {interpolation!r} for Pillow")
    return filters[interpolation.upper()]


def converted(values: np.ndarray, dtype: Any) -> np.ndarray:
    """Floats as `dtype`; for integers, rounded and kept in range."""
    if np.dtype(dtype).kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)
