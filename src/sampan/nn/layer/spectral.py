"""Division of a weight by its largest singular value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor, detached
from sampan.engine.ops import elementwise, movement, rules
from sampan.nn.functional.norm import normalize
from sampan.nn.initializer import Normal
from sampan.nn.layer.layers import Layer
from sampan.nn.param_attr import ParamAttr

__all__ = ["SpectralNorm"]


def spectrally_normalized(
    weight: Tensor, vectors: Sequence[Tensor], dim: int, steps: int, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The divided weight, and the singular vectors (u, v) after `steps` of power iteration."""
    rows = movement.transpose(weight, axes=(dim, *(a for a in range(weight.ndim) if a != dim)))
    matrix = movement.reshape(rows, shape=(0, -1))
    # Copies, since a later call may refine the stored vectors before this one's backward pass.
    u, v = (elementwise.assign(detached(vector)) for vector in vectors)
    for _ in range(steps):
        v = normalize(u @ detached(matrix), axis=0, epsilon=eps)
        u = normalize(detached(matrix) @ v, axis=0, epsilon=eps)
    return weight / (u @ (matrix @ v)), u, v


class SpectralNorm(Layer):
    """Divides its input, a weight whose rows lie along `dim`, by its largest singular value."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        self._dim = rules.axis_index(dim, len(weight_shape))
        self._weight_shape, self._power_iters, self._eps = list(weight_shape), power_iters, eps
        attr, rows = ParamAttr(initializer=Normal(), trainable=False), weight_shape[dim]
        self.weight_u = self.create_parameter([rows], attr, dtype)
        self.weight_v = self.create_parameter([math.prod(weight_shape) // rows], attr, dtype)

    def forward(self, x: Tensor) -> Tensor:
        vectors = self.weight_u, self.weight_v
        return spectrally_normalized(x, vectors, self._dim, self._power_iters, self._eps)[0]
