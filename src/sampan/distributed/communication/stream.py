"""The collectives on tensors. Where there is one for each rank, they may also be joined on axis 0.

`use_calc_stream` has no effect: a collective is always in order with the work around it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan.distributed.collective import Channel, Group, channel_of, is_outside, place_in
from sampan.distributed.communication import steps
from sampan.distributed.communication.steps import Route
from sampan.distributed.turns import Task, Transfer, carry_out, types_of
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import UNKNOWN
from sampan.engine.ops.creation import zeros_like

__all__ = [
    "all_gather",
    "all_reduce",
    "alltoall",
    "alltoall_single",
    "broadcast",
    "gather",
    "recv",
    "reduce",
    "reduce_scatter",
    "scatter",
    "send",
]

Parts = Tensor | list[Tensor]

_OPS = ("sum", "max", "min", "prod", "avg")


class ReduceOp:
    """How a reduction combines the ranks' values."""

    SUM, MAX, MIN, PROD, AVG = range(5)


def _checked(caller: str, *tensors: Any) -> list[Tensor]:
    for x in tensors:
        if not isinstance(x, Tensor):
            raise TypeError(f"{caller}: expected a tensor, but got {type(x).__name__}")
        if x.is_sparse() or x.is_selected_rows():
            raise NotImplementedError(f"{caller}: sparse tensors are not supported; use to_dense()")
    return list(tensors)


def _op(caller: str, op: Any, tensor: Tensor) -> str:
    if op not in range(len(_OPS)):
        raise ValueError(f"{caller}: op must be a ReduceOp, not {op!r}")
    if _checked(caller, tensor)[0].dtype.is_complex and _OPS[op] in ("max", "min"):
        raise TypeError(f"{caller}: complex numbers have no {_OPS[op]}")
    return _OPS[op]


def _parts(caller: str, channel: Channel, parts: Any, like: Tensor | None = None) -> list[Tensor]:
    """A tensor for each rank, or one that holds them all; each part has the size of `like`."""
    is_list = isinstance(parts, list | tuple)
    tensors = _checked(caller, *(parts if is_list else [parts]))
    if is_list and len(tensors) != channel.size:
        raise ValueError(f"{caller}: {channel.size} ranks need as many tensors, not {len(tensors)}")
    for x in tensors if like is not None else ():
        assert like is not None
        known = UNKNOWN not in (*x._type.shape, *like._type.shape)
        count = 1 if is_list else channel.size
        if x.dtype is not like.dtype or (known and x._type.size != count * like._type.size):
            raise ValueError(f"{caller}: a {x._type} does not hold {count} of {like._type}")
    return tensors


def _filled(outputs: Any, likes: Sequence[Tensor]) -> Any:
    """Give a list new tensors to receive into, unless it has distinct ones that fit."""
    if isinstance(outputs, list):
        distinct = {id(x): x for x in outputs if isinstance(x, Tensor)}.values()
        if len(distinct) != len(outputs) or types_of(list(distinct)) != types_of(likes):
            outputs[:] = [zeros_like(x.detach()) for x in likes]
    return outputs


def _exchange(
    caller: str, channel: Channel, route: Route, inputs: Any, targets: Any, sync_op: bool
) -> Task:
    transfer = Transfer(caller, channel, steps.exchange, (route,), 0 if route.summary else None)
    return carry_out(transfer, inputs, targets, sync_op)


