"""Decorators for readers: functions without arguments that return an iterator of samples."""

from sampan.legacy.reader import *  # noqa: F403
