"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ops.creation import coordinates
from sampan.engine.ops.elementwise import cast, where
from sampan.engine.ops.matmul import matmul
from sampan.engine.ops.movement import squeeze, transpose, unsqueeze
from sampan.engine.ops.normalization import softmax
from sampan.nn.functional.common import dropout
from sampan.tensor.manipulation import known_extent, repeated
from sampan.tensor.postponing import postponable

__all__ = ["scaled_dot_product_attention"]


def swap_heads(x: Tensor) -> Tensor:
    """[batch, position, head, feature] to [batch, head, position, feature], or back."""
    return transpose(x, axes=(0, 2, 1, 3))


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    training: bool,
    scale: float | None = None,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor]:
    """The result and the weights of attention on [batch, head, position, feature] tensors."""
    scale = 1 / math.sqrt(known_extent(query, -1)) if scale is None else scale
    scores = matmul(query * scale, key, tx=False, ty=True)
    if mask is not None and mask.dtype is dtypes.bool_:
        scores = where(mask, scores, -math.inf)
    elif mask is not None:
        scores = scores + (mask if mask.dtype is scores.dtype else cast(mask, dtype=scores.dtype))
    if is_causal:
        seen = coordinates(scores, axis=-1) <= coordinates(scores, axis=-2)
        scores = where(seen, scores, -math.inf)
    weights = softmax(scores, axis=-1)
    if dropout_p and training:
        weights = dropout(weights, dropout_p)
    return matmul(weights, value, tx=False, ty=False), weights


@as_operator("flash_attn")
@postponable
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: Any = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """softmax(q k^T * scale + mask) v on [batch, position, head, feature]; batch is optional.

    A bool mask is true where attention is allowed. With `enable_gqa`, a run of query heads may
    share one head of keys and values.
    """
    what, inputs = "scaled_dot_product_attention", (query, key, value)
    if query.ndim not in (3, 4) or not query.ndim == key.ndim == value.ndim:
        shapes = [list(x.shape) for x in inputs]
        raise ValueError(f"{what}: needs three tensors of 3 or 4 dimensions, but got {shapes}")
    batched = query.ndim == 4
    q, k, v = (swap_heads(x if batched else unsqueeze(x, axes=(0,))) for x in inputs)
    heads, shared = known_extent(q, 1), known_extent(k, 1)
    if heads != shared:
        if not enable_gqa or not shared or heads % shared:
            raise ValueError(f"{what}: {heads} query heads do not fit {shared} key heads")
        k, v = (
            repeated(k, 1, heads // shared, interleave=True),
            repeated(v, 1, heads // shared, interleave=True),
        )
    result = swap_heads(attend(q, k, v, attn_mask, dropout_p, training, scale, is_causal)[0])
    return result if batched else squeeze(result, axes=(0,))
