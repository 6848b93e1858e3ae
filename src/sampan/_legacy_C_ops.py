"""The older private operator bindings that published projects call.

Each takes its tensors, and then its attributes as alternating names and values.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import _C_ops
from sampan.engine.eager.tensor import Tensor
from sampan.vision import ops as _vision


def _named(
    attributes: Sequence[Any], defaults: dict[str, Any] = {}, **renamed: str
) -> dict[str, Any]:
    names, values = attributes[::2], attributes[1::2]
    if len(names) != len(values) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"attributes must be alternating names and values, not {attributes!r}")
    return defaults | {renamed.get(name, name): x for name, x in zip(names, values, strict=True)}


def anchor_generator(input: Tensor, *attributes: Any) -> Any:
    """Anchors and their variances."""
    return _C_ops.anchor_generator(input, **_named(attributes))


def argsort(x: Tensor, *attributes: Any) -> Any:
    """The sorted values and their indices."""
    return _C_ops.argsort(x, **_named(attributes, {"axis": -1, "descending": False}))


def box_coder(priors: Tensor, variances: Tensor | None, targets: Tensor, *attributes: Any) -> Any:
    """`vision.ops.box_coder`."""
    return _C_ops.box_coder(priors, variances, targets, **_named(attributes))


def distribute_fpn_proposals(
    rois: Tensor, counts: Tensor | None, levels: int, counted_levels: int, *attributes: Any
) -> Any:
    """`vision.ops.distribute_fpn_proposals`."""
    options = _named(attributes, {"pixel_offset": True})
    return _vision.distribute_fpn_proposals(rois, rois_num=counts, **options)


def generate_proposals_v2(*arguments: Any) -> Any:
    """`vision.ops.generate_proposals`, with each image's count."""
    renamed = {"pre_nms_topN": "pre_nms_top_n", "post_nms_topN": "post_nms_top_n"}
    options = _named(arguments[5:], {"pixel_offset": True, "return_rois_num": True}, **renamed)
    return _vision.generate_proposals(*arguments[:5], **options)


def matrix_nms(bboxes: Tensor, scores: Tensor, *attributes: Any) -> Any:
    """The rows, their indices and each image's count."""
    return _C_ops.matrix_nms(bboxes, scores, **_named(attributes))


def multiclass_nms3(bboxes: Tensor, scores: Tensor, counts: Tensor | None, *attributes: Any) -> Any:
    """The rows, their indices and each image's count."""
    return _C_ops.multiclass_nms3(bboxes, scores, counts, **_named(attributes))


def prior_box(input: Tensor, image: Tensor, *attributes: Any) -> Any:
    """`vision.ops.prior_box`."""
    options = _named(attributes, {"flip": True, "clip": True}, variances="variance")
    steps = options.pop("step_w", 0.0), options.pop("step_h", 0.0)
    return _vision.prior_box(input, image, steps=steps, **options)
