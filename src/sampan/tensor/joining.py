"""Joining tensors and taking them apart."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import movement, rearrangement, rules
from sampan.tensor.arguments import IntLike, as_int, as_ints
from sampan.tensor.manipulation import (
    along,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_tensors,
    index_along,
    known_extent,
)
from sampan.tensor.misuse import clarified
from sampan.tensor.postponing import Sequential, known, postponable
from sampan.tensor.variants import aliased, with_out

__all__ = [
    "block_diag", "cartesian_prod", "cat", "chunk", "column_stack", "concat", "concatenate",
    "dsplit", "dstack", "hsplit", "hstack", "row_stack", "split", "split_with_sizes", "stack",
    "tensor_split", "unbind", "unstack", "vsplit", "vstack",
]  # fmt: skip


def _tensors(x: Any, caller: str) -> Sequence[Tensor]:
    if not isinstance(x, list | tuple) or not x:
        got = "none" if isinstance(x, list | tuple) else f"a {type(x).__name__}"
        raise ValueError(f"{caller}: expected a list of one or more tensors, but got {got}")
    for item in x:
        if not isinstance(item, Tensor):
            raise ValueError(f"{caller}: expected tensors, but one is a {type(item).__name__}")
    return x


def _pieces(x: Any, caller: str) -> Sequence[Tensor]:
    """A list of tensors, or a tensor's rows."""
    return _tensors(list(x) if isinstance(x, Tensor) else x, caller)


def _extent(x: Tensor, axis: int) -> int:
    if x.ndim == 0:
        raise ValueError("a 0-d tensor cannot be taken apart")
    return x._type.shape[rules.axis_index(axis, x.ndim)]


@with_out
def concat(x: Sequence[Tensor], axis: IntLike = 0, name: str | None = None) -> Tensor:
    """The tensors joined along an existing axis."""
    if isinstance(x, Sequential):
        return x.joined(as_int(axis))
    return movement.concat(*_tensors(x, "concat"), axis=as_int(axis))


@with_out
def stack(x: Sequence[Tensor], axis: int = 0, name: str | None = None) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    axis = as_int(axis)
    if isinstance(x, Sequential):
        return x.stacked(axis)
    layers = [movement.unsqueeze(z, axes=(axis,)) for z in _tensors(x, "stack")]
    try:
        return movement.concat(*layers, axis=axis)
    except ValueError:
        types = list(dict.fromkeys(z._type for z in x))
        raise ValueError(f"stack: expected one shape and dtype, but got {types}") from None


def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors side by side: along axis 1, or end to end if they are vectors."""
    pieces = [atleast_1d(z) for z in _pieces(x, "hstack")]
    return concat(pieces, int(pieces[0].ndim > 1))


def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors one below the other, with vectors as rows."""
    return concat([atleast_2d(z) for z in _pieces(x, "vstack")])


def dstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors joined along axis 2."""
    return concat([atleast_3d(z) for z in _pieces(x, "dstack")], 2)


def column_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors side by side, with vectors as columns."""
    pieces = _pieces(x, "column_stack")
    return concat([movement.reshape(z, shape=(-1, 1)) if z.ndim < 2 else z for z in pieces], 1)


@postponable
def block_diag(inputs: Sequence[Tensor], name: str | None = None) -> Tensor:
    """A matrix with the inputs along its diagonal."""
    blocks = [atleast_2d(z) for z in _tensors(inputs, "block_diag")]
    edges = [0, *itertools.accumulate(known_extent(block, -1) for block in blocks)]
    return concat(
        [
            movement.pad(block, 0, widths=((0, 0), (edges[i], edges[-1] - edges[i + 1])))
            for i, block in enumerate(blocks)
        ]
    )


def cartesian_prod(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """One row for each way to pick an element from each vector."""
    if any(z.ndim != 1 for z in _tensors(x, "cartesian_prod")):
        raise ValueError(f"cartesian_prod: expected vectors, but got {[z._type for z in x]}")
    axes = [movement.unsqueeze(z, axes=(-1,) * (len(x) - 1 - i)) for i, z in enumerate(x)]
    return movement.flatten(stack(broadcast_tensors(axes), -1), first=0, last=-2 if x[1:] else -1)


@postponable
def split(
    x: Tensor, num_or_sections: int | Sequence[IntLike], axis: IntLike = 0, name: str | None = None
) -> list[Tensor]:
    """Copies of equal pieces of `x`, or of pieces of given sizes, of which one may be -1."""
    listed = isinstance(num_or_sections, list | tuple) or getattr(num_or_sections, "ndim", None)
    sections = as_ints(num_or_sections) if listed else as_int(num_or_sections)
    return list(rearrangement.split(x, sections=sections, axis=as_int(axis)))


def split_with_sizes(self: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """`split` into pieces of given sizes."""
    if min(split_sizes, default=0) < 0:
        raise ValueError(f"split_with_sizes: sizes cannot be negative, but got {split_sizes}")
    return split(self, list(split_sizes), dim)


@aliased
def chunk(x: Tensor, chunks: int, axis: IntLike = 0, name: str | None = None) -> list[Tensor]:
    """Copies of `chunks` equal pieces of `x`."""
    return split(x, chunks, axis)


@aliased
def tensor_split(
    x: Tensor, num_or_indices: int | Sequence[int], axis: IntLike = 0, name: str | None = None
) -> list[Tensor]:
    """`x` in a number of nearly equal pieces, or cut at given positions."""
    axis = as_int(axis)
    extent = _extent(x, axis)
    if not isinstance(num_or_indices, int):
        cuts = [0, *as_ints(num_or_indices), None]
        return [along(x, axis, start, stop) for start, stop in itertools.pairwise(cuts)]
    if num_or_indices < 1:
        raise ValueError(f"tensor_split: cannot make {num_or_indices} pieces")
    size, longer = divmod(known([extent])[0], num_or_indices)
    return split(x, [size + (i < longer) for i in range(num_or_indices)], axis)


def hsplit(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 1, or along a vector."""
    return tensor_split(x, num_or_indices, int(x.ndim > 1))


def vsplit(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the rows."""
    if x.ndim < 2:
        raise ValueError(f"vsplit: a tensor of shape {list(x.shape)} has no rows")
    return tensor_split(x, num_or_indices, 0)


def dsplit(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 2."""
    return tensor_split(x, num_or_indices, 2)


@aliased
def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """A view for each position along an axis."""
    positions = range(*known([_extent(input, axis)]))
    return [movement.slice_(input, index=index_along(input.ndim, axis, i)) for i in positions]


@clarified
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """A copy for each position along an axis, of which there must be `num`."""
    extent = _extent(x, axis)
    if num is not None and not rules.agree(num, extent):
        raise ValueError(f"unstack: num is {num}, but axis {axis} has size {extent}")
    pieces = split(x, num or known([extent])[0], axis) if extent else []
    return [movement.squeeze(piece, axes=(axis,)) for piece in pieces]


cat = concatenate = concat
row_stack = vstack
