"""The boxes and the loss of YOLOv3 (Redmon and Farhadi, 2018).

Each anchor has these channels: x, y, width, height, objectness, then one for each class.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import arange
from sampan.engine.ops.elementwise import where
from sampan.nn.functional import softplus
from sampan.tensor.creation import ones_like
from sampan.tensor.joining import concat
from sampan.tensor.misuse import clarified
from sampan.tensor.postponing import known
from sampan.vision.ops._declared import declared, of, times
from sampan.vision.ops.boxes import require_boxes


def _by_anchor(caller: str, x: Tensor, anchors: int, each: int) -> Tensor:
    """`x` as [N, anchors * H * W, channels of one anchor]."""
    if x.ndim != 4 or known(x.shape)[1] != anchors * each:
        raise ValueError(f"{caller}: {anchors} anchors of {each} channels do not fit {x.shape}")
    images, _, height, width = x.shape
    split = x.reshape([images, anchors, each, height * width]).transpose([0, 1, 3, 2])
    return split.reshape([images, anchors * height * width, each])


def _decoded(
    fields: Tensor, anchors: Any, height: int, width: int, stretch: float
) -> tuple[Tensor, Tensor]:
    """Each prediction's centre in cells, and its sides in the units of `anchors`."""
    anchor, row, column = np.indices((len(anchors), height, width)).reshape(3, -1)
    corners = upload(np.stack([column, row], 1) - (stretch - 1) / 2, fields.dtype)
    sides = fields[..., 2:4].exp() * upload(anchors[anchor], fields.dtype)
    return fields[..., :2].sigmoid() * stretch + corners, sides


def _box_types(a: Any) -> Any:
    shape = a.x.shape[0], times(len(a.anchors) // 2, *a.x.shape[2:])
    return of(a.x.dtype, *shape, 4), of(a.x.dtype, *shape, a.class_num)


@clarified
@as_operator("yolo_box")
@declared(_box_types)
def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Boxes in the pixels of images of (height, width), and their class scores.

    Both are zero where the confidence is below `conf_thresh`. With `iou_aware`, `x` begins with one
    more channel for each anchor.
    """
    x, priors = x.detach(), np.reshape(anchors, (-1, 2))
    count = len(priors)
    fields = _by_anchor("yolo_box", x[:, count:] if iou_aware else x, count, 5 + class_num)
    confidence = fields[..., 4:5].sigmoid()
    if iou_aware:
        overlap = _by_anchor("yolo_box", x[:, :count], count, 1).sigmoid()
        confidence = confidence ** (1 - iou_aware_factor) * overlap**iou_aware_factor
    height, width = x.shape[2:]
    centres, sides = _decoded(fields, priors / downsample_ratio, height, width, scale_x_y)
    size = img_size.astype(x.dtype).flip(-1).unsqueeze(1)
    cell = size / upload(np.array([width, height]), x.dtype)
    low, high = (centres - sides / 2) * cell, (centres + sides / 2) * cell
    if clip_bbox:
        low, high = low.clip(min=0), high.minimum(size - 1)
    faint = confidence < conf_thresh
    scores = confidence * fields[..., 5:].sigmoid()
    return where(faint, 0, concat([low, high], -1)), where(faint, 0, scores)


def _overlap(shared: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union, from the sides of the intersection and of the two boxes."""
    both, one, other = (sides[..., 0] * sides[..., 1] for sides in (shared, first, second))
    return both / (one + other - both)


def _cross_entropy(logits: Tensor, target: Any) -> Tensor:
    return softplus(logits, threshold=40) - logits * target


@as_operator("yolo_loss")
@declared(lambda a: of(a.x.dtype, a.x.shape[0]))
def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """Each image's loss. True boxes are (x, y, width, height) as shares of a square image.

    Each is assigned to the anchor of the nearest shape, and counts here if that is in
    `anchor_mask`. Boxes of no area are padding.
    """
    require_boxes("yolo_loss", "gt_box", gt_box, 3)
    fields = _by_anchor("yolo_loss", x, len(anchor_mask), 5 + class_num)
    (height, width), boxes = x.shape[2:], known(gt_box.shape)[1]
    if height != width:
        raise ValueError(f"yolo_loss: the feature map must be square, not {height} x {width}")
    priors = np.reshape(anchors, (-1, 2)) / (downsample_ratio * height)
    gt_box = gt_box.detach().astype(x.dtype)
    centre, sides = gt_box[..., :2], gt_box[..., 2:]
    real = (sides >= 1e-6).all(-1)
    score = ones_like(centre[..., 0]) if gt_score is None else gt_score.detach().astype(x.dtype)

    shapes, lone = upload(priors, x.dtype), sides.unsqueeze(2)
    best = _overlap(lone.minimum(shapes), lone, shapes).argmax(-1)
    slots = [list(anchor_mask).index(n) if n in anchor_mask else -1 for n in range(len(priors))]
    slot = upload(np.array(slots))[best]
    assigned = real & (slot >= 0)
    cell = (centre * height).floor().clip(0, height - 1)
    column, row = cell.astype(dtypes.int64).unbind(-1)
    place = where(assigned, (slot * height + row) * width + column, 0)
    chosen = fields.take_along_axis(place.unsqueeze(-1), 1)

    growth = where(real.unsqueeze(-1), sides / shapes[best], 1).log()
    misses = _cross_entropy(chosen[..., :2], centre * height - cell) + abs(
        chosen[..., 2:4] - growth
    )
    box_loss = misses.sum(-1) * (2 - sides[..., 0] * sides[..., 1])
    smoothing = min(1 / class_num, 1 / 40) if use_label_smooth else 0
    classes = arange(0, 1, count=class_num, dtype=gt_label.dtype)
    target = (gt_label.unsqueeze(-1) == classes).astype(x.dtype) * (1 - 2 * smoothing) + smoothing
    class_loss = _cross_entropy(chosen[..., 5:], target).sum(-1)
    loss = where(assigned, (box_loss + class_loss) * score, 0).sum(-1)

    # A prediction that was assigned nothing should see no object, unless it nearly fits one.
    guesses = _decoded(fields.detach(), priors[list(anchor_mask)], height, width, scale_x_y)
    middle, extent = (guesses[0] / height).unsqueeze(1), guesses[1].unsqueeze(1)
    high = (middle + extent / 2).minimum(centre.unsqueeze(2) + lone / 2)
    low = (middle - extent / 2).maximum(centre.unsqueeze(2) - lone / 2)
    near = _overlap((high - low).clip(min=0), extent, lone) > ignore_thresh
    ignored = (near & real.unsqueeze(-1)).any(1)
    owns = place.unsqueeze(-1) == arange(0, 1, count=fields.shape[1], dtype=dtypes.int64)
    turns = arange(0, 1, count=boxes, dtype=dtypes.int64).unsqueeze(-1)
    owner = where(owns & assigned.unsqueeze(-1), turns, -1).max(1)  # the last of several
    weight = where(owner >= 0, score.take_along_axis(owner.clip(min=0), 1), 0)
    absent = where(ignored & (owner < 0), 0, _cross_entropy(fields[..., 4], 0))
    present = _cross_entropy(fields[..., 4], 1) * weight
    return loss + where(weight > 1e-5, present, absent).sum(-1)
