"""Functions of an image: Pillow's, an array with channels last, or a tensor with channels first."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.vision.transforms import _resampling
from sampan.vision.transforms._forms import (
    Size,
    channels_first,
    channels_last,
    extent,
    is_pillow,
    pair,
    picked,
    pillow_filter,
)
from sampan.vision.transforms.colour import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    to_grayscale,
)
from sampan.vision.transforms.warping import affine, perspective, rotate

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation", "affine",
    "center_crop", "crop", "erase", "hflip", "normalize", "pad", "perspective", "resize", "rotate",
    "to_grayscale", "to_tensor", "vflip",
]  # fmt: skip


# Users' own transforms call these three, as Paddle's documentation does.
def _is_pil_image(img: Any) -> bool:
    return isinstance(img, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _is_numpy_image(img: Any) -> bool:
    return isinstance(img, np.ndarray) and img.ndim in (2, 3)


def _is_tensor_image(img: Any) -> bool:
    return isinstance(img, Tensor)


def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    """An image as a tensor; bytes become float32 from 0 to 1."""
    first = channels_first(data_format)
    if isinstance(pic, Tensor):
        return pic if first else pic.transpose([1, 2, 0])
    array = channels_last(pic)
    if array.dtype == np.uint8:
        array = array / np.float32(255)
    elif array.dtype == np.uint16:  # which would otherwise stand for bfloat16
        array = array.astype("int32")
    return upload(array.transpose(2, 0, 1) if first else array)


def normalize(img: Any, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """`(img - mean) / std` for each channel; `to_rgb` first reverses an array's last axis."""
    shape = (-1, 1, 1) if channels_first(data_format) else (1, 1, -1)
    if is_pillow(img):
        img = np.asarray(img, "float32")
    elif to_rgb and isinstance(img, np.ndarray):
        img = img[..., ::-1]
    elif isinstance(img, Tensor) and not img.dtype.is_float:
        img = img.astype(dtypes.float32)
    mean, std = (np.asarray(x, "float32").reshape(shape) for x in (mean, std))
    return (img - mean) / std


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle of an image."""
    if is_pillow(img):
        return img.crop((left, top, left + width, top + height))
    return picked(img, slice(top, top + height), slice(left, left + width))


def center_crop(img: Any, output_size: Size) -> Any:
    """The middle of an image, of (height, width) or square."""
    size, whole = pair(output_size), extent(img)
    top, left = (round((n - kept) / 2) for n, kept in zip(whole, size, strict=True))
    if min(top, left) < 0 and not is_pillow(img):
        raise ValueError(f"center_crop: {list(size)} is more than an image of {list(whole)}")
    return crop(img, top, left, *size)


def _flipped(img: Any, vertical: bool) -> Any:
    if is_pillow(img):
        flips = sys.modules["PIL.Image"].Transpose
        return img.transpose(flips.FLIP_TOP_BOTTOM if vertical else flips.FLIP_LEFT_RIGHT)
    if isinstance(img, Tensor):
        return img.flip(-2 if vertical else -1)
    return np.flip(img, 0 if vertical else 1).copy()


def hflip(img: Any) -> Any:
    """An image with left and right exchanged."""
    return _flipped(img, vertical=False)


def vflip(img: Any) -> Any:
    """An image upside down."""
    return _flipped(img, vertical=True)


def pad(img: Any, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """A border: one width, (left and right, top and bottom), or (left, top, right, bottom)."""
    widths = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(widths) not in (1, 2, 4):
        raise ValueError(f"pad: padding must have 1, 2 or 4 widths, but got {padding}")
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise AssertionError(f"pad: there is no padding_mode {padding_mode!r}")
    left, top, right, bottom = widths * (4 // len(widths))
    height, width = extent(img)
    if is_pillow(img):
        from PIL import Image, ImageOps

        if padding_mode == "constant":
            return ImageOps.expand(img, (left, top, right, bottom), fill)
        padded = Image.fromarray(pad(np.asarray(img), padding, fill, padding_mode))
        if img.mode == "P":
            padded.putpalette(img.getpalette())
        return padded
    mode: Any = "edge" if padding_mode == "constant" else padding_mode
    rows = np.pad(np.arange(height), (top, bottom), mode)[:, None]
    columns = np.pad(np.arange(width), (left, right), mode)
    padded = picked(img, rows, columns)
    if padding_mode != "constant":
        return padded
    border = np.pad(
        np.zeros((height, width), bool), ((top, bottom), (left, right)), constant_values=True
    )
    if isinstance(img, Tensor):
        return upload(border).where(upload(np.reshape(fill, (-1, 1, 1)), img.dtype), padded)
    padded[border] = fill
    return padded


def resize(img: Any, size: Size, interpolation: str = "bilinear") -> Any:
    """An image of (height, width), or with its shorter side `size` and its proportions kept."""
    whole = extent(img)
    if not isinstance(size, Sequence):
        size = [n * size // min(whole) for n in whole]
    height, width = pair(size)
    if is_pillow(img):
        return img.resize((width, height), pillow_filter("resize", interpolation))
    if not isinstance(img, Tensor):
        return _resampling.resized(img, height, width, interpolation)
    from sampan.nn.functional import interpolate

    resized = interpolate(img.reshape([1, -1, *whole]), size=[height, width], mode=interpolation)
    return resized.reshape([*img.shape[:-2], height, width])


def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """An image with `v` in the rectangle whose top is `i` and whose left is `j`."""
    rows, columns = slice(i, i + h), slice(j, j + w)
    if is_pillow(img):
        from PIL import Image

        erased = img if inplace else img.copy()
        patch = erase(np.asarray(img), i, j, h, w, v)[rows, columns]
        erased.paste(Image.fromarray(patch), (j, i))
        return erased
    if isinstance(img, Tensor):
        img = img if inplace else img.clone()
        img[..., rows, columns] = v
    else:
        img = img if inplace else img.copy()
        img[rows, columns] = v[..., 0] if np.ndim(v) == 3 and img.ndim == 2 else v
    return img
