"""Making, coding and sorting boxes, which are rows of (x1, y1, x2, y2)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir.dtypes import int32
from sampan.engine.ir.types import UNKNOWN
from sampan.engine.ops import rules
from sampan.engine.runtime.buffers import Array
from sampan.tensor.joining import concat
from sampan.tensor.postponing import known
from sampan.vision.ops._declared import declared, of


def require_boxes(caller: str, what: str, boxes: Tensor, ndim: int) -> None:
    """Refuse a tensor that has not `ndim` axes, the last of four coordinates."""
    if boxes.ndim != ndim or not rules.agree(boxes.shape[-1], 4):
        raise ValueError(
            f"{caller}: {what} must have {ndim} axes, the last of 4, not shape {list(boxes.shape)}"
        )


def areas(boxes: Array, extra: int) -> Array:
    """Each box's area, or 0 if it is inside out. `extra` is 1 where both ends count as pixels."""
    width, height = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    return (width + extra) * (height + extra) * (np.minimum(width, height) >= 0)


def _listed(values: Any) -> list[float]:
    return [] if values is None else np.ravel(values).tolist()


def _prior_sides(
    min_sizes: Any, max_sizes: Any, aspect_ratios: Any, flip: bool, squares_first: bool
) -> list[tuple[float, float]]:
    """The width and height of each box at one position."""
    ratios = [1.0]
    for ratio in _listed(aspect_ratios):
        if all(abs(ratio - seen) >= 1e-6 for seen in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    smallest, largest = _listed(min_sizes), [n for n in _listed(max_sizes) if n > 0]
    if largest and len(largest) != len(smallest):
        raise ValueError(f"prior_box: max_sizes {largest} do not match min_sizes {smallest}")
    sides = []
    for i, size in enumerate(smallest):
        shapes = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        if largest:
            side = math.sqrt(size * largest[i])
            shapes.insert(1 if squares_first else len(shapes), (side, side))
        sides += shapes
    return sides


def _prior_types(a: Any) -> Any:
    count = len(_prior_sides(a.min_sizes, a.max_sizes, a.aspect_ratios, a.flip, False))
    return (of(a.input.dtype, *a.input.shape[2:], count, 4),) * 2


@declared(_prior_types)
def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: Any,
    max_sizes: Any = None,
    aspect_ratios: Any = [1.0],
    variance: Sequence[float] = [0.1, 0.1, 0.2, 0.2],
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = [0.0, 0.0],
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """SSD's boxes for each cell of a feature map, as shares of the image, and their variances."""
    if input.ndim != 4 or image.ndim != 4 or len(steps) != 2 or len(variance) != 4:
        raise ValueError("prior_box: expected two [N, C, H, W] tensors, 2 steps and 4 variances")
    cells, whole = (np.array(known(x.shape[2:])[::-1]) for x in (input, image))
    places = np.stack(np.meshgrid(*map(np.arange, cells)), -1)[:, :, None]
    centres = (places + offset) * (steps if all(steps) else whole / cells)
    sides = _prior_sides(min_sizes, max_sizes, aspect_ratios, flip, min_max_aspect_ratios_order)
    half = np.array(sides) / 2
    boxes = np.concatenate([(centres - half) / whole, (centres + half) / whole], -1)
    variances = np.broadcast_to(variance, boxes.shape)
    return upload(boxes.clip(0, 1) if clip else boxes, input.dtype), upload(variances, input.dtype)


def box_coder(
    prior_box: Tensor,
    prior_box_var: Any,
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """[N, 4] boxes as [N, M, 4] offsets from M priors, or such offsets as boxes.

    With `axis=1`, decoding takes a prior for each of the N rows instead.
    """
    if code_type not in ("encode_center_size", "decode_center_size"):
        raise ValueError(f"box_coder: there is no code_type {code_type!r}")
    encodes, extra = code_type == "encode_center_size", int(not box_normalized)
    require_boxes("box_coder", "prior_box", prior_box, 2)
    require_boxes("box_coder", "target_box", target_box, 2 if encodes else 3)
    spare = 0 if encodes else axis
    if isinstance(prior_box_var, Tensor):
        variance = prior_box_var.unsqueeze(spare)
    elif prior_box_var is None or len(prior_box_var) == 4:
        variance = upload(np.array(prior_box_var or [1] * 4), target_box.dtype)
    else:
        raise ValueError(f"box_coder: prior_box_var must be 4 numbers, not {prior_box_var}")
    priors = prior_box.unsqueeze(spare)
    sides = priors[..., 2:] - priors[..., :2] + extra
    centres = priors[..., :2] + sides / 2
    if encodes:
        low, high = target_box[:, None, :2], target_box[:, None, 2:]
        growth = abs((high - low + extra) / sides).log()
        return concat([((low + high) / 2 - centres) / sides, growth], -1) / variance
    moves = target_box * variance
    centres, half = centres + moves[..., :2] * sides, moves[..., 2:].exp() * sides / 2
    return concat([centres - half, centres + half - extra], -1)


def _level_types(a: Any) -> Any:
    levels = a.max_level - a.min_level + 1
    counts = None if a.rois_num is None else [of(int32, *a.rois_num.shape)] * levels
    return [of(a.fpn_rois.dtype, UNKNOWN, 4)] * levels, of(int32, UNKNOWN, 1), counts


@declared(_level_types)
def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """Boxes shared by size among the levels of a feature pyramid.

    Returns each level's boxes, where each box stands once those are joined, and with `rois_num`
    each level's count for each image.
    """
    require_boxes("distribute_fpn_proposals", "fpn_rois", fpn_rois, 2)
    if not 0 < min_level <= max_level:
        raise AssertionError(f"distribute_fpn_proposals: no levels from {min_level} to {max_level}")
    boxes = host_array(fpn_rois)
    size = np.sqrt(areas(boxes, int(pixel_offset)))
    level = np.nan_to_num(np.floor(np.log2(size / refer_scale + 1e-6) + refer_level))
    level = level.clip(min_level, max_level)
    members = [np.flatnonzero(level == n) for n in range(min_level, max_level + 1)]
    restore = upload_beside(fpn_rois, np.argsort(np.concatenate(members))[:, None], int32)
    counts = None
    if rois_num is not None:
        given = host_array(rois_num)
        if given.sum() != len(boxes):
            raise ValueError(f"rois_num {given.tolist()} does not divide up {len(boxes)} boxes")
        bounds = np.r_[0, given.cumsum()]
        counts = [upload_beside(fpn_rois, np.diff(m.searchsorted(bounds)), int32) for m in members]
    return [upload_beside(fpn_rois, boxes[m]) for m in members], restore, counts
