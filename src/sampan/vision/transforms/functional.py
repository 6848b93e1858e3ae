"""Functions of an image: Pillow's, an array with channels last, or a tensor with channels first."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir import dtypes

__all__ = ["center_crop", "crop", "hflip", "normalize", "pad", "resize", "to_tensor", "vflip"]

Size = int | Sequence[int]


def _is_pillow(img: Any) -> bool:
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


def _extent(img: Any) -> tuple[int, int]:
    """Height and width."""
    if _is_pillow(img):
        return img.height, img.width
    height, width = img.shape[-2:] if isinstance(img, Tensor) else img.shape[:2]
    return height, width


def _pair(size: Size) -> tuple[int, int]:
    first, second = size if isinstance(size, Sequence) else (size, size)
    return first, second


def _picked(img: Any, rows: Any, columns: Any) -> Any:
    return img[..., rows, columns] if isinstance(img, Tensor) else img[rows, columns]


def _channels_first(data_format: str) -> bool:
    if data_format.upper() not in ("CHW", "HWC"):
        raise ValueError(f"data_format must be 'CHW' or 'HWC', but got {data_format!r}")
    return data_format.upper() == "CHW"


def _channels_last(img: Any) -> np.ndarray:
    """Pillow's image or an array, as an array of three axes."""
    array = np.asarray(img.convert("L") if _is_pillow(img) and img.mode == "1" else img)
    return array[..., None] if array.ndim == 2 else array


def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    """An image as a tensor; bytes become float32 from 0 to 1."""
    first = _channels_first(data_format)
    if isinstance(pic, Tensor):
        return pic if first else pic.transpose([1, 2, 0])
    array = _channels_last(pic)
    if array.dtype == np.uint8:
        array = array / np.float32(255)
    elif array.dtype == np.uint16:  # which would otherwise stand for bfloat16
        array = array.astype("int32")
    return upload(array.transpose(2, 0, 1) if first else array)


def normalize(img: Any, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """`(img - mean) / std` for each channel; `to_rgb` first reverses an array's last axis."""
    shape = (-1, 1, 1) if _channels_first(data_format) else (1, 1, -1)
    if _is_pillow(img):
        img = np.asarray(img, "float32")
    elif to_rgb and isinstance(img, np.ndarray):
        img = img[..., ::-1]
    elif isinstance(img, Tensor) and not img.dtype.is_float:
        img = img.astype(dtypes.float32)
    mean, std = (np.asarray(x, "float32").reshape(shape) for x in (mean, std))
    return (img - mean) / std


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle of an image."""
    if _is_pillow(img):
        return img.crop((left, top, left + width, top + height))
    return _picked(img, slice(top, top + height), slice(left, left + width))


def center_crop(img: Any, output_size: Size) -> Any:
    """The middle of an image, of (height, width) or square."""
    size, whole = _pair(output_size), _extent(img)
    top, left = (round((n - kept) / 2) for n, kept in zip(whole, size, strict=True))
    if min(top, left) < 0 and not _is_pillow(img):
        raise ValueError(f"center_crop: {list(size)} is more than an image of {list(whole)}")
    return crop(img, top, left, *size)


def _flipped(img: Any, vertical: bool) -> Any:
    if _is_pillow(img):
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
    height, width = _extent(img)
    if _is_pillow(img):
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
    padded = _picked(img, rows, columns)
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
    whole = _extent(img)
    if not isinstance(size, Sequence):
        size = [n * size // min(whole) for n in whole]
    height, width = _pair(size)
    if _is_pillow(img):
        filters = sys.modules["PIL.Image"].Resampling.__members__
        if interpolation.upper() not in filters:
            raise ValueError(f"resize: there is no interpolation {interpolation!r} for Pillow")
        return img.resize((width, height), filters[interpolation.upper()])
    if interpolation not in ("nearest", "bilinear", "bicubic", "area"):
        raise NotImplementedError(f"resize: interpolation {interpolation!r} needs Pillow's image")
    if isinstance(img, Tensor):
        from sampan.nn.functional import interpolate

        planes = img.reshape([1, -1, *whole])
        resized = interpolate(planes, size=[height, width], mode=interpolation)
        return resized.reshape([*img.shape[:-2], height, width])
    dtype = dtypes.float64 if img.dtype == np.float64 else dtypes.float32
    planes = upload(_channels_last(img).transpose(2, 0, 1), dtype)
    array = host_array(resize(planes, size, interpolation)).transpose(1, 2, 0)
    if img.dtype.kind in "iu":
        array = np.rint(array).clip(np.iinfo(img.dtype).min, np.iinfo(img.dtype).max)
    return array.astype(img.dtype).reshape(height, width, *img.shape[2:])
