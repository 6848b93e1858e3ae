"""The initializers as functions that fill a tensor in place and return it."""

from __future__ import annotations

import numpy as np

from sampan.engine.eager.tensor import Tensor
from sampan.nn import initializer as I
from sampan.nn.initializer import calculate_gain

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def _filled(tensor: Tensor, initializer: I.Initializer) -> Tensor:
    initializer(tensor)
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return _filled(tensor, I.Constant(val))


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0.0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1.0)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    if tensor.ndim != 2:
        raise AssertionError(f"eye_: needs a matrix, but got the shape {list(tensor.shape)}")
    return _filled(tensor, I.Assign(np.eye(tensor.shape[0], tensor.shape[1])))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that it passes channels through."""
    return _filled(tensor, I.Dirac(groups))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Fill with uniform numbers between `a` and `b`."""
    return _filled(tensor, I.Uniform(a, b))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fill with normal numbers."""
    return _filled(tensor, I.Normal(mean, std))


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    """Fill with normal numbers that lie between `a` and `b`."""
    return _filled(tensor, I.TruncatedNormal(mean, std, a, b))


def orthogonal_(tensor: Tensor, gain: float = 1) -> Tensor:
    """Fill with `gain` times a random orthogonal matrix."""
    return _filled(tensor, I.Orthogonal(gain))


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> Tensor:
    """Fill with normal numbers of Glorot's variance."""
    return _filled(tensor, I.XavierNormal(fan_in, fan_out, gain))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> Tensor:
    """Fill with uniform numbers of Glorot's variance."""
    return _filled(tensor, I.XavierUniform(fan_in, fan_out, gain))


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Fill with normal numbers of He's variance, for a leaky ReLU of slope `a`."""
    return _filled(tensor, I.KaimingNormal(None, a, nonlinearity, mode))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Fill with uniform numbers of He's variance, for a leaky ReLU of slope `a`."""
    return _filled(tensor, I.KaimingUniform(None, a, nonlinearity, mode))
