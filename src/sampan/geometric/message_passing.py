"""Messages along the edges from `src_index` to `dst_index`."""

from __future__ import annotations

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import elementwise, movement, rules
from sampan.geometric.math import REDUCTIONS, reduce_rows, rows_at
from sampan.tensor.arguments import IntLike, as_int
from sampan.tensor.postponing import known, postponable

_MESSAGES = {
    "add": elementwise.add,
    "sub": elementwise.subtract,
    "mul": elementwise.multiply,
    "div": elementwise.divide,
}


def _ends(caller: str, src_index: Tensor, dst_index: Tensor) -> list[Tensor]:
    """The edges' two ends as vectors; each may also be given as a column."""
    ends = [x[:, 0] if x.shape[1:] == [1] else x for x in (src_index, dst_index)]
    if any(x.ndim != 1 for x in ends) or not rules.agree(ends[0].shape[0], ends[1].shape[0]):
        raise ValueError(
            f"{caller}: src_index and dst_index must be vectors of one length, but have the shapes "
            f"{list(src_index.shape)} and {list(dst_index.shape)}"
        )
    return ends


def _messages(caller: str, x: Tensor, y: Tensor, message_op: str) -> Tensor:
    """Two values for each edge, combined. What follows the first axis broadcasts."""
    if message_op not in _MESSAGES:
        raise ValueError(f"{caller}: message_op must be in {list(_MESSAGES)}, not {message_op!r}")
    if not rules.agree(x.shape[0], y.shape[0]):
        raise ValueError(f"{caller}: there are {x.shape[0]} edges, but y has {y.shape[0]} rows")
    ndim = max(x.ndim, y.ndim, 2)
    x, y = (movement.unsqueeze(z, axes=(1,) * (ndim - z.ndim)) for z in (x, y))
    return _MESSAGES[message_op](x, y).astype(x.dtype)


def _received(
    caller: str, x: Tensor, messages: Tensor, ends: Tensor, reduce_op: str, out_size: IntLike | None
) -> Tensor:
    if reduce_op not in REDUCTIONS:
        raise ValueError(f"{caller}: reduce_op must be in {list(REDUCTIONS)}, not {reduce_op!r}")
    count = 0 if out_size is None else as_int(out_size, f"{caller}: out_size")
    count = count if count > 0 else known(x.shape[:1])[0]
    return reduce_rows(caller, messages, ends, count, reduce_op)


@postponable
def send_u_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    reduce_op: str = "sum",
    out_size: IntLike | None = None,
    name: str | None = None,
) -> Tensor:
    """For each node, the reduced features of the nodes whose edges lead to it."""
    src, dst = _ends("send_u_recv", src_index, dst_index)
    return _received("send_u_recv", x, rows_at("send_u_recv", x, src), dst, reduce_op, out_size)


@postponable
def send_ue_recv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    reduce_op: str = "sum",
    out_size: IntLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`send_u_recv`, with each message first combined with its edge's features in `y`."""
    src, dst = _ends("send_ue_recv", src_index, dst_index)
    messages = _messages("send_ue_recv", rows_at("send_ue_recv", x, src), y, message_op)
    return _received("send_ue_recv", x, messages, dst, reduce_op, out_size)


def send_uv(
    x: Tensor,
    y: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    message_op: str = "add",
    name: str | None = None,
) -> Tensor:
    """For each edge, `x` at its source combined with `y` at its destination."""
    src, dst = _ends("send_uv", src_index, dst_index)
    return _messages("send_uv", rows_at("send_uv", x, src), rows_at("send_uv", y, dst), message_op)
