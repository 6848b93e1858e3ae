"""`reduce`, in the module from which libraries import `ReduceOp`."""

from __future__ import annotations

from sampan._stand_ins import stand_in
from sampan.distributed.collective import Group
from sampan.distributed.communication import stream
from sampan.distributed.communication.stream import ReduceOp
from sampan.distributed.turns import Task
from sampan.engine.eager.tensor import Tensor

_get_reduce_op = stand_in(__name__, "_get_reduce_op")  # for tensor parallelism


def reduce(
    tensor: Tensor,
    dst: int,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Replace `tensor` on rank `dst` by the combination of all."""
    return stream.reduce(tensor, dst, op, group, sync_op)
