"""The collectives as `paddle.distributed` has them. Ranks are numbered as in the job."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan.distributed.collective import Group, channel_of, is_outside
from sampan.distributed.communication import steps, stream
from sampan.distributed.communication.reduce import reduce
from sampan.distributed.communication.stream import (
    ReduceOp,
    all_reduce,
    broadcast,
    gather,
    recv,
    send,
)
from sampan.distributed.turns import Task, Transfer, carry_out
from sampan.engine.eager import recorder
from sampan.engine.eager.tensor import Tensor


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task | None:
    """Fill `tensor_list` with the `tensor` of each rank."""
    return stream.all_gather(tensor_list, tensor, group, sync_op)


def reduce_scatter(
    tensor: Tensor,
    tensor_list: list[Tensor],
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Set `tensor` on the i-th rank to the combination of all ranks' i-th tensors."""
    return stream.reduce_scatter(tensor, tensor_list, op, group, sync_op)


def scatter(
    tensor: Tensor,
    tensor_list: list[Tensor] | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Set `tensor` on the i-th rank to the i-th tensor of rank `src`."""
    return stream.scatter(tensor, tensor_list, src, group, sync_op)


def alltoall(
    out_tensor_list: list[Tensor],
    in_tensor_list: list[Tensor],
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """Send the i-th tensor to the i-th rank, and get the i-th result from it."""
    return stream.alltoall(out_tensor_list, in_tensor_list, group, sync_op)


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task | None:
    """`alltoall` of runs of rows, by default of equal lengths."""
    sizes = out_split_sizes, in_split_sizes
    return stream.alltoall_single(out_tensor, in_tensor, *sizes, group, sync_op)


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task | None:
    """Begin to send `tensor` to rank `dst`."""
    return send(tensor, dst, group, sync_op=False)


def irecv(tensor: Tensor, src: int | None = None, group: Group | None = None) -> Task | None:
    """Begin to receive into `tensor` from rank `src`."""
    if src is None:
        raise NotImplementedError("irecv: src=None, for any rank, is not supported")
    return recv(tensor, src, group, sync_op=False)


class P2POp:
    """An `isend` or an `irecv` for `batch_isend_irecv`."""

    def __init__(
        self, op: Callable[..., Any], tensor: Tensor, peer: int, group: Group | None = None
    ) -> None:
        if op not in (isend, irecv):
            raise RuntimeError("P2POp: op must be paddle.distributed.isend or irecv")
        self.op, self.tensor, self.peer, self.group = op, tensor, peer, group


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Begin several sends and receives at once, and return a task for each."""
    if not isinstance(p2p_op_list, list) or not all(isinstance(x, P2POp) for x in p2p_op_list):
        raise RuntimeError("batch_isend_irecv: expected a list of P2POp")
    tasks = {}
    for group in dict.fromkeys(x.group for x in p2p_op_list):
        sends, receives = (
            [(x.peer, x.tensor) for x in p2p_op_list if x.group is group and x.op is op]
            for op in (isend, irecv)
        )
        tasks[group] = stream.send_and_receive("batch_isend_irecv", sends, receives, group, False)
    return [task for x in p2p_op_list if (task := tasks[x.group]) is not None]


def barrier(group: Group | None = None) -> None:
    """Wait until every rank has come here."""
    if not is_outside("barrier", group):
        carry_out(Transfer("barrier", channel_of(group), steps.barrier), [], [])


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Wait for the collectives that write `tensor`."""
    if recorder.this_thread.trace.builder is None:
        recorder.settle(tensor._storage)
