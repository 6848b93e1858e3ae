"""Sampling neighbours on the host. Node `i` has the neighbours `row[colptr[i]:colptr[i + 1]]`."""

from __future__ import annotations

import numpy as np

from sampan import tensor as T
from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array
from sampan.engine.ir import dtypes
from sampan.engine.runtime.buffers import Array
from sampan.tensor.postponing import postponable


def places_in_runs(lengths: Array) -> tuple[Array, Array]:
    """For runs of these lengths laid end to end, each element's run and its place in that run."""
    runs = np.repeat(np.arange(len(lengths)), lengths)
    return runs, np.arange(len(runs)) - (np.cumsum(lengths) - lengths)[runs]


def _sampled(
    caller: str,
    row: Tensor,
    colptr: Tensor,
    weights: Tensor | None,
    input_nodes: Tensor,
    size: int,
    eids: Tensor | None,
    return_eids: bool,
) -> tuple[Tensor, ...]:
    if return_eids and eids is None:
        raise ValueError(f"{caller}: return_eids needs eids")
    starts, nodes = host_array(colptr).ravel(), host_array(input_nodes).ravel()
    if (bad := nodes[(nodes < 0) | (nodes >= len(starts) - 1)]).size:
        raise ValueError(f"{caller}: a graph of {len(starts) - 1} nodes has no node {bad[0]}")
    counts = starts[nodes + 1] - starts[nodes]
    owners, places = places_in_runs(counts)
    edges = starts[nodes][owners] + places
    if size >= 0:
        # The edges whose exponential clocks ring first, at rates that are their weights.
        times = -np.log1p(-host_array(T.rand([len(edges)], "float64")))
        if weights is not None:
            with np.errstate(divide="ignore"):
                times = times / host_array(weights).ravel()[edges]
        times[counts[owners] <= size] = 0  # where all are taken, they keep their order
        edges, counts = edges[np.lexsort((times, owners))][places < size], np.minimum(counts, size)
    neighbors, *ids = (
        upload_beside(x, host_array(x).ravel()[edges])
        for x in ((row, eids) if eids is not None and return_eids else (row,))
    )
    return neighbors, upload_beside(row, counts, dtypes.int32), *ids


@postponable
def sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    perm_buffer: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Up to `sample_size` neighbours of each node, their counts, and if asked the edges' ids."""
    return _sampled(
        "sample_neighbors", row, colptr, None, input_nodes, sample_size, eids, return_eids
    )


@postponable
def weighted_sample_neighbors(
    row: Tensor,
    colptr: Tensor,
    edge_weight: Tensor,
    input_nodes: Tensor,
    sample_size: int = -1,
    eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """`sample_neighbors`, with each draw in proportion to the weights of the edges left."""
    caller = "weighted_sample_neighbors"
    return _sampled(caller, row, colptr, edge_weight, input_nodes, sample_size, eids, return_eids)
