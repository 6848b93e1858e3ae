"""Changes of colour. Floating-point tensors range from 0 to 1, and all else from 0 to 255."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ops.elementwise import where
from sampan.vision.transforms._forms import channels_last, converted, is_pillow

_LUMA = (0.299, 0.587, 0.114)
_TENSOR_LUMA = (0.2989, 0.587, 0.114)
_PIVOT = 74  # the grey about which Paddle changes an array's contrast


def _channels(img: Any) -> int:
    if is_pillow(img):
        return len(img.getbands())
    count = 1 if img.ndim == 2 else img.shape[-3 if isinstance(img, Tensor) else -1]
    if count not in (1, 3):
        raise ValueError(f"expected an image of 1 or 3 channels, but got shape {list(img.shape)}")
    return count


def _grey(img: Any) -> Any:
    """The brightness of each pixel of an array or a tensor, as one channel of floats."""
    if _channels(img) == 1:
        return (img if isinstance(img, Tensor) else channels_last(img)) * 1.0
    if isinstance(img, Tensor):
        img = img * 1.0
        return (img * upload(np.reshape(_TENSOR_LUMA, (3, 1, 1)), img.dtype)).sum(-3, keepdim=True)
    return (img @ np.array(_LUMA, "float32"))[..., None]


def _blended(img: Any, other: Any, factor: float) -> Any:
    """`other` at a factor of 0 and `img` at 1, kept in range."""
    if isinstance(img, Tensor):
        mixed = img * float(factor) + other * (1.0 - factor)
        return mixed.clip(0, 1 if img.dtype.is_float else 255).astype(img.dtype)
    if img.dtype == np.uint8 and np.ndim(other) == 0:
        return _blended(np.arange(256.0), other, factor).astype("uint8").take(img)
    return ((img - other) * float(factor) + other).clip(0, 255).astype(img.dtype)


def _enhanced(kind: str, img: Any, factor: float) -> Any:
    from PIL import ImageEnhance

    return getattr(ImageEnhance, kind)(img).enhance(factor)


def _require_factor(caller: str, factor: float) -> None:
    if factor < 0:
        raise AssertionError(f"{caller}: the factor must be at least 0, but got {factor}")


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """An image made black by a factor of 0, and left as it is by 1."""
    _require_factor("adjust_brightness", brightness_factor)
    if is_pillow(img):
        return _enhanced("Brightness", img, brightness_factor)
    return _blended(img, 0.0, brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """An image made one grey by a factor of 0, and left as it is by 1."""
    _require_factor("adjust_contrast", contrast_factor)
    if is_pillow(img):
        return _enhanced("Contrast", img, contrast_factor)
    if isinstance(img, Tensor):
        return _blended(img, _grey(img).mean([-2, -1], keepdim=True), contrast_factor)
    return _blended(img, float(_PIVOT), contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """An image made grey by a factor of 0, and left as it is by 1."""
    _require_factor("adjust_saturation", saturation_factor)
    if is_pillow(img):
        return _enhanced("Color", img, saturation_factor)
    return img if _channels(img) == 1 else _blended(img, _grey(img), saturation_factor)


def _hue_turned(r: Any, g: Any, b: Any, turn: float, choose: Any) -> list[Any]:
    """Channels of floats with their hue turned; `choose` is the `where` for their kind."""

    def least(x: Any, y: Any) -> Any:
        return choose(x < y, x, y)

    low, high = least(least(r, g), b), -least(least(-r, -g), -b)
    span = high - low
    safe = choose(span > 0, span, 1)
    hue = choose(high == g, 2 + (b - r) / safe, 4 + (r - g) / safe)
    hue = choose(high == r, (g - b) / safe, hue) + 6 * turn  # in sixths of a turn
    phases = [(hue + start) % 6 for start in (5, 3, 1)]
    return [high - span * least(phase, 4 - phase).clip(0, 1) for phase in phases]


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """An image with its hues turned round the colour wheel, by up to half a turn either way."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: hue_factor must be in [-0.5, 0.5], but got {hue_factor}")
    if _channels(img) == 1 and getattr(img, "mode", None) != "P":
        return img
    if is_pillow(img):
        steps = int(hue_factor * 255)
        table = [(hue + steps) % 256 for hue in range(256)] + [*range(256)] * 2
        turned = img.convert("RGB").convert("HSV").point(table).convert("RGB").convert(img.mode)
        if "A" in img.getbands():
            turned.putalpha(img.getchannel("A"))
        return turned
    if isinstance(img, Tensor):
        from sampan.tensor.joining import stack

        r, g, b = (img * 1.0).unbind(-3)
        result = stack(_hue_turned(r, g, b, hue_factor, where), -3)
        return result if img.dtype.is_float else result.round().astype(img.dtype)
    # Paddle takes an array to be in OpenCV's order here.
    b, g, r = img.transpose(2, 0, 1).astype(np.result_type(img.dtype, "float32"), order="C")
    return converted(np.stack(_hue_turned(r, g, b, hue_factor, np.where)[::-1], -1), img.dtype)


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """An image's brightness, in one channel or in three."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, but got {num_output_channels}")
    if is_pillow(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    if isinstance(img, Tensor):
        return _grey(img).astype(img.dtype).tile([num_output_channels, 1, 1])
    return converted(_grey(img), img.dtype).repeat(num_output_channels, -1)
