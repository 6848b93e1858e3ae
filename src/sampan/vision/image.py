"""The form in which datasets hand out images: Pillow's ('pil') or arrays ('cv2')."""

from __future__ import annotations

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
