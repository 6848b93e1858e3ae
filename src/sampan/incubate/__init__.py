"""What Paddle calls experimental. Each module loads on first use."""

from sampan.lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(
    __name__, dict.fromkeys(("LookAhead", "ModelAverage"), "sampan.incubate.optimizer")
)
