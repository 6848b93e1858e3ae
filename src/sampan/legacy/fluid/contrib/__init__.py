"""Of the old contributed modules, `mixed_precision`, which is today's `static.amp`."""

from sampan.static import amp as mixed_precision

__all__ = ["mixed_precision"]
