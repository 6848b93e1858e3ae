"""Fractional max pooling as layers."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.nn.functional.fractional_pooling import fractional_maxima
from sampan.nn.layer.layers import Layer

__all__ = ["FractionalMaxPool2D", "FractionalMaxPool3D"]


class _FractionalMaxPool(Layer):
    _rank: int

    def __init__(
        self,
        output_size: Any,
        kernel_size: Any = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._output_size, self._kernel_size, self._random_u = output_size, kernel_size, random_u
        self._return_mask, self._name = return_mask, name

    def forward(self, x: Tensor) -> Any:
        bins = self._output_size, self._kernel_size, self._random_u
        return fractional_maxima(self._rank, x, *bins, self._return_mask)

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, return_mask={self._return_mask}"


class FractionalMaxPool2D(_FractionalMaxPool):
    """Fractional max pooling of images."""

    _rank = 2


class FractionalMaxPool3D(_FractionalMaxPool):
    """Fractional max pooling of volumes."""

    _rank = 3
