"""PyTorch's forms of the network functions whose arguments or layouts differ in Paddle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.nn import functional as native
from sampan.tensor import matmul, softmax
from sampan.tensor.arguments import as_ints
from sampan.tensor.manipulation import swapped

__all__ = ["linear", "pad", "scaled_dot_product_attention", "softmax", "unfold"]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, for a weight of shape [out, in]."""
    product = matmul(input, weight, transpose_y=True)
    return product if bias is None else product + bias


def pad(
    input: Tensor, pad: Sequence[int] | Tensor, mode: str = "constant", value: float = 0.0
) -> Tensor:
    """`input` with borders, whose widths are listed in pairs from the last axis back."""
    widths = list(as_ints(pad))
    if mode == "constant":
        widths += [0] * (2 * input.ndim - len(widths))
        return native.pad(input, widths, mode, value, pad_from_left_axis=False)
    if input.ndim == len(widths) // 2 + 1:  # no batch axis
        return native.pad(input.unsqueeze(0), widths, mode).squeeze(0)
    return native.pad(input, widths, mode)


def unfold(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Every patch of [N, C, H, W] as a column."""
    return native.unfold(input, kernel_size, stride, padding, dilation)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Attention on [batch, head, position, feature]; the batch is optional."""
    q, k, v = (swapped(x, -3, -2) for x in (query, key, value))
    result = native.scaled_dot_product_attention(
        q, k, v, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
    return swapped(result, -3, -2)
