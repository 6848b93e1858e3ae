"""What Paddle calls experimental. Each module loads on first use."""

from sampan.lazy import lazy_groups as _lazy_groups

_HOMES = {
    "sampan.geometric": "segment_max segment_mean segment_min segment_sum",
    "sampan.incubate.operators": """graph_send_recv identity_loss softmax_mask_fuse
        softmax_mask_fuse_upper_triangle""",
    "sampan.incubate.optimizer": "LookAhead ModelAverage",
}
__getattr__, __dir__ = _lazy_groups(__name__, _HOMES)
