"""What all initializers share."""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.generator import Generator, default_generator
from sampan.engine.eager.inplace import overwrite
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import Shape, TensorType
from sampan.engine.ops import elementwise
from sampan.framework.framework import in_dynamic_mode

_CONVOLUTIONS = [
    name for n in "123" for name in (f"conv{n}d", f"conv{n}d_transpose", f"conv_transpose{n}d")
]
_GAINS = {
    **dict.fromkeys(["linear", "sigmoid", *_CONVOLUTIONS], 1),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 0.75,
}


class Initializer:
    """Call one on a tensor to replace its values, outside autograd."""

    _seed = 0  # any other seed gives the same draw at each call

    def __call__(self, param: Tensor, block: Any = None) -> None:
        if in_dynamic_mode() or not getattr(param, "persistable", False):
            with Precision():
                self.forward(param, block)
            return
        from sampan.static.parameters import initializing

        with initializing(block), Precision():
            self.forward(param, block)

    def forward(self, var: Tensor, block: Any = None) -> None:
        """Write the initial values into `var`."""
        if not isinstance(var, Tensor):
            raise TypeError(f"{type(self).__name__}: expected a tensor, got {type(var).__name__}")
        values = self._values(var._type)
        if values.dtype is not var.dtype:
            values = elementwise.cast(values, dtype=var.dtype)
        overwrite(var, values)

    def _values(self, like: TensorType) -> Tensor:
        """A fresh tensor with the shape of `like`."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def _compute_fans(self, var: Tensor) -> tuple[int, int]:
        """`fans`, under the name that subclasses written for Paddle call."""
        return fans(var._type.shape)

    def _key(self) -> int:
        return Generator(self._seed).draw() if self._seed else default_generator.next_key()


def fans(shape: Shape) -> tuple[int, int]:
    """How many inputs feed an output, and how many outputs an input feeds."""
    if len(shape) <= 2:  # a linear layer's weight is [in, out]
        return (shape[0], shape[-1]) if shape else (1, 1)
    taps = math.prod(shape[2:])
    return shape[1] * taps, shape[0] * taps


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for a nonlinearity; `param` is the slope of a leaky ReLU."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: there is no gain for {nonlinearity!r}")
    return _GAINS[nonlinearity]
