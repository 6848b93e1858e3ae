"""Where Paddle keeps these names."""

from sampan.distributed.collective import Group, _get_global_group, get_group, is_initialized

__all__ = ["Group", "_get_global_group", "get_group", "is_initialized"]