def all_reduce(
    tensor: Tensor,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Replace `tensor` on every rank by the combination of all."""
    if is_outside("all_reduce", group):
        return None
    options = (_op("all_reduce", op, tensor),)
    transfer = Transfer("all_reduce", channel_of(group), steps.all_reduce, options, 1)
    return carry_out(transfer, [tensor], [tensor], sync_op)


def reduce(
    tensor: Tensor,
    dst: int = 0,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Replace `tensor` on rank `dst` by the combination of all."""
    if is_outside("reduce", group):
        return None
    channel = channel_of(group)
    root = place_in(channel, "reduce", dst)
    transfer = Transfer("reduce", channel, steps.reduce, (_op("reduce", op, tensor), root), 1)
    return carry_out(transfer, [tensor], [tensor] * (channel.rank == root), sync_op)


def broadcast(
    tensor: Tensor,
    src: int,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Replace `tensor` on every rank by that of rank `src`."""
    if is_outside("broadcast", group):
        return None
    channel = channel_of(group)
    root = place_in(channel, "broadcast", src)
    return broadcast_all(channel, _checked("broadcast", tensor), root, sync_op)


def broadcast_all(channel: Channel, tensors: list[Tensor], root: int, sync_op: bool = True) -> Task:
    """`broadcast` of several tensors, as one message."""
    transfer = Transfer("broadcast", channel, steps.broadcast, (root,), len(tensors))
    return carry_out(transfer, tensors, tensors * (channel.rank != root), sync_op)


def all_gather(
    tensor_or_tensor_list: Parts,
    tensor: Tensor,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Give every rank the `tensor` of each."""
    if is_outside("all_gather", group):
        return None
    channel, inputs = channel_of(group), _checked("all_gather", tensor)
    outputs = _filled(tensor_or_tensor_list, inputs * channel.size)
    transfer = Transfer("all_gather", channel, steps.all_gather, (), 1)
    return carry_out(transfer, inputs, _parts("all_gather", channel, outputs, tensor), sync_op)


def reduce_scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Parts,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Set `tensor` on the i-th rank to the combination of all ranks' i-th parts."""
    if is_outside("reduce_scatter", group):
        return None
    channel, options = channel_of(group), (_op("reduce_scatter", op, tensor),)
    inputs = _parts("reduce_scatter", channel, tensor_or_tensor_list, tensor)
    transfer = Transfer("reduce_scatter", channel, steps.reduce_scatter, options, 1)
    return carry_out(transfer, inputs, [tensor], sync_op)


def scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Parts | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Set `tensor` on the i-th rank to the i-th part that rank `src` has."""
    if is_outside("scatter", group):
        return None
    channel, targets = channel_of(group), _checked("scatter", tensor)
    root = place_in(channel, "scatter", src)
    is_root = channel.rank == root
    inputs = _parts("scatter", channel, tensor_or_tensor_list, tensor) if is_root else []
    route = Route(f"{tensor._type}, from {src}", range(channel.size * is_root), [root])
    return _exchange("scatter", channel, route, inputs, targets, sync_op)


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Give rank `dst` the `tensor` of each."""
    if is_outside("gather", group):
        return None
    channel, inputs = channel_of(group), _checked("gather", tensor)
    root, targets = place_in(channel, "gather", dst), []
    if channel.rank == root:
        outputs = _filled([] if gather_list is None else gather_list, inputs * channel.size)
        targets = _parts("gather", channel, outputs, tensor)
    route = Route(f"{tensor._type}, to {dst}", [root], range(channel.size * bool(targets)))
    return _exchange("gather", channel, route, inputs, targets, sync_op)


def alltoall(
    out_tensor_or_tensor_list: Parts,
    in_tensor_or_tensor_list: Parts,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Send the i-th part to the i-th rank, and get the i-th result from it.

    An empty list of results is filled with tensors like the parts.
    """
    if is_outside("alltoall", group):
        return None
    outputs, channel = out_tensor_or_tensor_list, channel_of(group)
    if isinstance(outputs, Tensor):
        whole: Any = in_tensor_or_tensor_list
        return alltoall_single(outputs, whole, None, None, group, sync_op)
    inputs = _parts("alltoall", channel, in_tensor_or_tensor_list)
    targets = _parts("alltoall", channel, _filled(outputs, outputs or inputs))
    route = Route(inputs[0].dtype.label, range(channel.size), range(channel.size))
    return _exchange("alltoall", channel, route, inputs, targets, sync_op)


def _split_sizes(x: Tensor, rows: Sequence[int] | None, ranks: int) -> list[int] | None:
    """In elements; None for equal parts."""
    height, *rest = x._type.shape or (1,)
    if not rows and (height == UNKNOWN or height % ranks == 0):
        return None
    if not rows or len(rows) != ranks or min(rows) < 0 or height not in (UNKNOWN, sum(rows)):
        parts = f"the parts {list(rows)}" if rows else "equal parts"
        raise ValueError(f"alltoall_single: {height} rows do not make {parts} for {ranks} ranks")
    if UNKNOWN in rest:
        raise NotImplementedError("alltoall_single: with split sizes, only axis 0 may be unknown")
    return [int(count) * math.prod(rest) for count in rows]


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    out_split_sizes: Sequence[int] | None = None,
    in_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """`alltoall` of runs of rows, by default of equal lengths."""
    if is_outside("alltoall_single", group):
        return None
    channel = channel_of(group)
    _checked("alltoall_single", out_tensor, in_tensor)
    if in_tensor.dtype is not out_tensor.dtype:
        raise ValueError(f"alltoall_single: {in_tensor._type} cannot go into {out_tensor._type}")
    sent = _split_sizes(in_tensor, in_split_sizes, channel.size)
    received = _split_sizes(out_tensor, out_split_sizes, channel.size)
    route = Route(in_tensor.dtype.label, range(channel.size), range(channel.size), sent, received)
    return _exchange("alltoall_single", channel, route, [in_tensor], [out_tensor], sync_op)


def send_and_receive(
    caller: str,
    sends: Sequence[tuple[int, Tensor]],
    receives: Sequence[tuple[int, Tensor]],
    group: Group | None,
    sync_op: bool,
) -> Task | None:
    """Messages to and from some of the job's ranks, all at once."""
    if is_outside(caller, group):
        return None
    channel = channel_of(group)
    to, from_ = ([place_in(channel, caller, peer) for peer, _ in x] for x in (sends, receives))
    if to.count(channel.rank) != from_.count(channel.rank):
        raise ValueError(f"{caller}: rank {channel.members[channel.rank]} would wait for itself")
    inputs, targets = (_checked(caller, *(x for _, x in each)) for each in (sends, receives))
    return _exchange(caller, channel, Route("", to, from_), inputs, targets, sync_op)


def send(
    tensor: Tensor,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Send `tensor` to rank `dst`."""
    return send_and_receive("send", [(dst, tensor)], [], group, sync_op)


def recv(
    tensor: Tensor,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task | None:
    """Set `tensor` to what rank `src` sends."""
    return send_and_receive("recv", [], [(src, tensor)], group, sync_op)
