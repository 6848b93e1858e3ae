"""Rotary position embedding (Su and others, 2021)."""

from __future__ import annotations

import numpy as np

from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.nn import functional as F
from sampan.tensor import concat, stack
from sampan.tensor.postponing import known, postponable

__all__ = ["fused_rotary_position_embedding"]


def _angles(length: int, width: int, base: float, adjacent: bool) -> np.ndarray:
    angles = np.outer(np.arange(length), base ** (-np.arange(0, width, 2) / width))
    return angles.repeat(2, 1) if adjacent else np.tile(angles, 2)


def _quarter_turned(x: Tensor, adjacent: bool) -> Tensor:
    if adjacent:
        return stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    first, second = x.chunk(2, -1)
    return concat([-second, first], -1)


@postponable
def fused_rotary_position_embedding(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    sin: Tensor | None = None,
    cos: Tensor | None = None,
    position_ids: Tensor | None = None,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Tensor | None, ...]:
    """Rotate the features of each of `q`, `k` and `v`, [batch, position, head, feature], in pairs.

    With `use_neox_rotary_style` a pair is two neighbours, and otherwise one feature of each half.
    `sin` and `cos` are [position, feature] or [1, position, 1, feature].
    """
    caller, adjacent = "fused_rotary_position_embedding", use_neox_rotary_style
    if q.ndim != 4 or known(q.shape[-1:])[0] % 2:
        raise ValueError(f"{caller}: q needs 4 axes, the last one even, not {list(q.shape)}")
    length, width = known((q.shape[0 if time_major else 1], q.shape[-1]))
    wide = dtypes.widened(q.dtype)
    if sin is None or cos is None:
        if position_ids is not None:
            raise AssertionError(f"{caller}: position_ids needs sin and cos")
        angles = _angles(length, width, rotary_emb_base, adjacent)
        sin, cos = upload(np.sin(angles), wide), upload(np.cos(angles), wide)

    def by_position(table: Tensor) -> Tensor:
        table = table.reshape([-1, width]).astype(wide)
        rows = table[None, :length] if position_ids is None else F.embedding(position_ids, table)
        return (rows.transpose([1, 0, 2]) if time_major else rows).unsqueeze(2)

    sines, cosines = by_position(sin), by_position(cos)

    def rotated(x: Tensor) -> Tensor:
        exact = x.astype(wide)
        return (exact * cosines + _quarter_turned(exact, adjacent) * sines).astype(x.dtype)

    return tuple(None if x is None else rotated(x) for x in (q, k, v))
