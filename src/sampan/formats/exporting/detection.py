"""Export rules for the functions of detection models."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape, tensor_type
from sampan.engine.ops import regions
from sampan.formats.exporting.writer import Writer, for_call, for_operation, unknown
from sampan.formats.model import Value
from sampan.nn.functional.spatial import per_axis


@for_operation("region_mean")
def _roi_align(
    w: Writer, x: Value, boxes: Value, counts: Value, *, bins: Shape, scale: float, **how: Any
) -> Value:
    if how["kind"] not in (regions.ALIGNED, regions.UNALIGNED):
        raise NotImplementedError("channels by position")
    counts, aligned = w.tensor(counts, dtypes.int32), how["kind"] == regions.ALIGNED
    return w.last("roi_align", x, boxes, counts, *bins, scale, how["samples"], aligned)


@for_call("deform_conv2d")
def _deform_conv2d(
    w: Writer,
    x: Value,
    offset: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    deformable_groups: int,
    groups: int,
    mask: Value | None,
) -> Value:
    sliding = [per_axis("deform_conv2d", "a pair", n, 2) for n in (stride, padding, dilation)]
    y = w.last("deformable_conv", x, offset, weight, mask, *sliding, deformable_groups, groups)
    return y if bias is None else w.each("add", y, w.reshaped(bias, [1, bias.type.size, 1, 1]))


@for_call("nms")
def _nms(w: Writer, boxes: Value, iou_threshold: float, scores: Value | None) -> Value:
    if scores is None:
        return w.last("nms", boxes, iou_threshold)
    order = w.several("argsort", [scores.type, unknown(1, dtypes.int64)], scores, 0, True)[1]
    kept = w.last("nms", w.typed("gather", boxes.type, boxes, order, 0), iou_threshold)
    return w.last("gather", order, kept, 0)


def _detections(w: Writer, kind: str, *args: Any, **attrs: Any) -> list[Value]:
    """The rows of class, score and box, the index of each, and their number in each image."""
    types = [w.result, tensor_type((UNKNOWN, 1), dtypes.int32), unknown(1, dtypes.int32)]
    return w.several(kind, types, *args, **attrs)


@for_call("matrix_nms")
def _matrix_nms(w: Writer, bboxes: Value, scores: Value, **options: Any) -> list[Value]:
    rows, index, counts = _detections(w, "matrix_nms", bboxes, scores, **options)
    return [rows, *[counts] * options["return_rois_num"], *[index] * options["return_index"]]


@for_call("multiclass_nms3")
def _multiclass_nms(w: Writer, **arguments: Any) -> list[Value]:
    return _detections(w, "multiclass_nms3", **arguments)


@for_call("yolo_box")
def _yolo_box(w: Writer, **arguments: Any) -> list[Value]:
    return w.several("yolo_box", w.types, **arguments)


@for_call("prior_box")
def _prior_box(w: Writer, input: Value, image: Value, **options: Any) -> list[Value]:
    lists: dict[str, Any] = {
        name: [] if options[name] is None else np.ravel(options[name]).tolist()
        for name in ("min_sizes", "max_sizes", "aspect_ratios", "variance", "steps")
    }
    lists["max_sizes"] = [n for n in lists["max_sizes"] if n > 0]
    step_w, step_h = lists["steps"]
    named = options | lists | {"variances": lists["variance"], "step_w": step_w, "step_h": step_h}
    return w.several("prior_box", w.types, input, image, **named)


@for_call("generate_proposals")
def _generate_proposals(w: Writer, img_size: Value, **arguments: Any) -> list[Value]:
    types = [*w.types[:2], unknown(1, dtypes.int32)]
    return w.several("generate_proposals", types, im_shape=img_size, **arguments)[: len(w.types)]


@for_call("distribute_fpn_proposals")
def _distribute_fpn_proposals(w: Writer, **arguments: Any) -> list[Any]:
    levels = arguments["max_level"] - arguments["min_level"] + 1
    types = [w.types[:levels], [unknown(1, dtypes.int32)] * levels, w.types[levels]]
    boxes, counts, order = w.several("distribute_fpn_proposals", types, **arguments)
    return [boxes, order, *counts * (arguments["rois_num"] is not None)]
