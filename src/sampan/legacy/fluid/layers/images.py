"""Functions of batches of images that make no parameters, beyond pooling and resizing."""

from __future__ import annotations

from typing import Any

from sampan import Tensor
from sampan.legacy.fluid.layers.activation import activated
from sampan.nn import functional as F
from sampan.nn.functional import maxout, pixel_shuffle, temporal_shift, unfold

__all__ = [
    "affine_channel", "affine_grid", "grid_sampler", "lrn", "maxout", "pixel_shuffle",
    "shuffle_channel", "temporal_shift", "unfold",
]  # fmt: skip


def lrn(
    input: Tensor,
    n: int = 5,
    k: float = 1.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Tensor:
    """`input / (k + alpha * s) ** beta`, where `s` sums the squares of `n` nearby channels."""
    return F.local_response_norm(input, n, alpha * n, beta, k, data_format)


def affine_channel(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    data_layout: str = "NCHW",
    name: str | None = None,
    act: str | None = None,
) -> Tensor:
    """Each channel times its `scale`, plus its `bias`."""
    shape = [-1] + [1] * (x.ndim - 2) * (data_layout == "NCHW")
    return activated(x * scale.reshape(shape) + bias.reshape(shape), act)


def shuffle_channel(x: Tensor, group: int, name: str | None = None) -> Tensor:
    """The channels of `group` groups, interleaved."""
    return F.channel_shuffle(x, group)


def affine_grid(theta: Tensor, out_shape: Any, name: str | None = None) -> Tensor:
    """The points that affine maps make of a regular grid."""
    return F.affine_grid(theta, out_shape)


def grid_sampler(x: Tensor, grid: Tensor, name: str | None = None) -> Tensor:
    """Bilinear samples at the points of `grid`."""
    return F.grid_sample(x, grid)
