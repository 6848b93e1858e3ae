"""Interpolation, pixel shuffles and patches as layers."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional import resize as F
from sampan.nn.layer.configured import Configured, another_name
from sampan.tensor.arguments import ShapeLike
from sampan.tensor.variants import aliased

__all__ = [
    "ChannelShuffle",
    "Fold",
    "PixelShuffle",
    "PixelUnshuffle",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingBilinear2d",
    "UpsamplingNearest2D",
    "UpsamplingNearest2d",
]


class Upsample(Configured):
    """`interpolate` as a layer."""

    def __init__(
        self,
        size: ShapeLike | None = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
            align_mode=align_mode,
            data_format=data_format,
            recompute_scale_factor=recompute_scale_factor,
            name=name,
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(x, **{key: getattr(self, key) for key in self._options})


class UpsamplingNearest2D(Upsample):
    """Nearest-neighbour resizing of images."""

    def __init__(
        self,
        size: ShapeLike | None = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "nearest", data_format=data_format, name=name)


class UpsamplingBilinear2D(Upsample):
    """Bilinear resizing of images, with their corners aligned."""

    def __init__(
        self,
        size: ShapeLike | None = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", True, data_format=data_format, name=name)


UpsamplingNearest2d = UpsamplingNearest2D
UpsamplingBilinear2d = UpsamplingBilinear2D


class PixelShuffle(Configured):
    """`pixel_shuffle` as a layer."""

    _option_prefix = "_"

    def __init__(
        self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        F.check_shuffle("PixelShuffle", upscale_factor, data_format)
        super().__init__(upscale_factor=upscale_factor, data_format=data_format, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(x, self._upscale_factor, self._data_format)


class PixelUnshuffle(Configured):
    """`pixel_unshuffle` as a layer."""

    _option_prefix = "_"

    def __init__(
        self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        F.check_shuffle("PixelUnshuffle", downscale_factor, data_format)
        super().__init__(downscale_factor=downscale_factor, data_format=data_format, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_unshuffle(x, self._downscale_factor, self._data_format)


class ChannelShuffle(Configured):
    """`channel_shuffle` as a layer."""

    _option_prefix = "_"

    def __init__(self, groups: int, data_format: str = "NCHW", name: str | None = None) -> None:
        F.check_shuffle("ChannelShuffle", groups, data_format)
        super().__init__(groups=groups, data_format=data_format, name=name)

    def forward(self, x: Tensor) -> Tensor:
        return F.channel_shuffle(x, self._groups, self._data_format)


class Unfold(Configured):
    """`unfold` as a layer."""

    def __init__(
        self,
        kernel_sizes: ShapeLike,
        dilations: ShapeLike = 1,
        paddings: ShapeLike = 0,
        strides: ShapeLike = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(
            kernel_sizes=kernel_sizes,
            dilations=dilations,
            paddings=paddings,
            strides=strides,
            name=name,
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class Fold(Configured):
    """`fold` as a layer."""

    output_size, kernel_size, dilation, padding, stride = map(
        another_name, ("output_sizes", "kernel_sizes", "dilations", "paddings", "strides")
    )

    @aliased
    def __init__(
        self,
        output_sizes: ShapeLike,
        kernel_sizes: ShapeLike,
        dilations: ShapeLike = 1,
        paddings: ShapeLike = 0,
        strides: ShapeLike = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(
            output_sizes=output_sizes,
            kernel_sizes=kernel_sizes,
            dilations=dilations,
            paddings=paddings,
            strides=strides,
            name=name,
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(input, **{key: getattr(self, key) for key in self._options})
