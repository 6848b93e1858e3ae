"""What the fused functions share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sampan.engine.eager.autocast import following
from sampan.engine.eager.tensor import Tensor
from sampan.nn import functional as F


def _geglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return F.gelu(gate) * value


_ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "none": lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "geglu": _geglu,
    "swiglu": F.swiglu,
}


def activated(caller: str, x: Tensor, name: str | None) -> Tensor:
    """`x` through the activation that an argument names."""
    if name not in _ACTIVATIONS:
        raise ValueError(f"{caller}: the activation must be one of {[*_ACTIVATIONS]}, not {name!r}")
    return _ACTIVATIONS[name](x)


def plus(x: Tensor, bias: Tensor | None) -> Tensor:
    """`x` and a bias, if there is one."""
    return x if bias is None else x + following(bias, x)


def refuse(caller: str, **given: Any) -> None:
    """Refuse by name the first option that is in use."""
    for name, used in given.items():
        if used:
            raise NotImplementedError(f"{caller}: {name} is not supported")
