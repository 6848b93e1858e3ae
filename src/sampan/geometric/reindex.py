"""Renumbering the nodes of a sampled subgraph from zero, on the host."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.tensor.postponing import postponable


def reindex_graph(
    x: Tensor,
    neighbors: Tensor,
    count: Tensor,
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """The edges' new sources and destinations, and the old id of each new one.

    Each node of `x` has the next `count` of `neighbors`. New ids go by first appearance, `x` first.
    """
    return reindex_heter_graph(x, [neighbors], [count])


@postponable
def reindex_heter_graph(
    x: Tensor,
    neighbors: Sequence[Tensor],
    count: Sequence[Tensor],
    value_buffer: Tensor | None = None,
    index_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """`reindex_graph` for several kinds of edge, whose nodes share one numbering."""
    centres = host_array(x).ravel()
    sources = [host_array(part).ravel() for part in neighbors]
    counts = [host_array(part).ravel() for part in count]
    if len(sources) != len(counts) or any(len(part) != len(centres) for part in counts):
        raise ValueError(f"reindex_graph: expected a count for each of {len(centres)} nodes")
    every = np.concatenate([centres, *sources])
    nodes, first, which = np.unique(every, return_index=True, return_inverse=True)
    order = np.argsort(first)
    new_ids = np.argsort(order)[which]
    ends = np.concatenate([np.repeat(new_ids[: len(centres)], part) for part in counts])
    parts = new_ids[len(centres) :], ends, nodes[order]
    return tuple(upload_beside(x, part, x.dtype) for part in parts)
