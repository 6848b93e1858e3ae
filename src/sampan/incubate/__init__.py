"""What Paddle calls experimental. Each module loads on first use."""

from sampan.lazy import lazy_names as _lazy_names

_HOMES = {
    "sampan.geometric": "segment_max segment_mean segment_min segment_sum",
    "sampan.incubate.operators": """graph_send_recv identity_loss softmax_mask_fuse
        softmax_mask_fuse_upper_triangle""",
    "sampan.incubate.optimizer": "LookAhead ModelAverage",
}
__getattr__, __dir__ = _lazy_names(
    __name__, {name: home for home, names in _HOMES.items() for name in names.split()}
)
