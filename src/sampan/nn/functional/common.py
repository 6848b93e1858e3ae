"""Linear maps, dropout and cosine similarity."""

from __future__ import annotations

import numbers
from typing import Any

from sampan.engine.eager.autocast import as_operator, following
from sampan.engine.eager.generator import default_generator
from sampan.engine.eager.inplace import modify
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir.types import Shape
from sampan.engine.ops import creation, elementwise, movement, reduction
from sampan.engine.ops.matmul import linear as affine
from sampan.engine.ops.matmul import matmul
from sampan.framework.framework import by_phase
from sampan.nn.functional import spatial
from sampan.nn.functional.loss import label_smooth  # noqa: F401
from sampan.nn.functional.padding import *  # noqa: F403  Paddle keeps these here
from sampan.nn.functional.resize import *  # noqa: F403
from sampan.tensor.arguments import as_ints
from sampan.tensor.variants import aliased

__all__ = [
    "alpha_dropout",
    "bilinear",
    "cosine_similarity",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
    "linear",
]

_SELU_FLOOR = -1.7580993408473766  # the limit of SELU at minus infinity
_DROPOUT_MODES = ("upscale_in_train", "downscale_in_infer")


@aliased
def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """x @ weight + bias, for a weight of shape [in, out]."""
    if bias is not None and x._type.ndim > 1 and weight._type.ndim > 1:
        return affine(x, weight, bias)
    return x @ weight if bias is None else (y := x @ weight) + following(bias, y)


@as_operator("bilinear_tensor_product")
def bilinear(
    x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """For each row and each output i, x1 @ weight[i] @ x2 + bias[i]."""
    if (x1.ndim, x2.ndim) != (2, 2) or weight.shape[1:] != [x1.shape[1], x2.shape[1]]:
        raise ValueError(
            f"bilinear: inputs {list(x1.shape)} and {list(x2.shape)} do not fit a weight of shape "
            f"{list(weight.shape)}"
        )
    terms = matmul(x1, weight, tx=False, ty=False) * x2
    y = movement.transpose(reduction.sum_(terms, axes=(2,), keepdim=False), axes=(1, 0))
    return elementwise.assign(y) if bias is None else y + bias


@aliased
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-08) -> Tensor:
    """The dot product along `axis`, over the product of the norms or `eps` if that is larger."""
    a, b = elementwise.widen(x1), elementwise.widen(x2)
    products = a * b
    dot, first, second = (
        reduction.sum_(movement.expand_like(terms, products), axes=(axis,), keepdim=False)
        for terms in (products, elementwise.square(a), elementwise.square(b))
    )
    y = dot * elementwise.rsqrt(elementwise.maximum(first * second, eps * eps))
    return elementwise.cast(y, dtype=x1.dtype) if a is not x1 and b is not x2 else y


def _probability(caller: str, p: Any) -> float:
    if type(p) is not float and not isinstance(p, numbers.Real):
        raise TypeError(f"{caller}: p must be a number, but got {p!r}")
    if not 0 <= float(p) <= 1:
        raise ValueError(f"{caller}: p must be between 0 and 1, but got {p}")
    return float(p)


def _shared_axes(x: Tensor, axis: Any) -> Shape:
    """The axes along which one draw serves all elements, if the mask varies along `axis`."""
    axes = as_ints(axis, "dropout: an axis")
    if not all(0 <= a < x.ndim for a in axes):
        raise ValueError(f"dropout: axis {axis} is outside the range [0, {x.ndim})")
    return tuple(a for a in range(x.ndim) if a not in axes)


@aliased
def dropout(
    x: Tensor,
    p: Any = 0.5,
    axis: Any = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Zero elements with probability `p`; with `axis`, the mask varies along those axes only.

    `mode` says whether training divides by 1 - p, or inference multiplies by it.
    """
    if mode not in _DROPOUT_MODES:
        raise ValueError(f"dropout: the mode must be one of {_DROPOUT_MODES}, not {mode!r}")
    if isinstance(p, Tensor):
        p = movement.reshape(p, shape=())
    elif (p := _probability("dropout", p)) == 0:
        return x
    if inplace:
        return modify(x, dropout, p, axis, training, False, mode)
    upscales = mode == "upscale_in_train"

    def keep_all() -> Tensor:
        return elementwise.assign(x) if upscales else x * (1 - p)

    if not training:
        return keep_all()
    gain = 1 / (1 - p) if upscales and (isinstance(p, Tensor) or p < 1) else 1.0
    shared = () if axis is None else _shared_axes(x, axis)
    key = default_generator.next_key()
    return by_phase(lambda: creation.dropout(x, key, p, gain, shared_axes=shared), keep_all)


def _drop_channels(rank: int, x: Tensor, p: float, training: bool, data_format: str) -> Tensor:
    spatial.require_rank(f"dropout{rank}d", x, rank + 2)
    last = spatial.is_channels_last(f"dropout{rank}d", data_format, rank)
    return dropout(x, p, (0, rank + 1 if last else 1), training)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zero whole channels of [N, C, L] or [C, L] sequences."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: the input must have 2 or 3 dimensions, not {input.ndim}")
    return dropout(input, p, range(input.ndim - 1), training, inplace)


def dropout2d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Zero whole channels of images."""
    return _drop_channels(2, x, p, training, data_format)


def dropout3d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Zero whole channels of volumes."""
    return _drop_channels(3, x, p, training, data_format)


def _drop_to_floor(x: Tensor, p: float, training: bool, shared: Shape) -> Tensor:
    p = _probability("alpha_dropout", p)
    if not training or p == 0:
        return x
    # With this gain and shift, a mean of 0 and a variance of 1 are kept.
    gain = 0.0 if p == 1 else ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5
    key = default_generator.next_key()

    def drop() -> Tensor:
        above = creation.dropout(x - _SELU_FLOOR, key, p, gain, shared_axes=shared)
        return above + gain * _SELU_FLOOR * (1 - p)

    return by_phase(drop, lambda: x)


def alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """Dropout that keeps the mean and the variance of SELU's outputs."""
    return _drop_to_floor(x, p, training, ())


def feature_alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    if x.ndim < 2:
        raise ValueError(f"feature_alpha_dropout: needs 2 or more dimensions, not {list(x.shape)}")
    return _drop_to_floor(x, p, training, tuple(range(2, x.ndim)))
