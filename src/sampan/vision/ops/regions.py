"""Features of boxes. `boxes` is [R, 4] as (x1, y1, x2, y2); `boxes_num` counts each image's."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ops import regions
from sampan.engine.ops.elementwise import where
from sampan.engine.ops.indexing import Bounds, take
from sampan.nn.functional.spatial import per_axis
from sampan.nn.layer.configured import Configured
from sampan.tensor.misuse import clarified


def _options(caller: str, output_size: Any, spatial_scale: float) -> dict[str, Any]:
    return {"bins": per_axis(caller, "output_size", output_size, 2), "scale": float(spatial_scale)}


@clarified
def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Any,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """For each bin, the mean of a grid of interpolated samples, by default one for each pixel."""
    options = _options("roi_align", output_size, spatial_scale)
    kind = regions.ALIGNED if aligned else regions.UNALIGNED
    samples = int(sampling_ratio)
    return regions.region_mean(x, detached(boxes), boxes_num, samples=samples, kind=kind, **options)


@clarified
def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Any,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """For each bin, the mean of its pixels in the channels that belong to its position."""
    options = _options("psroi_pool", output_size, spatial_scale) | {"kind": regions.BY_POSITION}
    return regions.region_mean(x, detached(boxes), boxes_num, samples=0, **options)


def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Any,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """For each bin, the largest of its pixels, or 0 if it has none."""
    options = _options("roi_pool", output_size, spatial_scale)
    places = regions.region_argmax(x, boxes, boxes_num, **options)
    return where(places >= 0, take(x.flatten(), places, axis=0, bounds=Bounds("roi_pool")), 0)


class _RegionPool(Configured):
    _option_prefix = "_"

    def __init__(self, output_size: Any, spatial_scale: float = 1.0) -> None:
        super().__init__(output_size=output_size, spatial_scale=spatial_scale)


class RoIAlign(_RegionPool):
    """`roi_align` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        size, scale = self._output_size, self._spatial_scale
        return roi_align(x, boxes, boxes_num, size, scale, aligned=aligned)


class PSRoIPool(_RegionPool):
    """`psroi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class RoIPool(_RegionPool):
    """`roi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)
