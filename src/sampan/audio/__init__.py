"""Sound: its files and its features."""

from sampan.audio import backends, features, functional
from sampan.audio.backends import info, load, save

__all__ = ["backends", "features", "functional", "info", "load", "save"]
