"""Gradients of static programs, where Paddle defines them."""

from sampan.static import append_backward, gradients

__all__ = ["append_backward", "gradients"]
