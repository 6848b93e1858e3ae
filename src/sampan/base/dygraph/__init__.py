"""Switching between dynamic and static mode for a block or a function."""

from sampan.autograd import grad, no_grad
from sampan.base.dygraph.base import disable_dygraph, enable_dygraph, enabled, guard

__all__ = ["disable_dygraph", "enable_dygraph", "enabled", "grad", "guard", "no_grad"]
