"""What the public datasets share."""

from __future__ import annotations

import io
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from sampan.framework import get_default_dtype
from sampan.io import Dataset
from sampan.vision.image import get_image_backend

Transform = Callable[[Any], Any] | None


class LabelledImages(Dataset[tuple[Any, Any]]):
    """Samples whose image is Pillow's, or with `backend='cv2'` an array of floats from 0 to 255."""

    def __init__(
        self, mode: str, modes: Collection[str], transform: Transform, backend: str | None
    ) -> None:
        kind = type(self).__name__
        self.mode, self.backend = mode.lower(), backend or get_image_backend()
        if self.mode not in modes:
            raise AssertionError(f"{kind}: mode must be one of {list(modes)}, but got {mode!r}")
        if self.backend not in ("pil", "cv2"):
            raise ValueError(f"{kind}: backend must be 'pil' or 'cv2', but got {self.backend!r}")
        self.transform, self.dtype = transform, get_default_dtype()

    def _in_form(self, image: np.ndarray | bytes) -> Any:
        """Pixels, or the bytes of an image file, in the backend's form."""
        from PIL import Image

        if isinstance(image, bytes):
            opened = Image.open(io.BytesIO(image))
            return opened if self.backend == "pil" else np.array(opened)
        # An array is copied, since a transform may write to it.
        return Image.fromarray(image.astype("uint8")) if self.backend == "pil" else image.copy()

    def _finished(self, image: np.ndarray | bytes) -> Any:
        result = self._in_form(image)
        if self.transform is not None:
            result = self.transform(result)
        return result if self.backend == "pil" else result.astype(self.dtype)
