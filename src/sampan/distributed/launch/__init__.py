"""`python -m paddle.distributed.launch`."""

from sampan.lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(__name__, {"launch": f"{__name__}.main"})
