"""Losses, which a model has if it was exported with its labels."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.formats.operators.meaning import define, means
from sampan.nn import functional as F


@means(
    "cross_entropy_with_softmax",
    """input label | soft_label:bool use_softmax:bool ignore_index:i32 axis:i32
    | numeric_stable_mode:bool=True -> softmax loss""",
)
def _cross_entropy(
    x: Tensor, label: Tensor, soft: bool, softmax: bool, ignored: int, axis: int
) -> Any:
    loss = F.cross_entropy(x, label, None, -100 if soft else ignored, "none", soft, axis, softmax)
    loss = loss if loss.ndim == x.ndim else loss.unsqueeze(axis)
    return F.softmax(x, axis) if softmax else x, loss


@means("sigmoid_cross_entropy_with_logits", "x label pos_weight? | normalize:bool ignore_index:i32")
def _sigmoid_cross_entropy(
    x: Tensor, label: Tensor, gain: Tensor | None, normalize: bool, ignored: int
) -> Tensor:
    """`gain` is not the function's `pos_weight`, but `1 + (pos_weight - 1) * label`."""
    kept = (label.astype("int64") != ignored).astype(x.dtype)
    loss = F.binary_cross_entropy_with_logits(x, label * kept, kept, "none")
    loss = loss if gain is None else loss - kept * (gain - 1) * F.log_sigmoid(x)
    return loss / kept.sum().clip(1e-5) if normalize else loss


define("bce_loss", "x label", lambda x, label: F.binary_cross_entropy(x, label, None, "none"))
define(
    "huber_loss",
    "x y | delta:f32 -> out -residual",
    lambda x, y, delta: F.smooth_l1_loss(x, y, "none", delta),
)
define(
    "nll_loss", "x label weight? | ignore_index:i64 reduction:str -> out -total_weight", F.nll_loss
)
