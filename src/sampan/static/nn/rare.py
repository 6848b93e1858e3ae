"""The less common layers that make their own parameters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import sampan as paddle
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import rules
from sampan.nn import functional as F
from sampan.nn.initializer import Normal
from sampan.nn.layer.spectral import spectrally_normalized
from sampan.nn.param_attr import ParamAttr
from sampan.static.nn.common import _check_groups, _each_axis, _Owner
from sampan.static.nn.pylayer import static_pylayer

__all__ = ["continuous_value_model", "deform_conv2d", "nce", "row_conv", "spectral_norm"]


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    num_filters: int,
    filter_size: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int | None = 1,
    deformable_groups: int = 1,
    im2col_step: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    name: str | None = None,
) -> Tensor:
    """`vision.ops.deform_conv2d` with new filters."""
    owner, groups = _Owner("deformable_conv", name, x.dtype), groups or 1
    channels, kernel = owner.channels(x, "NC"), _each_axis(filter_size, 2)
    _check_groups(owner, channels, num_filters, groups)
    initializer = Normal(0.0, math.sqrt(2 / (channels * math.prod(kernel))))
    weight = owner.weight([num_filters, channels // groups, *kernel], weight_attr, initializer)
    bias = owner.bias([num_filters], bias_attr)
    options = stride, padding, dilation, deformable_groups, groups, mask
    return paddle.vision.ops.deform_conv2d(x, offset, weight, bias, *options)


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Tensor:
    """A weight over its largest singular value, found by `power_iters` from a fixed start."""
    owner = _Owner("spectral_norm", name, weight.dtype)
    shape, dim = owner.known(weight, slice(None)), rules.axis_index(dim, weight.ndim)
    attr = ParamAttr(initializer=Normal(), trainable=False)
    vectors = [owner.weight([n], attr) for n in (shape[dim], math.prod(shape) // shape[dim])]
    return spectrally_normalized(weight, vectors, dim, power_iters, eps)[0]


def row_conv(
    input: Tensor, future_context_size: int, param_attr: Any = None, act: str | None = None
) -> Tensor:
    """For [batch, time, features], each feature's weighted sum over this step and the next few."""
    if input.ndim != 3 or future_context_size < 0:
        raise ValueError(
            f"row_conv: expected a padded [batch, time, features] and a context of at least 0, but "
            f"got {list(input.shape)} and {future_context_size}"
        )
    owner = _Owner("row_conv", None, input.dtype)
    features = owner.channels(input, "NLC")
    filters = owner.weight([future_context_size + 1, features], param_attr).t().unsqueeze(1)
    padding = [0, future_context_size]
    result = F.conv1d(input, filters, padding=padding, groups=features, data_format="NLC")
    return owner.activated(result, act)


def _noise(sampler: str, classes: int, custom: Any) -> np.ndarray:
    """The chance of each class to be drawn as a negative."""
    if sampler == "uniform":
        weights = np.ones(classes)
    elif sampler == "log_uniform":
        weights = np.log1p(1 / np.arange(1, classes + 1))
    elif sampler == "custom_dist":
        weights = np.asarray(() if custom is None else custom, np.float64)
        if weights.shape != (classes,) or not (weights >= 0).all() or not weights.any():
            raise ValueError(f"nce: custom_dist must have a chance for each of {classes} classes")
    else:
        raise ValueError(f"nce: sampler {sampler!r} is not uniform, log_uniform or custom_dist")
    return weights / weights.sum()


def nce(
    input: Tensor,
    label: Tensor,
    num_total_classes: int,
    sample_weight: Tensor | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    num_neg_samples: int | None = None,
    name: str | None = None,
    sampler: str = "uniform",
    custom_dist: Any = None,
    seed: int = 0,
    is_sparse: bool = False,
) -> Tensor:
    """The [batch, 1] noise-contrastive loss of a new classifier. A row may have several labels."""
    if input.ndim != 2 or label.ndim not in (1, 2):
        raise ValueError(f"nce: expected two matrices, but got {input._type} and {label._type}")
    owner, draws = _Owner("nce", name, input.dtype), num_neg_samples or 10
    weight = owner.weight([num_total_classes, owner.channels(input, "NC")], param_attr)
    bias = owner.bias([num_total_classes, 1], bias_attr)
    chances = _noise(sampler, num_total_classes, custom_dist)
    expected = paddle.to_tensor((chances * draws)[:, None], input.dtype)

    def odds(classes: Tensor) -> tuple[Tensor, Tensor]:
        """How much the model, and how much the noise, speaks for some classes."""
        logits = (F.embedding(classes, weight, sparse=is_sparse) * input.unsqueeze(1)).sum(
            2, keepdim=True
        )
        logits = logits if bias is None else logits + F.embedding(classes, bias)
        return F.sigmoid(logits), F.embedding(classes, expected)

    dice = paddle.uniform([paddle.shape(input)[0], draws], "float64", 0.0, 1.0, seed)
    negatives = paddle.searchsorted(paddle.to_tensor(chances.cumsum()[:-1]), dice, right=True)
    model, noise = odds(label.unsqueeze(1) if label.ndim == 1 else label)
    cost = paddle.log1p(noise / model).sum(1)
    model, noise = odds(negatives)
    cost = cost + paddle.log1p(model / noise).sum(1)
    cost = cost if sample_weight is None else cost * sample_weight.reshape([-1, 1])
    return cost / (draws + 1)


def continuous_value_model(input: Tensor, cvm: Tensor, use_cvm: bool = True) -> Tensor:
    """Rows that start with counts of shows and clicks, which become logarithms or are dropped.

    The "gradient" of those two columns is `cvm`, the new counts, as a parameter server wants it.
    """

    def forward(x: Tensor) -> Tensor:
        shows, clicks = paddle.log1p(x[:, :1]), paddle.log1p(x[:, 1:2])
        return paddle.concat([shows, clicks - shows, x[:, 2:]], 1) if use_cvm else x[:, 2:]

    return static_pylayer(
        forward, [input], lambda g: paddle.concat([cvm, g[:, 2:] if use_cvm else g], 1)
    )
