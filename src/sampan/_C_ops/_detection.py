"""The operators of PaddleDetection, by position: two of their own, and those of `vision.ops`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir.dtypes import int32
from sampan.engine.ir.types import UNKNOWN
from sampan.tensor.postponing import known, postponable
from sampan.vision import ops
from sampan.vision.ops._declared import declared, of
from sampan.vision.ops.boxes import require_boxes
from sampan.vision.ops.suppression import _best_first, _survivors


def _images(bboxes: Tensor, scores: Tensor, rois_num: Tensor | None) -> list[list[np.ndarray]]:
    """Each image's boxes, scores and indices, all with the class first and the box second."""
    boxes, chances = host_array(bboxes), host_array(scores)
    if chances.ndim == 3 and chances.shape[::2] == boxes.shape[:2]:
        places = np.arange(boxes.size // 4).reshape(len(boxes), 1, -1)
        shared = np.broadcast_to(boxes[:, None], (*chances.shape, 4))
        return [
            [*x] for x in zip(shared, chances, np.broadcast_to(places, chances.shape), strict=True)
        ]
    if chances.shape != boxes.shape[:2]:
        raise ValueError(f"multiclass_nms3: scores {scores.shape} do not fit boxes {bboxes.shape}")
    ends = [len(boxes)] if rois_num is None else np.cumsum(host_array(rois_num)).tolist()
    columns = boxes, chances, np.arange(chances.size).reshape(chances.shape)
    return [[x[a:b].swapaxes(0, 1) for x in columns] for a, b in itertools.pairwise([0, *ends])]


@declared(lambda a: (of(a.bboxes.dtype, UNKNOWN, 6), of(int32, UNKNOWN, 1), of(int32, UNKNOWN)))
def multiclass_nms3(
    bboxes: Tensor,
    scores: Tensor,
    rois_num: Tensor | None,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Suppress boxes class by class. Returns rows of (class, score, box), indices and counts.

    Boxes are [N, M, 4] with scores [N, classes, M], or [M, classes, 4] with scores [M, classes].
    """
    require_boxes("multiclass_nms3", "bboxes", bboxes, 3)
    rows = [np.empty((0, 7))]  # the last column is the index
    for image in _images(bboxes, scores, rois_num):
        found = rows[:1]
        for label, (boxes, score, places) in enumerate(zip(*image, strict=True)):
            best = np.flatnonzero(score > score_threshold)
            if label != background_label and len(best):
                best = best[_best_first(score[best], nms_top_k)]
                best = best[_survivors(boxes[best], nms_threshold, int(not normalized), nms_eta)]
                best = best if scores.ndim == 3 else np.sort(best)
                columns = np.full(len(best), label), score[best], boxes[best], places[best]
                found.append(np.column_stack(columns))
        joined = np.concatenate(found)
        rows.append(joined[np.sort(_best_first(joined[:, 1], keep_top_k))])
    result, counts = np.concatenate(rows), np.array([len(part) for part in rows[1:]])
    return (
        upload_beside(bboxes, result[:, :6], bboxes.dtype),
        upload_beside(bboxes, result[:, 6:], int32),
        upload_beside(bboxes, counts, int32),
    )


@postponable
def anchor_generator(
    input: Tensor,
    anchor_sizes: Sequence[float],
    aspect_ratios: Sequence[float],
    variances: Sequence[float],
    stride: Sequence[float] = (16.0, 16.0),
    offset: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Faster R-CNN's anchors at each position of a feature map, [H, W, A, 4], and variances."""
    steps, ratios = np.array(stride, "float64"), np.array(aspect_ratios, "float64")
    widths = np.floor(np.sqrt(steps.prod() / ratios) + 0.5)
    sides = np.stack([widths, np.floor(widths * ratios + 0.5)], 1)
    sides = (sides[:, None] * np.array(anchor_sizes)[:, None] / steps).reshape(-1, 2)
    rows, columns = np.indices(known(input.shape[2:]))
    centres = np.stack([columns, rows], -1)[:, :, None] * steps + offset * (steps - 1)
    boxes = np.concatenate([centres - (sides - 1) / 2, centres + (sides - 1) / 2], -1)
    spreads = np.broadcast_to(np.array(variances), boxes.shape)
    return upload_beside(input, boxes, input.dtype), upload_beside(input, spreads, input.dtype)


def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0.0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Any, ...]:
    """`vision.ops.matrix_nms`, which gives the rows, their indices and each image's count."""
    limits = score_threshold, post_threshold, nms_top_k, keep_top_k
    options = use_gaussian, gaussian_sigma, background_label, normalized
    rows, counts, indices = ops.matrix_nms(bboxes, scores, *limits, *options, return_index=True)
    return rows, indices, counts


def box_coder(
    priors: Tensor,
    variances: Tensor | None,
    targets: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    variance: Sequence[float] = (),
) -> Tensor:
    """`vision.ops.box_coder`, with the variances as a tensor or else as four numbers."""
    given = (list(variance) or None) if variances is None else variances
    return ops.box_coder(priors, given, targets, code_type, box_normalized, axis)


def prior_box(*arguments: Any) -> tuple[Tensor, Tensor]:
    """`vision.ops.prior_box`, with the two steps as separate arguments."""
    regrouped: list[Any] = [*arguments[:8], arguments[8:10], *arguments[10:]]
    return ops.prior_box(*regrouped)


def distribute_fpn_proposals(rois: Tensor, counts: Tensor | None, *options: Any) -> tuple[Any, ...]:
    """`vision.ops.distribute_fpn_proposals`: each level's boxes and counts, and the way back."""
    arguments: list[Any] = [rois, *options, counts]
    by_level, order, level_counts = ops.distribute_fpn_proposals(*arguments)
    return by_level, level_counts, order


generate_proposals = functools.partial(ops.generate_proposals, return_rois_num=True)
