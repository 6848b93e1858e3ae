"""The datasets of Paddle 1, as readers: functions that return an iterator of samples."""

from sampan.lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(__name__, {})
