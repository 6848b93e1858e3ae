"""Special functions, under the names of `paddle.special`."""

from sampan.tensor import expm1, logsumexp, softmax

__all__ = ["expm1", "logsumexp", "softmax"]
