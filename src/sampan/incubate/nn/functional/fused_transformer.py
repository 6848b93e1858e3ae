"""The two blocks of a transformer, each with its dropout, residual and norm."""

from __future__ import annotations

from typing import Any

from sampan.engine.eager.tensor import Tensor
from sampan.incubate.nn.functional._parts import activated, plus, refuse
from sampan.nn import functional as F
from sampan.tensor import concat, matmul, stack
from sampan.tensor.postponing import known, postponable

__all__ = [
    "fused_bias_dropout_residual_layer_norm",
    "fused_dropout_add",
    "fused_feedforward",
    "fused_multi_head_attention",
]

_UPSCALE = "upscale_in_train"


def _norm(x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float) -> Tensor:
    return F.layer_norm(x, known(x.shape[-1:]), scale, bias, epsilon)


def fused_dropout_add(
    x: Tensor,
    y: Tensor,
    p: Any = 0.5,
    training: bool = True,
    mode: str = _UPSCALE,
    name: str | None = None,
) -> Tensor:
    """`dropout(x) + y`."""
    return F.dropout(x, p, training=training, mode=mode) + y


@postponable
def fused_bias_dropout_residual_layer_norm(
    x: Tensor,
    residual: Tensor,
    bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-5,
    training: bool = True,
    mode: str = _UPSCALE,
    name: str | None = None,
) -> Tensor:
    """`layer_norm(residual + dropout(x + bias))`."""
    total = fused_dropout_add(plus(x, bias), residual, dropout_rate, training, mode)
    return _norm(total, ln_scale, ln_bias, ln_epsilon)


@postponable
def fused_feedforward(
    x: Tensor,
    linear1_weight: Tensor,
    linear2_weight: Tensor,
    linear1_bias: Tensor | None = None,
    linear2_bias: Tensor | None = None,
    ln1_scale: Tensor | None = None,
    ln1_bias: Tensor | None = None,
    ln2_scale: Tensor | None = None,
    ln2_bias: Tensor | None = None,
    dropout1_rate: float = 0.5,
    dropout2_rate: float = 0.5,
    activation: str = "relu",
    ln1_epsilon: float = 1e-5,
    ln2_epsilon: float = 1e-5,
    pre_layer_norm: bool = False,
    training: bool = True,
    mode: str = _UPSCALE,
    ring_id: int = -1,
    add_residual: bool = True,
    name: str | None = None,
) -> Tensor:
    """Two linear layers round an activation. Norm 1 goes before them, or else norm 2 after."""
    refuse("fused_feedforward", ring_id=ring_id != -1)
    out = _norm(x, ln1_scale, ln1_bias, ln1_epsilon) if pre_layer_norm else x
    out = activated("fused_feedforward", F.linear(out, linear1_weight, linear1_bias), activation)
    out = F.dropout(out, dropout1_rate, training=training, mode=mode)
    out = F.linear(out, linear2_weight, linear2_bias)
    out = plus(
        F.dropout(out, dropout2_rate, training=training, mode=mode), x if add_residual else None
    )
    return out if pre_layer_norm else _norm(out, ln2_scale, ln2_bias, ln2_epsilon)


@postponable
def fused_multi_head_attention(
    x: Tensor,
    qkv_weight: Tensor,
    linear_weight: Tensor,
    pre_layer_norm: bool = False,
    pre_ln_scale: Tensor | None = None,
    pre_ln_bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    pre_ln_epsilon: float = 1e-5,
    qkv_bias: Tensor | None = None,
    linear_bias: Tensor | None = None,
    cache_kv: Tensor | None = None,
    attn_mask: Tensor | None = None,
    dropout_rate: float = 0.5,
    attn_dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-5,
    training: bool = True,
    mode: str = _UPSCALE,
    ring_id: int = -1,
    add_residual: bool = True,
    num_heads: int = -1,
    transpose_qkv_wb: bool = False,
    name: str | None = None,
) -> Any:
    """Self-attention on [batch, position, width]. With `cache_kv`, the longer cache comes too.

    `qkv_weight` is [3, heads, head width, width], or with `transpose_qkv_wb` [width, 3 * width].
    The cache is [2, batch, heads, position, head width].
    """
    refuse("fused_multi_head_attention", ring_id=ring_id != -1)
    if x.ndim != 3 or qkv_weight.ndim != (2 if transpose_qkv_wb else 4):
        raise ValueError(
            f"fused_multi_head_attention: an input of shape {list(x.shape)} and a qkv_weight of "
            f"shape {list(qkv_weight.shape)} do not have the axes that they should"
        )
    if transpose_qkv_wb and num_heads < 1:
        raise ValueError("fused_multi_head_attention: transpose_qkv_wb needs num_heads")
    weight = qkv_weight if transpose_qkv_wb else qkv_weight.flatten(0, 2).T
    heads = num_heads if transpose_qkv_wb else qkv_weight.shape[1]
    width = weight.shape[1] // (3 * heads)
    out = _norm(x, pre_ln_scale, pre_ln_bias, pre_ln_epsilon) if pre_layer_norm else x
    out = F.linear(out, weight, None if qkv_bias is None else qkv_bias.flatten())
    query, key, value = out.reshape([0, 0, 3, heads, width]).transpose([2, 0, 3, 1, 4]).unbind()
    if cache_kv is not None:
        key, value = concat([cache_kv[0], key], 2), concat([cache_kv[1], value], 2)
    if attn_mask is not None and not attn_mask.dtype.is_float:
        attn_mask = (attn_mask.astype(x.dtype) - 1) * 1e9
    shares = F.softmax(plus(matmul(query * width**-0.5, key, transpose_y=True), attn_mask))
    shares = F.dropout(shares, attn_dropout_rate, training=training, mode=mode)
    out = matmul(shares, value).transpose([0, 2, 1, 3]).flatten(2)
    out = F.linear(out, linear_weight, linear_bias)
    out = plus(
        F.dropout(out, dropout_rate, training=training, mode=mode), x if add_residual else None
    )
    out = out if pre_layer_norm else _norm(out, ln_scale, ln_bias, ln_epsilon)
    return out if cache_kv is None else (out, stack([key, value]))
