"""Masks, shifts and paths along the time axis."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops import alignment, creation, movement, reduction
from sampan.engine.ops.elementwise import cast, ceil
from sampan.nn.functional import spatial
from sampan.tensor.arguments import IntLike, as_int
from sampan.tensor.manipulation import along, known_extent, unflatten
from sampan.tensor.postponing import postponable
from sampan.tensor.triangles import diag_embed

__all__ = ["diag_embed", "gather_tree", "sequence_mask", "temporal_shift"]


@postponable
def sequence_mask(
    x: Tensor, maxlen: IntLike | None = None, dtype: Any = "int64", name: str | None = None
) -> Tensor:
    """For each length in `x`, that many ones and then zeros up to `maxlen`, or to the longest."""
    count = -1 if maxlen is None else as_int(maxlen, "sequence_mask: maxlen")
    lengths = cast(ceil(x) if x.dtype.is_float else x, dtype=dtypes.int64)
    if count < 0:
        longest = reduction.max_(lengths, axes=None, keepdim=False) if x._type.size else 0
        count = max(as_int(longest), 0)
    steps = creation.arange(0, 1, count=count, dtype=dtypes.int64)
    return cast(steps < movement.unsqueeze(lengths, axes=(-1,)), dtype=dtypes.as_dtype(dtype))


def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """The whole sequence of each last beam, from a search's [time, batch, beam] ids and parents."""
    return alignment.gather_tree(ids, parents)


@postponable
def temporal_shift(
    x: Tensor,
    seg_num: int,
    shift_ratio: float = 0.25,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Tensor:
    """In each clip of `seg_num` frames, delay a share of the channels and advance as many."""
    what = "temporal_shift"
    axis = 4 if spatial.is_channels_last(what, data_format, 2) else 2
    spatial.require_rank(what, x, 4)
    if not isinstance(seg_num, int):
        raise TypeError(f"{what}: seg_num must be an int, but got {seg_num!r}")
    if seg_num < 1 or not 0 < shift_ratio <= 0.5:
        raise ValueError(f"{what}: cannot shift {shift_ratio} of clips of {seg_num} frames")
    channels = known_extent(x, axis - 1)
    first, second = int(channels * shift_ratio), int(channels * 2 * shift_ratio)
    clips = unflatten(x, 0, [-1, seg_num])
    padded = movement.pad(clips, 0, widths=((0, 0), (1, 1), (0, 0), (0, 0), (0, 0)))
    delayed = along(padded[:, :-2], axis, 0, first)
    advanced = along(padded[:, 2:], axis, first, second)
    shifted = movement.concat(delayed, advanced, along(clips, axis, second, None), axis=axis)
    return movement.flatten(shifted, first=0, last=1)
