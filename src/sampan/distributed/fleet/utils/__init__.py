"""Recomputation, and gradient reduction by hand."""

from sampan.lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(
    __name__, dict.fromkeys(("recompute", "recompute_sequential"), "sampan.autograd")
)
