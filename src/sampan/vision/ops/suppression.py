"""Choosing among overlapping boxes. How many are left depends on the values, so NumPy does it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir.dtypes import int32, int64
from sampan.engine.ir.types import UNKNOWN
from sampan.engine.runtime.buffers import Array
from sampan.tensor.misuse import clarified
from sampan.vision.ops._declared import declared, of
from sampan.vision.ops.boxes import areas, require_boxes

_LARGEST_GROWTH = math.log(1000 / 16)  # of a proposal over its anchor
_BLOCK = 64  # boxes that are settled among themselves, and then against all later ones


def _overlaps(first: Array, second: Array, extra: int) -> Array:
    """The intersection over union of each box of `first` with each of `second`."""
    dtype, sides = np.result_type(first, "float32"), []
    one, other = first.T.astype(dtype)[..., None], second.T.astype(dtype, order="C")
    for axis in (0, 1):
        side = np.minimum(one[axis + 2], other[axis + 2])
        side -= np.maximum(one[axis], other[axis])
        sides.append((side + extra) * (side >= 0) if extra else np.maximum(side, 0, out=side))
    shared = np.multiply(sides[0], sides[1], out=sides[0])
    union = np.add(areas(first, extra)[:, None], areas(second, extra), out=sides[1])
    union -= shared
    shared /= np.maximum(union, np.finfo(dtype).tiny, out=union)
    return shared


def _best_first(scores: Array, most: int = -1) -> Array:
    order = np.argsort(-scores, kind="stable")
    return order if most < 0 else order[:most]


def _survivors(
    boxes: Array, threshold: float, extra: int = 0, eta: float = 1.0, most: int = -1
) -> Array:
    """The places of the boxes that overlap no earlier survivor by more than `threshold`.

    While that is above 0.5, each survivor multiplies it by `eta`.
    """
    kept: list[int] = []
    left, worst = np.arange(len(boxes)), np.zeros(len(boxes), np.result_type(boxes, "float32"))
    while len(left) and len(kept) != most:
        block, left, own, worst = left[:_BLOCK], left[_BLOCK:], worst[:_BLOCK], worst[_BLOCK:]
        overlaps, before = _overlaps(boxes[block], boxes[block], extra), len(kept)
        for i, place in enumerate(block.tolist()):
            if not (kept and own[i] > threshold) and len(kept) != most:
                kept.append(place)
                np.fmax(own, overlaps[i], out=own)
                threshold *= eta if eta < 1 and threshold > 0.5 else 1
        later = _overlaps(boxes[kept[before:]], boxes[left], extra)
        worst = np.fmax(worst, np.fmax.reduce(later, initial=0))
        left, worst = left[worst <= threshold], worst[worst <= threshold]
    return np.array(kept, "int64")


@declared(lambda a: of(int64, UNKNOWN))
def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """The indices, best first, of the boxes that no better one of their category overlaps.

    Without scores, earlier boxes are better. As in Paddle, `top_k` applies only with categories.
    """
    require_boxes("nms", "boxes", boxes, 2)
    corners, threshold = host_array(boxes), float(iou_threshold)
    for what, given in (("scores", scores), ("category_idxs", category_idxs)):
        if given is not None and list(given.shape) != [len(corners)]:
            raise ValueError(f"nms: {what} of shape {given.shape} is not for {len(corners)} boxes")
    order = np.arange(len(corners)) if scores is None else _best_first(host_array(scores))
    if scores is None or category_idxs is None:
        return upload_beside(boxes, order[_survivors(corners[order], threshold)])
    if categories is None:
        raise AssertionError("nms: category_idxs needs categories, the list of those to keep")
    kinds, kept = host_array(category_idxs)[order], np.zeros(len(order), bool)
    for category in categories:
        members = np.flatnonzero(kinds == int(category))
        kept[members[_survivors(corners[order[members]], threshold)]] = True
    return upload_beside(boxes, order[kept][:top_k])


def _decayed(boxes: Array, scores: Array, extra: int, sigma: float | None) -> Array:
    """Sorted scores, each lowered by the better box that suppresses it most."""
    overlaps = np.triu(_overlaps(boxes, boxes, extra), 1)
    suppressed = overlaps.max(0)[:, None]
    with np.errstate(all="ignore"):
        if sigma is None:
            decay = (1 - overlaps) / (1 - suppressed)
        else:
            decay = np.exp((suppressed**2 - overlaps**2) * sigma)
    # The best box is suppressed by none, so its row bounds the others' at 1.
    return scores * np.fmin.reduce(decay, 0)


def _matrix_types(a: Any) -> Any:
    counts = of(int32, a.bboxes.shape[0]) if a.return_rois_num else None
    return of(a.bboxes.dtype, UNKNOWN, 6), counts, of(int32, UNKNOWN, 1) if a.return_index else None


@declared(_matrix_types)
def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lower the [N, classes, M] scores of [N, M, 4] boxes by their overlaps, and keep the best.

    Returns rows of (class, score, box), each image's count, and each row's index among all boxes.
    """
    require_boxes("matrix_nms", "bboxes", bboxes, 3)
    corners, chances = host_array(bboxes), host_array(scores)
    if chances.ndim != 3 or chances.shape[::2] != corners.shape[:2]:
        raise ValueError(f"matrix_nms: scores {scores.shape} do not fit boxes {bboxes.shape}")
    sigma = gaussian_sigma if use_gaussian else None
    rows = [np.empty((0, 7))]  # the last column is the index
    for image, (boxes, by_class) in enumerate(zip(corners, chances, strict=True)):
        found = rows[:1]
        for label, score in enumerate(by_class):
            best = np.flatnonzero(score > score_threshold)
            best = best[_best_first(score[best], nms_top_k)]
            if label != background_label and len(best):
                lowered = _decayed(boxes[best], score[best], int(not normalized), sigma)
                columns = np.full(len(best), label), lowered, boxes[best], image * len(boxes) + best
                found.append(np.column_stack(columns)[lowered > post_threshold])
        joined = np.concatenate(found)
        rows.append(joined[_best_first(joined[:, 1], keep_top_k)])
    result, counts = np.concatenate(rows), np.array([len(part) for part in rows[1:]])
    return (
        upload_beside(bboxes, result[:, :6], bboxes.dtype),
        upload_beside(bboxes, counts, int32) if return_rois_num else None,
        upload_beside(bboxes, result[:, 6:], int32) if return_index else None,
    )


