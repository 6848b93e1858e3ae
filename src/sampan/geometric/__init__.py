"""Learning on graphs: segments, message passing, sampling and renumbering."""

from sampan.geometric.math import segment_max, segment_mean, segment_min, segment_sum
from sampan.geometric.message_passing import send_u_recv, send_ue_recv, send_uv
from sampan.geometric.reindex import reindex_graph, reindex_heter_graph
from sampan.geometric.sampling import sample_neighbors, weighted_sample_neighbors

__all__ = [
    "reindex_graph", "reindex_heter_graph", "sample_neighbors", "segment_max", "segment_mean",
    "segment_min", "segment_sum", "send_u_recv", "send_ue_recv", "send_uv",
    "weighted_sample_neighbors",
]  # fmt: skip
