"""Random changes of colour and of perspective, and random erasing."""

from __future__ import annotations

import math
import numbers
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.tensor import Tensor, upload
from sampan.vision.transforms import functional as F
from sampan.vision.transforms._forms import channels_last, extent
from sampan.vision.transforms.transforms import BaseTransform, Compose, Keys

__all__ = [
    "BrightnessTransform", "ColorJitter", "ContrastTransform", "Grayscale", "HueTransform",
    "RandomAffine", "RandomErasing", "RandomPerspective", "RandomRotation", "SaturationTransform",
]  # fmt: skip

Range = float | Sequence[float]


def _range(what: str, value: Any, centre: float = 0, lengths: Sequence[int] = (2,)) -> list[float]:
    """(least, most), from those or from how far both lie from the centre."""
    if isinstance(value, numbers.Real):
        if value < 0:
            raise ValueError(f"{what} must be at least 0, but got {value}")
        return [centre - float(value), centre + float(value)]
    if not isinstance(value, Sequence):
        raise TypeError(f"{what} must be a number or (least, most), but got {value!r}")
    if len(value) not in lengths:
        raise ValueError(f"{what} must be a number or (least, most), but got {value!r}")
    return list(value)


class _Adjustment(BaseTransform):
    _what: str
    _neutral, _bounds = 1.0, (0.0, math.inf)

    def __init__(self, value: Range, keys: Keys = None) -> None:
        super().__init__(keys)
        low, high = _range(self._what, value, self._neutral)
        if self._neutral and not isinstance(value, Sequence):
            low = max(low, 0.0)
        if not self._bounds[0] <= low <= high <= self._bounds[1]:
            raise ValueError(f"{self._what} must lie within {self._bounds}, but got {value}")
        self.value = None if low == high == self._neutral else [low, high]

    def _apply_image(self, img: Any) -> Any:
        if self.value is None:
            return img
        return getattr(F, f"adjust_{self._what}")(img, random.uniform(*self.value))


class BrightnessTransform(_Adjustment):
    """Brightness changed by a random factor within `value` of 1."""

    _what = "brightness"


class ContrastTransform(_Adjustment):
    """Contrast changed by a random factor within `value` of 1."""

    _what = "contrast"


class SaturationTransform(_Adjustment):
    """Saturation changed by a random factor within `value` of 1."""

    _what = "saturation"


class HueTransform(_Adjustment):
    """Hues turned by a random share of a turn, up to `value` either way."""

    _what, _neutral, _bounds = "hue", 0.0, (-0.5, 0.5)


