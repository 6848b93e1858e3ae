"""Segments and messages along the edges of a graph."""

import numpy as np

from sampan import geometric, incubate
from table import Case

REDUCTIONS = ("sum", "mean", "max", "min")


def reduced(rows, ids, count, how):
    groups = [rows[ids == i] for i in range(count)]
    return np.stack([getattr(g, how)(0) if len(g) else np.zeros(rows.shape[1:]) for g in groups])


def graph(d):
    nodes, edges, width = d.pick((4, 7, 3), (37, 150, 19))
    pairs = d.rng.choice(nodes * (nodes - 1), edges, replace=False)  # none leads to the last node
    return [d.distinct(nodes, width), d.uniform(1, 2, edges), pairs % nodes, pairs // nodes]


CASES = [
    Case(
        "segments",
        lambda x, ids: [getattr(geometric, f"segment_{how}")(x, ids) for how in REDUCTIONS],
        lambda x, ids: [reduced(x, ids, ids.max() + 1, how) for how in REDUCTIONS],
        lambda d: [d.distinct(), np.sort(d.integers(0, d.rows // 2, d.rows)) * 2],
    ),
    Case(
        "messages",
        lambda x, y, src, dst: (
            geometric.send_u_recv(x, src, dst, "max"),
            incubate.graph_send_recv(x, src, dst, "sum"),
            geometric.send_ue_recv(x, y, src, dst, "div", "mean", 40),
            geometric.send_uv(x, x[:, 0], src, dst, "mul"),
        ),
        lambda x, y, src, dst: (
            reduced(x[src], dst, len(x), "max"),
            reduced(x[src], dst, len(x), "sum"),
            reduced(x[src] / y[:, None], dst, 40, "mean"),
            x[src] * x[dst, :1],
        ),
        graph,
    ),
]
