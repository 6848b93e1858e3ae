"""The strategy, the role makers and the topology, where Paddle keeps them."""

from sampan.lazy import lazy_names as _lazy_names

__getattr__, __dir__ = _lazy_names(__name__, {})