class ColorJitter(BaseTransform):
    """Brightness, contrast, saturation and hue changed at random, in a random order."""

    def __init__(
        self,
        brightness: Range = 0,
        contrast: Range = 0,
        saturation: Range = 0,
        hue: Range = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast = brightness, contrast
        self.saturation, self.hue = saturation, hue

    def _apply_image(self, img: Any) -> Any:
        kinds = (BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform)
        values = [(kind, getattr(self, kind._what)) for kind in kinds]
        steps = [kind(value) for kind, value in values if value is not None]
        random.shuffle(steps)
        return Compose(steps)(img)


class Grayscale(BaseTransform):
    """An image's brightness, in one channel or in three."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, img: Any) -> Any:
        return F.to_grayscale(img, self.num_output_channels)


class RandomRotation(BaseTransform):
    """A turn by a random angle within `degrees`."""

    def __init__(
        self,
        degrees: Range,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees, self.interpolation = _range("degrees", degrees), interpolation
        self.expand, self.center, self.fill = expand, center, fill

    def _apply_image(self, img: Any) -> Any:
        angle = random.uniform(*self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(BaseTransform):
    """A random turn, move (by up to these shares of the width and height), scale and shear."""

    def __init__(
        self,
        degrees: Range,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Range | None = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Sequence[float] | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if translate is not None and (
            len(translate) != 2 or not 0 <= min(translate) <= max(translate) <= 1
        ):
            raise ValueError(f"RandomAffine: translate must be two shares, but got {translate}")
        if scale is not None and (len(scale) != 2 or min(scale) <= 0):
            raise ValueError(f"RandomAffine: scale must be two positive numbers, but got {scale}")
        self.degrees, self.translate, self.scale = _range("degrees", degrees), translate, scale
        self.shear = None if shear is None else _range("shear", shear, lengths=(2, 4))
        self.interpolation, self.fill, self.center = interpolation, fill, center

    def _apply_image(self, img: Any) -> Any:
        angle, move, shear = random.uniform(*self.degrees), [0, 0], [0.0, 0.0]
        if self.translate is not None:
            reaches = np.multiply(self.translate, extent(img)[::-1]).tolist()
            move = [int(random.uniform(-reach, reach)) for reach in reaches]
        scale = 1.0 if self.scale is None else random.uniform(*self.scale)
        for axis, bounds in enumerate(np.reshape(self.shear or [], (-1, 2)).tolist()):
            shear[axis] = random.uniform(*bounds)
        return F.affine(img, angle, move, scale, shear, self.interpolation, self.fill, self.center)


class RandomPerspective(BaseTransform):
    """With probability `prob`, each corner moved in by up to `distortion_scale` of the way."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.prob = self._share("prob", prob)
        self.distortion_scale = self._share("distortion_scale", distortion_scale)
        self.interpolation, self.fill = interpolation, fill

    def get_params(self, width: int, height: int, distortion_scale: float) -> tuple[Any, Any]:
        """The corners, clockwise from the top left, and where they are to go."""

        def inward(side: int, far: bool) -> int:
            reach = int(distortion_scale * (side // 2)) + 1
            return int(random.uniform(0, reach)) + (side - reach if far else 0)

        corners = ((False, False), (True, False), (True, True), (False, True))
        start = [[right * (width - 1), low * (height - 1)] for right, low in corners]
        return start, [[inward(width, right), inward(height, low)] for right, low in corners]

    def _apply_image(self, img: Any) -> Any:
        if random.random() >= self.prob:
            return img
        height, width = extent(img)
        start, end = self.get_params(width, height, self.distortion_scale)
        return F.perspective(img, start, end, self.interpolation, self.fill)


class RandomErasing(BaseTransform):
    """With probability `prob`, a rectangle filled with a colour, or with noise for 'random'."""

    _TRIES = 10

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if not (0 <= scale[0] <= scale[1] <= 1 and 0 <= ratio[0] <= ratio[1]):
            raise AssertionError(f"RandomErasing: {scale} and {ratio} must be (least, most)")
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: value must be numbers or 'random', not {value!r}")
        self.prob, self.scale, self.ratio = self._share("prob", prob), scale, ratio
        self.value, self.inplace = value, inplace

    def _filling(self, img: Any, height: int, width: int) -> Any:
        is_tensor = isinstance(img, Tensor)
        channels = img.shape[-3] if is_tensor else channels_last(img).shape[-1]
        if isinstance(self.value, str):
            if is_tensor:
                return upload(np.random.normal(size=(channels, height, width)), img.dtype)
            noise = np.random.normal(size=(height, width, channels)) * 255
            dtype = np.asarray(img).dtype
            return noise if dtype.kind == "f" else noise.astype("int64").astype(dtype)
        colour = np.ravel(self.value)
        if len(colour) not in (1, channels):
            raise ValueError(f"RandomErasing: {self.value} is no colour of {channels} channels")
        return upload(colour[:, None, None], img.dtype) if is_tensor else colour[None, None]

    def _apply_image(self, img: Any) -> Any:
        if random.random() >= self.prob:
            return img
        rows, columns = extent(img)
        for _ in range(self._TRIES):
            area = np.random.uniform(self.scale[0], self.scale[1]) * rows * columns
            ratio = math.exp(np.random.uniform(*np.log(self.ratio)))
            height, width = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if height < rows and width < columns:
                filling = self._filling(img, height, width)
                top, left = (np.random.randint(n + 1) for n in (rows - height, columns - width))
                return F.erase(img, top, left, height, width, filling, self.inplace)
        return img
