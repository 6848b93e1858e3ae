"""Multi-head attention, with the caches that decoding step by step needs."""

from __future__ import annotations

from typing import Any, NamedTuple

from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops.creation import zeros_like
from sampan.engine.ops.elementwise import cast
from sampan.engine.ops.movement import concat, flatten, reshape
from sampan.nn.functional.attention import attend, swap_heads
from sampan.nn.layer.common import Linear
from sampan.nn.layer.layers import Layer
from sampan.tensor.manipulation import known_extent
from sampan.tensor.postponing import postponable

_MASKED = 1e9


def _convert_attention_mask(attn_mask: Tensor | None, dtype: Any) -> Tensor | None:
    """A mask to add to scores. A bool or integer one has 1 where attention is allowed."""
    dtype = dtypes.as_dtype(dtype)
    if attn_mask is None or attn_mask.dtype is dtype:
        return attn_mask
    if attn_mask.dtype.is_float:
        return cast(attn_mask, dtype=dtype)
    additive = (cast(attn_mask, dtype=dtypes.widened(dtype)) - 1) * _MASKED
    return cast(additive, dtype=dtype) if dtype.is_half else additive


@postponable
def _empty_cache(key: Tensor, heads: int, width: int) -> Tensor:
    return zeros_like(tensor_type((known_extent(key, 0), heads, 0, width), key.dtype))


class MultiHeadAttention(Layer):
    """Attention of several heads on [batch, position, feature] tensors."""

    class Cache(NamedTuple):
        """The keys and values so far, to which each call appends its own."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Keys and values that stand in for those of every call."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise AssertionError(
                f"MultiHeadAttention: embed_dim {embed_dim} does not split into {num_heads} heads"
            )
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.need_weights = need_weights
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(features, embed_dim, weight_attr, bias_attr)
            for features in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def _split_heads(self, x: Tensor) -> Tensor:
        if x.ndim != 3:
            raise ValueError(f"MultiHeadAttention: needs 3 dimensions, but got {list(x.shape)}")
        kept = x.shape[:2] if 0 in x._type.shape else (0, 0)
        return swap_heads(reshape(x, shape=(*kept, self.num_heads, self.head_dim)))

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, as [batch, head, position, feature]."""
        return self._split_heads(self.k_proj(key)), self._split_heads(self.v_proj(value))

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Any:
        """A `StaticCache` of the projections, or a `Cache`: empty, or of `key` and `value`."""
        if type is MultiHeadAttention.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is not None:
            return self.Cache(key, value)
        shape = (self.num_heads, self.head_dim)
        return self.Cache(_empty_cache(key, *shape), _empty_cache(key, *shape))

    def _prepare_qkv(self, query: Tensor, key: Tensor, value: Tensor, cache: Any = None) -> Any:
        q = self._split_heads(self.q_proj(query))
        k, v = cache if isinstance(cache, self.StaticCache) else self.compute_kv(key, value)
        if isinstance(cache, self.Cache):
            k, v = cache = self.Cache(concat(cache.k, k, axis=2), concat(cache.v, v, axis=2))
        return (q, k, v) if cache is None else (q, k, v, cache)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """The result; in a tuple with the weights if they are needed, and the new cache if any."""
        key, value = (query if x is None else x for x in (key, value))
        q, k, v, *caches = self._prepare_qkv(query, key, value, cache)
        mask = _convert_attention_mask(attn_mask, q.dtype)
        heads, weights = attend(q, k, v, mask, self.dropout, self.training)
        result = self.out_proj(flatten(swap_heads(heads), first=2, last=3))
        extras = [weights, *caches] if self.need_weights else caches
        return (result, *extras) if extras else result
