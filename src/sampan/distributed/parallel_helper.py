"""A private name of Paddle's that programs use."""

from sampan.distributed.collective import is_initialized as _is_parallel_ctx_initialized

__all__ = ["_is_parallel_ctx_initialized"]