def _proposed(anchors: Array, moves: Array, size: Array, extra: int) -> Array:
    """Anchors moved and scaled, and cut to an image of (width, height)."""
    sides = anchors[:, 2:] - anchors[:, :2] + extra
    centres = moves[:, :2] * sides + (anchors[:, :2] + sides / 2)
    half = np.exp(np.minimum(moves[:, 2:], _LARGEST_GROWTH)) * sides / 2
    boxes = np.hstack([centres - half, centres + half - extra])
    return np.maximum(np.minimum(boxes, np.tile(size - extra, 2)), 0)


def _proposal_types(a: Any) -> Any:
    counts = of(int32, a.scores.shape[0]) if a.return_rois_num else None
    return of(a.scores.dtype, UNKNOWN, 4), of(a.scores.dtype, UNKNOWN, 1), counts


@clarified
@declared(_proposal_types)
def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """A region proposal network's boxes, their scores, and each image's count.

    Scores are [N, A, H, W], deltas [N, 4A, H, W], and anchors and variances [H, W, A, 4]. An image
    with no box of at least `min_size`, and one pixel, gets a box of zeros.
    """
    chances, deltas, sizes = (host_array(x) for x in (scores, bbox_deltas, img_size))
    priors, spreads = (host_array(x).reshape(-1, 4) for x in (anchors, variances))
    count, extra = math.prod(chances.shape[1:]), int(pixel_offset)
    fits = chances.ndim == deltas.ndim == 4 and deltas.size == 4 * chances.size
    if not fits or min(len(priors), len(spreads)) < count or len(sizes) < len(chances):
        shapes = [list(x.shape) for x in (scores, bbox_deltas, img_size, anchors, variances)]
        raise ValueError(f"generate_proposals: the shapes {shapes} do not fit each other")
    rows = [np.empty((0, 5), chances.dtype)]
    for score, delta, size in zip(chances, deltas, sizes[:, 1::-1], strict=False):
        score, delta = score.transpose(1, 2, 0).ravel(), delta.transpose(1, 2, 0).reshape(-1, 4)
        best = _best_first(score, pre_nms_top_n or -1)
        boxes = _proposed(
            priors[best], delta[best] * spreads[best], size.astype(score.dtype), extra
        )
        large = (boxes[:, 2:] - boxes[:, :2] + extra >= max(min_size, 1)).all(1)
        found = np.column_stack([boxes, score[best]])[large]
        if nms_thresh > 0:
            found = found[_survivors(found[:, :4], nms_thresh, extra, eta, post_nms_top_n or -1)]
        rows.append(found if len(found) else np.zeros((1, 5), chances.dtype))
    result, counts = np.concatenate(rows), np.array([len(part) for part in rows[1:]])
    return (
        upload_beside(scores, result[:, :4], scores.dtype),
        upload_beside(scores, result[:, 4:], scores.dtype),
        upload_beside(scores, counts, int32) if return_rois_num else None,
    )
