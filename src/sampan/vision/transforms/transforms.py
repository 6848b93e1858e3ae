"""Transforms as objects. As in Paddle, the random ones follow `random` and `numpy.random`."""

from __future__ import annotations

import math
import numbers
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.lazy import missing
from sampan.vision.transforms import functional as F
from sampan.vision.transforms._forms import Size, channels_last, extent, pair

__all__ = [
    "BaseTransform",
    "CenterCrop",
    "Compose",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "ToTensor",
    "Transpose",
]

Keys = Sequence[str] | None


class Compose:
    """Several transforms, one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return "Compose(" + "".join(f"\n    {t}" for t in self.transforms) + "\n)"


class BaseTransform:
    """The base of transforms of an image, or of a tuple whose fields `keys` names.

    A subclass defines `_apply_<key>` for each key, and may draw `params` for all in `_get_params`.
    """

    def __init__(self, keys: Keys = None) -> None:
        if keys is not None and not isinstance(keys, Sequence):
            raise ValueError(f"{type(self).__name__}: keys must be a sequence, but got {keys!r}")
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None
        for key in self.keys:
            if not hasattr(self, f"_apply_{key}"):
                raise NotImplementedError(f"{type(self).__name__} does not define _apply_{key}")

    def _share(self, what: str, value: float) -> float:
        if not 0 <= value <= 1:
            raise AssertionError(f"{type(self).__name__}: {what} must be in [0, 1], not {value}")
        return value

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def _apply_image(self, img: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_image")

    def __call__(self, inputs: Any) -> Any:
        fields = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(fields)
        done = [getattr(self, f"_apply_{k}")(x) for k, x in zip(self.keys, fields, strict=False)]
        return done[0] if len(fields) == 1 else (*done, *fields[len(done) :])


class ToTensor(BaseTransform):
    """An image as a tensor; bytes become float32 from 0 to 1."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Any) -> Tensor:
        return F.to_tensor(img, self.data_format)


class Normalize(BaseTransform):
    """`(img - mean) / std` for each channel. A bare number stands for three channels."""

    def __init__(
        self,
        mean: Any = 0.0,
        std: Any = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([x] * 3 if isinstance(x, numbers.Number) else x for x in (mean, std))
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, img: Any) -> Any:
        return F.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """An image's axes in another order, by default channels first."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Any) -> Any:
        return (img if isinstance(img, Tensor) else channels_last(img)).transpose(self.order)


class Resize(BaseTransform):
    """To (height, width), or to a shorter side of `size` with the proportions kept."""

    def __init__(self, size: Size, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, img: Any) -> Any:
        return F.resize(img, self.size, self.interpolation)


class Pad(BaseTransform):
    """A border: one width, (left and right, top and bottom), or (left, top, right, bottom)."""

    def __init__(
        self, padding: Size, fill: Any = 0, padding_mode: str = "constant", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class CenterCrop(BaseTransform):
    """The middle of an image."""

    def __init__(self, size: Size, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = pair(size)

    def _apply_image(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


def _crop_anywhere(img: Any, height: int, width: int) -> Any:
    rows, columns = extent(img)
    if height > rows or width > columns:
        raise ValueError(f"a crop of {[height, width]} is more than an image of {[rows, columns]}")
    top, left = random.randint(0, rows - height), random.randint(0, columns - width)
    return F.crop(img, top, left, height, width)


class RandomCrop(BaseTransform):
    """A crop at a random place, after any `padding`, and more of it if `pad_if_needed`."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = pair(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _apply_image(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        lacking = [max(n - has, 0) for n, has in zip(self.size, extent(img), strict=True)]
        if self.pad_if_needed and any(lacking):
            img = F.pad(img, lacking[::-1], self.fill, self.padding_mode)
        return _crop_anywhere(img, *self.size)


class RandomResizedCrop(BaseTransform):
    """A crop with a share of the area in `scale` and width over height in `ratio`, resized."""

    _TRIES = 10

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3.0 / 4, 4.0 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if scale[0] > scale[1] or ratio[0] > ratio[1]:
            raise AssertionError(f"RandomResizedCrop: {scale} and {ratio} must be (least, most)")
        self.size, self.interpolation = pair(size), interpolation
        self.scale, self.ratio = scale, ratio

    def _cropped(self, img: Any) -> Any:
        rows, columns = extent(img)
        for _ in range(self._TRIES):
            area = rows * columns * np.random.uniform(self.scale[0], self.scale[1])
            ratio = math.exp(np.random.uniform(*np.log(self.ratio)))
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= rows and 0 < width <= columns:
                return _crop_anywhere(img, height, width)
        height = min(rows, round(columns / self.ratio[0]))
        return F.center_crop(img, (height, min(columns, round(rows * self.ratio[1]))))

    def _apply_image(self, img: Any) -> Any:
        return F.resize(self._cropped(img), self.size, self.interpolation)


class _RandomFlip(BaseTransform):
    _vertical: bool

    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = self._share("prob", prob)

    def _apply_image(self, img: Any) -> Any:
        return F._flipped(img, self._vertical) if random.random() < self.prob else img


class RandomHorizontalFlip(_RandomFlip):
    """Left and right exchanged, with probability `prob`."""

    _vertical = False


class RandomVerticalFlip(_RandomFlip):
    """Upside down, with probability `prob`."""

    _vertical = True


def __getattr__(name: str) -> Any:
    """Paddle keeps all transforms in this module."""
    from sampan.vision.transforms import augmentation

    if name not in augmentation.__all__:
        missing(__name__, name)
    return getattr(augmentation, name)
