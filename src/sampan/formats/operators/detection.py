"""The operators of detection models. `vision.ops` loads only when one of them runs."""

from __future__ import annotations

from typing import Any

import sampan as paddle
from sampan.engine.eager.tensor import Tensor
from sampan.formats.operators.meaning import define, means

_REGIONS = "x boxes boxes_num? | pooled_height:i32 pooled_width:i32 spatial_scale:f32=1.0"
_SELECTION = "score_threshold:f32 nms_top_k:i32 keep_top_k:i32"


@means(
    "yolo_box",
    """x img_size | anchors:i32[] class_num:i32 conf_thresh:f32 downsample_ratio:i32
    clip_bbox:bool=True scale_x_y:f32=1.0 iou_aware:bool=False iou_aware_factor:f32=0.5
    -> boxes scores""",
)
def _yolo_box(*arguments: Any) -> Any:
    return paddle.vision.ops.yolo_box(*arguments[:7], None, *arguments[7:])


@means(
    "prior_box",
    """input image | min_sizes:f32[] max_sizes:f32[]=[] aspect_ratios:f32[] variances:f32[]
    flip:bool=True clip:bool=True step_w:f32=0.0 step_h:f32=0.0 offset:f32=0.5
    min_max_aspect_ratios_order:bool=False -> boxes variances""",
    needs_shapes_only=True,
)
def _prior_box(*arguments: Any) -> Any:
    return paddle.vision.ops.prior_box(*arguments[:8], arguments[8:10], *arguments[10:])


@means(
    "box_coder",
    """prior_box prior_box_var? target_box | variance:f32[]=[] code_type:str
    box_normalized:bool=True axis:i32=0""",
)
def _box_coder(priors: Tensor, variances: Any, targets: Tensor, fixed: Any, *options: Any) -> Any:
    variances = (fixed or None) if variances is None else variances
    return paddle.vision.ops.box_coder(priors, variances, targets, *options)


def _over_regions(name: str) -> Any:
    def rule(x: Tensor, boxes: Tensor, counts: Any, height: int, width: int, *options: Any) -> Any:
        counts = paddle.to_tensor(boxes.shape[:1], "int32") if counts is None else counts
        return getattr(paddle.vision.ops, name)(x, boxes, counts, (height, width), *options)

    return rule


define(
    "roi_align", f"{_REGIONS} sampling_ratio:i32=-1 aligned:bool=False", _over_regions("roi_align")
)
define("roi_pool", f"{_REGIONS} -> out -argmax:int64", _over_regions("roi_pool"))


@means(
    "deformable_conv",
    """x offset filter mask? | strides:i32[] paddings:i32[] dilations:i32[]
    deformable_groups:i32=1 groups:i32=1 | im2col_step:i32=1""",
)
def _deformable_conv(x: Tensor, offset: Tensor, weight: Tensor, mask: Any, *options: Any) -> Any:
    return paddle.vision.ops.deform_conv2d(x, offset, weight, None, *options, mask)


define("nms", "x | threshold:f32", lambda *given: paddle.vision.ops.nms(*given), reads_values=True)


@means(
    "matrix_nms",
    f"""bboxes scores | {_SELECTION} post_threshold:f32=0.0 use_gaussian:bool=False
    gaussian_sigma:f32=2.0 background_label:i32=0 normalized:bool=True -> out index rois_num""",
    reads_values=True,
)
def _matrix_nms(
    boxes: Tensor, scores: Tensor, least: float, most: int, kept: int, after: float, *options: Any
) -> Any:
    rows, counts, index = paddle.vision.ops.matrix_nms(
        boxes, scores, least, after, most, kept, *options, return_index=True
    )
    return rows, index, counts


define(
    "multiclass_nms3",
    f"""bboxes scores rois_num? | {_SELECTION} nms_threshold:f32=0.3 normalized:bool=True
    nms_eta:f32=1.0 background_label:i32=0 -> out index nms_rois_num""",
    lambda *given: paddle._C_ops.multiclass_nms3(*given),
    reads_values=True,
)
define(
    "generate_proposals",
    """scores bbox_deltas im_shape anchors variances | pre_nms_top_n:i32 post_nms_top_n:i32
    nms_thresh:f32 min_size:f32 eta:f32 pixel_offset:bool=True
    -> rpn_rois rpn_roi_probs rpn_rois_num""",
    lambda *given: paddle._C_ops.generate_proposals(*given),
    reads_values=True,
)


@means(
    "distribute_fpn_proposals",
    """fpn_rois rois_num? | min_level:i32 max_level:i32 refer_level:i32 refer_scale:i32
    pixel_offset:bool=True -> multi_fpn_rois:list multi_level_rois_num:list restore_index""",
    reads_values=True,
)
def _distribute(boxes: Tensor, counts: Tensor | None, *options: Any) -> Any:
    counts = paddle.shape(boxes)[:1].astype("int32") if counts is None else counts
    return paddle._C_ops.distribute_fpn_proposals(boxes, counts, *options)
