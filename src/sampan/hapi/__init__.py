"""Training without a loop of one's own, and accounts of a network's size and cost."""

from sampan.lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(
    __name__,
    {
        "Model": "sampan.hapi.model",
        "flops": "sampan.hapi.dynamic_flops",
        "summary": "sampan.hapi.model_summary",
    },
)
