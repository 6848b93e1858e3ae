"""Small functions, and the older names of `geometric`'s."""

from __future__ import annotations

from typing import Any

from sampan import geometric
from sampan.engine.eager.tensor import Tensor
from sampan.nn import functional as F
from sampan.tensor import ones_like, where


def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """`softmax(x + mask)` over the last axis."""
    return F.softmax(x + mask)


def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """A softmax of each row of the last two axes, as far as the diagonal."""
    return F.softmax(where(ones_like(x, dtype="bool").tril(), x, -float("inf")))


def identity_loss(x: Tensor, reduction: str | int = "none") -> Tensor:
    """`x` reduced by "sum" (or 0), "mean" (1) or "none" (2)."""
    names = ("sum", "mean", "none")
    if reduction not in (*names, 0, 1, 2):
        raise ValueError(f"identity_loss: reduction must be one of {names}, not {reduction!r}")
    name = reduction if isinstance(reduction, str) else names[reduction]
    return getattr(x, "clone" if name == "none" else name)()


def graph_send_recv(
    x: Tensor,
    src_index: Tensor,
    dst_index: Tensor,
    pool_type: str = "sum",
    out_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """`geometric.send_u_recv`."""
    return geometric.send_u_recv(x, src_index, dst_index, pool_type, out_size)
