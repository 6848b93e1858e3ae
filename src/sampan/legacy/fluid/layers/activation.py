"""The activations whose names or defaults have changed, and the `act` argument."""

from __future__ import annotations

import sampan
from sampan import Tensor
from sampan.nn import functional as F

__all__ = [
    "brelu", "hard_shrink", "hard_sigmoid", "hard_swish", "leaky_relu", "logsigmoid", "relu6",
    "softmax", "softshrink", "swish", "tanh_shrink",
]  # fmt: skip

logsigmoid, tanh_shrink, hard_shrink = F.log_sigmoid, F.tanhshrink, F.hardshrink


def softmax(
    input: Tensor, use_cudnn: bool = False, name: str | None = None, axis: int = -1
) -> Tensor:
    """Exponentials that sum to one along `axis`."""
    return F.softmax(input, axis)


def leaky_relu(x: Tensor, alpha: float = 0.02, name: str | None = None) -> Tensor:
    """`x`, times `alpha` where it is negative."""
    return F.leaky_relu(x, alpha)


def brelu(x: Tensor, t_min: float = 0.0, t_max: float = 24.0, name: str | None = None) -> Tensor:
    """`x` held between two bounds."""
    return F.hardtanh(x, t_min, t_max)


def relu6(x: Tensor, threshold: float = 6.0, name: str | None = None) -> Tensor:
    """`x` held between 0 and `threshold`."""
    return F.hardtanh(x, 0.0, threshold)


def hard_sigmoid(
    x: Tensor, slope: float = 0.2, offset: float = 0.5, name: str | None = None
) -> Tensor:
    """`slope * x + offset`, held between 0 and 1."""
    return F.hardsigmoid(x, slope, offset)


def hard_swish(
    x: Tensor,
    threshold: float = 6.0,
    scale: float = 6.0,
    offset: float = 3.0,
    name: str | None = None,
) -> Tensor:
    """`x * relu6(x + offset, threshold) / scale`."""
    return x * relu6(x + offset, threshold) / scale


def swish(x: Tensor, beta: float = 1.0, name: str | None = None) -> Tensor:
    """`x * sigmoid(beta * x)`."""
    return x * F.sigmoid(x * beta)


def softshrink(x: Tensor, alpha: float | None = None) -> Tensor:
    """`x` moved towards zero by `alpha`, by default 0.5."""
    return F.softshrink(x, 0.5 if alpha is None else alpha)


_BY_NAME = {
    **{name: getattr(F, name) for name in F.activation.__all__},
    **{name: getattr(sampan, name) for name in ("abs", "exp", "log", "sqrt", "square", "stanh")},
    **{name: globals()[name] for name in __all__},
    "sigmoid": F.sigmoid,
    "tanh": F.tanh,
}


def activated(x: Tensor, act: str | None) -> Tensor:
    """`x` after the activation of this name, if there is one."""
    if act is None:
        return x
    if act not in _BY_NAME:
        raise ValueError(f"act: there is no activation {act!r}")
    return _BY_NAME[act](x)
