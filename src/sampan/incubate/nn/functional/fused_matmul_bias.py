"""A product, its bias and its activation."""

from __future__ import annotations

from sampan.engine.eager.tensor import Tensor
from sampan.incubate.nn.functional._parts import activated, plus, refuse
from sampan.tensor import matmul

__all__ = ["fused_bias_act", "fused_linear", "fused_linear_activation", "fused_matmul_bias"]


def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x @ y + bias`."""
    return plus(matmul(x, y, transpose_x, transpose_y), bias)


def fused_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    transpose_weight: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x @ weight + bias`."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight)


def fused_linear_activation(
    x: Tensor,
    y: Tensor,
    bias: Tensor,
    trans_x: bool = False,
    trans_y: bool = False,
    activation: str | None = None,
) -> Tensor:
    """`activation(x @ y + bias)`."""
    product = fused_matmul_bias(x, y, bias, trans_x, trans_y)
    return activated("fused_linear_activation", product, activation)


def fused_bias_act(
    x: Tensor,
    bias: Tensor | None = None,
    dequant_scales: Tensor | None = None,
    shift: Tensor | None = None,
    smooth: Tensor | None = None,
    act_method: str = "gelu",
    compute_dtype: str = "default",
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> Tensor:
    """`activation(x + bias)`; "geglu" and "swiglu" gate one half of each row by the other."""
    refuse(
        "fused_bias_act",
        dequant_scales=dequant_scales is not None,
        shift=shift is not None,
        smooth=smooth is not None,
        quant_scale=quant_scale > 0,
    )
    return activated("fused_bias_act", plus(x, bias), act_method)
