"""Losses for sequences whose labels are not aligned with their frames."""

from __future__ import annotations

import math

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN
from sampan.engine.ops import alignment
from sampan.engine.ops.creation import coordinates
from sampan.engine.ops.elementwise import where, widen
from sampan.engine.ops.indexing import Bounds, take_along
from sampan.engine.ops.loss import shapes_agree
from sampan.engine.ops.movement import reshape, squeeze, transpose, unsqueeze
from sampan.nn.functional.loss import in_dtype_of, reduced
from sampan.tensor.manipulation import along
from sampan.tensor.reduction import logsumexp

__all__ = ["ctc_loss", "rnnt_loss"]


def _checked(
    what: str, scores: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, blank: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The labels with blanks for their padding, whatever it was, and both lengths as vectors."""
    batch, *_, classes = scores._type.shape
    frames, lengths = reshape(frames, shape=(-1,)), reshape(lengths, shape=(-1,))
    found = [x._type.shape for x in (labels, frames, lengths)]
    if not all(map(shapes_agree, found, [(batch, UNKNOWN), (batch,), (batch,)])):
        raise ValueError(
            f"{what}: each of {batch} sequences needs a row of labels and two lengths, but their "
            f"shapes are {list(map(list, found))}"
        )
    if blank < 0 or UNKNOWN != classes <= blank:
        raise ValueError(f"{what}: the blank {blank} is outside the range [0, {classes})")
    present = coordinates(labels, axis=1) < unsqueeze(lengths.astype("int64"), axes=(1,))
    return where(present, labels, blank), frames, lengths


@as_operator("warpctc")
def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification of logits [frame, batch, class]; it takes the softmax.

    The mean is that of each loss over its label length. `norm_by_times` divides the gradient, and
    not the value, by the input length. Labels that cannot fit into their frames cost nothing.
    """
    what = "ctc_loss"
    if log_probs.ndim != 3:
        raise ValueError(f"{what}: needs [frame, batch, class] logits, not {list(log_probs.shape)}")
    logits = transpose(widen(log_probs), axes=(1, 0, 2))
    labels, frames, lengths = _checked(what, logits, labels, input_lengths, label_lengths, blank)
    # Only the classes that the labels name are normalised: an alphabet may have thousands.
    bounds = Bounds(what, ValueError, wraps=False)
    named = take_along(logits, unsqueeze(labels, axes=(1,)), axis=2, bounds=bounds)
    total = logsumexp(logits, 2, True)
    scores = along(logits, 2, blank, blank + 1) - total, named - total
    loss = alignment.ctc_loss(*scores, labels, frames, lengths, per_frame=bool(norm_by_times))[0]
    if zero_infinity:
        loss = where(loss == math.inf, 0, loss)
    if reduction == "mean":
        loss = loss / in_dtype_of(lengths, loss)
    return in_dtype_of(reduced(what, loss, reduction), log_probs)


@as_operator("warprnnt")
def rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The transducer loss of log-probabilities [batch, frame, label + 1, class].

    `fastemit_lambda` strengthens the gradient for emitting labels, and leaves the value alone.
    """
    what = "rnnt_loss"
    if input.ndim != 4:
        raise ValueError(f"{what}: needs an input of 4 dimensions, not {list(input.shape)}")
    labels, frames, lengths = _checked(what, input, label, input_lengths, label_lengths, blank)
    index, bounds = unsqueeze(labels, axes=(1, 3)), Bounds(what, ValueError, wraps=False)
    emits = take_along(along(input, 2, 0, -1), index, axis=3, bounds=bounds)
    scores = (squeeze(x, axes=(3,)) for x in (along(input, 3, blank, blank + 1), emits))
    loss = alignment.rnnt_loss(*scores, labels, frames, lengths, haste=float(fastemit_lambda))[0]
    return reduced(what, loss, reduction)
