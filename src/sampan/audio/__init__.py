"""Features of sound."""

from sampan.audio import features, functional

__all__ = ["features", "functional"]
