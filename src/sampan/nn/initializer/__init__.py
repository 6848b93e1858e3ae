"""Ways to give a parameter its first values."""

from __future__ import annotations

from sampan.lazy import also_called as _also_called
from sampan.nn.initializer.drawn import (
    KaimingNormal,
    KaimingUniform,
    MSRAInitializer,
    Normal,
    NormalInitializer,
    Orthogonal,
    TruncatedNormal,
    TruncatedNormalInitializer,
    Uniform,
    UniformInitializer,
    XavierInitializer,
    XavierNormal,
    XavierUniform,
)
from sampan.nn.initializer.fixed import Assign, Bilinear, Constant, ConstantInitializer, Dirac
from sampan.nn.initializer.initializer import Initializer, calculate_gain

NumpyArrayInitializer = Assign

_KINDS = ("assign", "bilinear", "constant", "dirac", "kaiming", "normal", "orthogonal", "uniform")
_also_called(__name__, *(f"{__name__}.{kind}" for kind in (*_KINDS, "xavier")))

_for_weights_and_biases: list[Initializer | None] = [None, None]


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """Override the layers' own defaults, but not a ParamAttr's; None brings them back."""
    for given in (weight_init, bias_init):
        if given is not None and not isinstance(given, Initializer):
            raise TypeError(f"set_global_initializer: {given!r} is not an initializer")
    _for_weights_and_biases[:] = weight_init, bias_init


def _global_initializer(is_bias: bool) -> Initializer | None:
    return _for_weights_and_biases[bool(is_bias)]
