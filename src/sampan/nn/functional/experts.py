"""The routing of tokens to the experts of a mixture, and back."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from sampan.engine.eager.tensor import Tensor, upload
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops import creation, movement
from sampan.engine.ops.elementwise import cast, where, widen
from sampan.engine.ops.indexing import Bounds, checked_index, put, take, take_along
from sampan.engine.ops.reduction import cumsum
from sampan.nn.functional.loss import in_dtype_of, sum_along
from sampan.tensor.arguments import as_ints

__all__ = ["moe_permute", "moe_unpermute"]

_ROUTES = Bounds("routing to experts", ValueError, wraps=False)


def _rows_or_zeros(x: Tensor, rows: Tensor) -> Tensor:
    """The rows of `x` that are named, and zeros for -1."""
    led = movement.pad(x, 0, widths=((1, 0), *[(0, 0)] * (x.ndim - 1)))
    return take(led, rows + 1, axis=0, bounds=_ROUTES)


def _chosen_rows(rowmap: Tensor, routes: Tensor) -> Tensor:
    """For each choice of each token, its row among the experts' inputs, or -1."""
    return where(routes < 0, -1, take_along(rowmap, routes.clip(0), axis=1, bounds=_ROUTES))


def moe_permute(
    hidden_states: Tensor,
    scale: Tensor | None,
    expert_routemap_topk: Tensor,
    expert_prob_topk: Tensor,
    num_experts: int,
    tokens_per_expert: Sequence[int],
    padding_alignment: int,
    do_gather: bool = True,
    using_ue8m0_scale: bool = False,
    return_expert_indices: bool = False,
    override_buffer_size: int = -1,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Group the tokens by expert, in order, with zeros up to a multiple of `padding_alignment`.

    The results are the grouped tokens, each token's row for each expert (or -1), and the grouped
    probabilities and scales. Without `do_gather`, the tokens and scales are empty.
    """
    unusual = {
        "using_ue8m0_scale": using_ue8m0_scale,
        "return_expert_indices": return_expert_indices,
        "override_buffer_size": override_buffer_size != -1,
    }
    for option in itertools.compress(unusual, unusual.values()):
        raise NotImplementedError(f"moe_permute: {option} is not supported")
    counts = np.array(as_ints(tokens_per_expert))
    if len(counts) != num_experts:
        raise ValueError(f"moe_permute: {len(counts)} counts do not fit {num_experts} experts")
    rooms = -(-counts // padding_alignment) * padding_alignment
    routes = cast(expert_routemap_topk, dtype=dtypes.int64)
    goes = (routes[..., None] == upload(np.arange(num_experts))).any(1)
    places = cumsum(cast(goes, dtype=dtypes.int64), axis=0)
    spare = tensor_type((int(rooms.max()) + 1,), dtypes.int64)
    too_many = Bounds("moe_permute: the room that tokens_per_expert leaves", ValueError, False)
    spare_rows = checked_index(upload(rooms) - places, spare, axis=0, bounds=too_many)
    rowmap = where(goes, upload(rooms.cumsum()) - spare_rows - 1, -1)

    targets = _chosen_rows(rowmap, routes) + 1  # row 0 takes the choices that are not made

    def grouped(values: Tensor, filler: int) -> Tensor:
        blank = creation.full(filler, shape=(int(rooms.sum()) + 1,), dtype=values.dtype)
        return put(blank, targets, values, axis=0, combine="set", bounds=_ROUTES)[1:]

    sources = grouped(movement.expand_like(creation.coordinates(routes, axis=0), routes), -1)
    sources = sources if do_gather else sources[:0]
    nothing = creation.full(0, shape=(0,), dtype=dtypes.float32)
    return (
        _rows_or_zeros(hidden_states, sources),
        cast(rowmap, dtype=dtypes.int32),
        grouped(expert_prob_topk, 0),
        nothing if scale is None else _rows_or_zeros(scale, sources),
    )


def moe_unpermute(
    hidden_states_unzipped: Tensor,
    zipped_expertwise_rowmap: Tensor,
    expert_routemap_topk: Tensor,
    token_prob_unzipped: Tensor,
    total_zipped_tokens: int,
    num_experts: int,
    using_mix_precision: bool = True,
    using_weighted_combine: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The sum of each token's rows, and the probability of each of its choices."""
    rowmap, routes = (
        x[:total_zipped_tokens] for x in (zipped_expertwise_rowmap, expert_routemap_topk)
    )
    rows = _chosen_rows(rowmap[:, :num_experts], routes)
    probs = _rows_or_zeros(movement.reshape(token_prob_unzipped, shape=(-1,)), rows)
    parts = widen(_rows_or_zeros(hidden_states_unzipped, rows))
    if using_weighted_combine:
        parts = parts * probs[..., None]
    return in_dtype_of(sum_along(parts, 1), hidden_states_unzipped), probs
