"""Layer and RMS norms of the sum of an input, a bias and a residual."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.autocast import Precision
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.incubate.nn.functional._parts import plus, refuse

__all__ = ["fused_layer_norm", "fused_rms_norm", "fused_rms_norm_ext"]


def _normalized(
    x: Tensor, first: int, centred: bool, weight: Any, bias: Any, epsilon: float
) -> tuple[Tensor, Any, Tensor]:
    """The norm over the axes from `first` on, the mean, and the reciprocal deviation."""
    with Precision():
        rows = x.astype(dtypes.widened(x.dtype))
        axes, mean = list(range(x.ndim))[first:], None
        if centred:
            mean = rows.mean(axes, keepdim=True)
            rows = rows - mean
        scale = (rows.square().mean(axes, keepdim=True) + epsilon).rsqrt()
        rows = rows * scale
        if weight is not None:
            rows = rows * weight.astype(rows.dtype).reshape(x.shape[first:])
        if bias is not None:
            rows = rows + bias.astype(rows.dtype).reshape(x.shape[first:])
        return rows.astype(x.dtype), mean, scale


def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor | None]:
    """The RMS norm of `x + bias + residual`, and that sum if there is a residual."""
    refuse("fused_rms_norm", quant_scale=quant_scale > 0)
    total = plus(plus(x, bias), residual)
    out, _, _ = _normalized(total, begin_norm_axis, False, norm_weight, norm_bias, epsilon)
    return out, None if residual is None else total


def fused_rms_norm_ext(
    x: Tensor, scale: Tensor, epsilon: float = 1e-5, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The RMS norm over the last axis, and each row's reciprocal root mean square."""
    out, _, reciprocal = _normalized(x, -1, False, scale, None, epsilon)
    return out, reciprocal.flatten()


def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
    """The layer norm of `x + bias + residual_alpha * residual`, or with no weights the bare sum.

    Then come that sum if there is a residual, and each row's mean and reciprocal deviation.
    """
    refuse("fused_layer_norm", quant_scale=quant_scale > 0)
    total = plus(plus(x, bias), None if residual is None else residual * residual_alpha)
    out, mean, scale = _normalized(total, begin_norm_axis, True, norm_weight, norm_bias, epsilon)
    if norm_weight is None and norm_bias is None:
        out = total
    return out, None if residual is None else total, mean.flatten(), scale.flatten()
