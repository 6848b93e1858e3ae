"""The statistics of all ranks' batches, for `SyncBatchNorm`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sampan as paddle
from sampan.distributed import turns
from sampan.distributed.collective import channel_of
from sampan.distributed.communication import steps
from sampan.engine.eager.autocast import Precision, as_operator
from sampan.engine.eager.recorder import this_thread
from sampan.engine.eager.tape import Edge, GradNode, edge_of
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import UNKNOWN, Shape
from sampan.engine.ops import normalization
from sampan.engine.ops.elementwise import cast, maximum, widen
from sampan.engine.ops.reduction import sum_
from sampan.nn.functional.norm import batch_norm_by


class _SumNode(GradNode):
    name = "sync_batch_norm"

    def backward(self, grads: list[Tensor | None], needed: Sequence[Edge]) -> Sequence[Any]:
        return _derivative(None, (), (), grads, [0])


def _derivative(_: Any, inputs: Any, results: Any, grads: Any, wanted: Any) -> list[Tensor]:
    return [_summed(grads[0])]


def _summed(x: Tensor) -> Tensor:
    """The sum over the ranks. Each rank's loss depends on it, so its gradient is such a sum too."""
    trace = this_thread.trace
    if trace.builder is not None:
        from sampan.static.builder import call

        options: dict[str, Any] = {"has_effects": True, "derivative": _derivative}
        return call("sync_batch_norm", _summed, [x], [x._type], **options)[0]
    transfer = turns.Transfer("sync_batch_norm", channel_of(None), steps.all_reduce, ("sum",), 1)
    (total,) = turns.results_of(transfer, [x], turns.types_of([x]))
    if trace.grad_enabled and (edge := edge_of(x)) is not None:
        _SumNode([edge], [total._type]).adopt(total, 0)
    return total


def _joint_moments(x: Tensor, *, axes: Shape) -> tuple[Tensor, Tensor]:
    """`normalization.moments` of the ranks' batches, which may differ in size, joined."""
    with Precision():
        if 0 in x._type.shape:  # it adds nothing, but takes part in both passes
            own = (sum_(widen(x), axes=axes, keepdim=True),) * 2
        else:
            own = normalization.moments(x, axes=axes)
        # In float64, which has the digits that the subtraction below cancels.
        mean, variance = (cast(y, dtype=dtypes.float64) for y in own)
        size: Any = cast(paddle.numel(x), dtype=mean.dtype) if UNKNOWN in x._type.shape else x.size
        sums = _summed(paddle.stack([paddle.ones_like(mean), mean, variance + mean * mean]) * size)
        count = maximum(sums[0].detach(), 1.0)
        mean = sums[1] / count
        variance = maximum(sums[2] / count - mean * mean, 0.0)
        return cast(mean, dtype=own[0].dtype), cast(variance, dtype=own[0].dtype)


@as_operator("batch_norm", first_only=True)
def sync_batch_norm(x: Tensor, *arguments: Any) -> Tensor:
    """`batch_norm_by` the statistics of all ranks."""
    return batch_norm_by(x, _joint_moments, *arguments)
