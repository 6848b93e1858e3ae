"""The form in which datasets hand out images: Pillow's ('pil') or arrays ('cv2')."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

_backend = "pil"


def set_image_backend(backend: str) -> None:
    """Choose the form for datasets made from now on."""
    global _backend
    if backend not in ("pil", "cv2", "tensor"):
        raise ValueError(f"set_image_backend: expected 'pil', 'cv2' or 'tensor', not {backend!r}")
    _backend = backend


def get_image_backend() -> str:
    """The form that `set_image_backend` chose, at first 'pil'."""
    return _backend


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """An image file as Pillow's, or with 'cv2' as an array in OpenCV's order: blue, green, red."""
    from PIL import Image, ImageOps

    backend = backend or _backend
    if backend not in ("pil", "cv2"):
        raise ValueError(f"image_load: expected the backend 'pil' or 'cv2', not {backend!r}")
    if backend == "pil":
        return Image.open(path)
    with Image.open(path) as image:
        return np.array(ImageOps.exif_transpose(image).convert("RGB"))[..., ::-1].copy()
