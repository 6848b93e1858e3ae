"""Paddle's front for distributed training, in collective mode."""

from sampan.lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(__name__, {"recompute": "sampan.autograd"})
