"""Where Paddle keeps these names."""

from sampan.autograd import recompute, recompute_sequential

__all__ = ["recompute", "recompute_sequential"]
