"""Attention with PyTorch's arguments and weights."""

from __future__ import annotations

import math
from typing import Any

from sampan import nn
from sampan.compat.nn.functional import linear, pad
from sampan.compat.nn.layers import Linear
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import coordinates
from sampan.nn.functional.attention import attend, swap_heads
from sampan.tensor import concat, where


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    """A bool mask is true where attention is forbidden."""
    return (where(mask, -math.inf, 0.0) if mask.dtype is dtypes.bool_ else mask).astype(like.dtype)


class MultiheadAttention(nn.Layer):
    """Attention on [position, batch, feature], or with `batch_first` or no batch axis."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise AssertionError(f"{embed_dim} features do not divide into {num_heads} heads")
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        packed = self.kdim == self.vdim == embed_dim
        shapes = {"in": [3 * embed_dim, embed_dim], "q": [embed_dim, embed_dim]}
        shapes |= {"k": [embed_dim, self.kdim], "v": [embed_dim, self.vdim]}

        def add(name: str, wanted: bool, shape: list[int], is_bias: bool = False) -> None:
            setattr(
                self, name, self.create_parameter(shape, None if wanted else False, dtype, is_bias)
            )

        for part, shape in shapes.items():
            add(f"{part}_proj_weight", packed == (part == "in"), shape)
        for part, shape in shapes.items():
            add(f"{part}_proj_bias", bias and packed == (part == "in"), shape[:1], is_bias=True)
        for name in ("bias_k", "bias_v"):
            add(name, add_bias_kv, [1, 1, embed_dim])
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        if bias:
            nn.initializer.Constant()(self.out_proj.bias)
        if device is not None:
            self.to(device)

    def _projected(self, x: Tensor, nth: int) -> Tensor:
        """The queries, keys or values of [batch, position, feature], by head."""
        if self.in_proj_weight is None:
            weight, bias = (getattr(self, f"{'qkv'[nth]}_proj_{p}") for p in ("weight", "bias"))
        else:
            rows = slice(nth * self.embed_dim, (nth + 1) * self.embed_dim)
            weight = self.in_proj_weight[rows]
            bias = None if self.in_proj_bias is None else self.in_proj_bias[rows]
        x = linear(x, weight, bias)
        if nth and self.bias_k is not None:
            extra = self.bias_k if nth == 1 else self.bias_v
            x = concat([x, extra.expand_as(x[:, :1])], 1)
        if nth and self.add_zero_attn:
            x = pad(x, [0, 0, 0, 1])
        return swap_heads(x.reshape([0, 0, self.num_heads, self.head_dim]))

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        batched = query.ndim == 3

        def turned(x: Tensor) -> Tensor:
            return x if self.batch_first else x.transpose([1, 0, 2])

        inputs = [turned(x) if batched else x.unsqueeze(0) for x in (query, key, value)]
        q, k, v = (self._projected(x, nth) for nth, x in enumerate(inputs))
        if is_causal and attn_mask is None:
            asking, asked = (coordinates(x, axis=1).reshape([-1]) for x in inputs[:2])
            attn_mask = asked > asking.unsqueeze(1)
        mask = None if attn_mask is None else _additive(attn_mask, q)
        if mask is not None and mask.ndim == 3:
            mask = mask.unflatten(0, [-1, self.num_heads])
        if key_padding_mask is not None:
            padding = _additive(key_padding_mask, q).unsqueeze([-2, -2])
            mask = padding if mask is None else mask + padding
        if mask is not None and (added := (self.bias_k is not None) + self.add_zero_attn):
            mask = pad(mask, [0, added])
        result, weights = attend(q, k, v, mask, self.dropout, self.training)
        result = self.out_proj(swap_heads(result).flatten(2))
        weights = weights.mean(1) if average_attn_weights else weights
        result, weights = (turned(result), weights) if batched else (result[0], weights[0])
        return result, weights if need_weights else None
