"""Attention under the names and layouts of the FlashAttention kernels, and with sparse masks."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from sampan.engine.eager.autocast import as_operator
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ir import dtypes
from sampan.engine.ir.types import tensor_type
from sampan.engine.ops import creation, movement
from sampan.engine.ops.elementwise import cast, clip, tanh, where, widen
from sampan.engine.ops.indexing import Bounds, checked_index, put_along, take
from sampan.engine.ops.matmul import matmul
from sampan.engine.ops.normalization import softmax
from sampan.nn.attention import SDPBackend, sdpa_kernel  # noqa: F401
from sampan.nn.functional import common
from sampan.nn.functional.attention import attend, scaled_dot_product_attention, swap_heads
from sampan.nn.functional.loss import in_dtype_of
from sampan.tensor.arguments import IntLike, as_int
from sampan.tensor.manipulation import known_extent, repeated
from sampan.tensor.postponing import known, outlined_by, postponable
from sampan.tensor.reduction import logsumexp
from sampan.tensor.search import searchsorted

__all__ = [
    "flash_attention",
    "flash_attention_v3_varlen",
    "flash_attn_qkvpacked",
    "flash_attn_unpadded",
    "flash_attn_varlen_func",
    "flash_attn_varlen_qkvpacked",
    "flashmask_attention",
    "scaled_dot_product_attention",
    "sdp_kernel",
    "sparse_attention",
]

_TOKENS = Bounds("attention: a position", ValueError, wraps=False)


def sdp_kernel(
    enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True
) -> contextlib.AbstractContextManager[None]:
    """A block that chooses among GPU kernels; there is only one way here."""
    return contextlib.nullcontext()


def _refuse(what: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise NotImplementedError(f"{what}: {name} is not supported")


def _rate(what: str, dropout: float, training: bool, seed: Tensor | None, rng_name: str) -> float:
    """The dropout rate in force."""
    if dropout and training:
        _refuse(what, fixed_seed_offset=seed, rng_name=rng_name or None)
    return dropout if training else 0.0


def _by_head(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """[batch, head, position, feature] tensors, with keys and values for each query head."""
    if not query.ndim == key.ndim == value.ndim == 4:
        raise ValueError(f"attention: needs 4 dimensions, not {query.ndim, key.ndim, value.ndim}")
    heads = known_extent(query, 2)
    k, v = (_for_heads(swap_heads(x), heads) for x in (key, value))
    return swap_heads(query), k, v


def _for_heads(x: Tensor, heads: int) -> Tensor:
    shared = known_extent(x, 1)
    if not shared or heads % shared:
        raise ValueError(f"attention: {heads} query heads do not fit {shared} shared ones")
    return x if heads == shared else repeated(x, 1, heads // shared, interleave=True)


def _attend_where(
    qkv: tuple[Tensor, Tensor, Tensor],
    allowed: Tensor,
    scale: float | None = None,
    rate: float = 0.0,
    softcap: float = 0.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the weights and the scores' logsumexp. A query that sees nothing gets zeros."""
    q, k, v = qkv
    scale = 1 / math.sqrt(known_extent(q, -1)) if scale is None else scale
    scores = widen(matmul(q * scale, k, tx=False, ty=True))
    if softcap:
        scores = tanh(scores / softcap) * softcap
    sees = allowed.any(-1, keepdim=True)
    scores = where(sees, where(allowed, scores, -math.inf), 0)
    weights = in_dtype_of(where(sees, softmax(scores, axis=-1), 0), v)
    weights = common.dropout(weights, rate) if rate else weights
    totals = where(sees, logsumexp(scores, -1, True), math.inf)[..., 0]
    return matmul(weights, v, tx=False, ty=False), weights, totals


def _positions(count: int) -> Tensor:
    return creation.arange(0, 1, count=count, dtype=dtypes.int64)


def _within(allowed: Tensor, lead: Tensor, causal: bool, window: Any) -> Tensor:
    """`allowed`, narrowed by how far each key is ahead of its query. A width of -1 is no limit."""
    before, after = (window, window) if isinstance(window, int) else window
    after = 0 if causal else after
    allowed = allowed if before < 0 else allowed & (lead >= -before)
    return allowed if after < 0 else allowed & (lead <= after)


@as_operator("flash_attn")
@postponable
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Attention on [batch, position, head, feature], and its weights or None."""
    rate = _rate("flash_attention", dropout, training, fixed_seed_offset, rng_name)
    if not return_softmax:
        options: Any = {"dropout_p": rate, "is_causal": causal, "scale": softmax_scale}
        return scaled_dot_product_attention(query, key, value, **options), None
    result, weights = attend(*_by_head(query, key, value), None, rate, True, softmax_scale, causal)
    return swap_heads(result), weights


def _unpacked(qkv: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    queries = movement.flatten(qkv[..., :-2, :, :], first=-3, last=-2)
    return queries, qkv[..., -2, :, :], qkv[..., -1, :, :]


def flash_attn_qkvpacked(
    qkv: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`flash_attention` of [batch, position, query groups + 2, key heads, feature]."""
    rate = _rate("flash_attn_qkvpacked", dropout, training, fixed_seed_offset, rng_name)
    return flash_attention(*_unpacked(qkv), rate, causal, return_softmax)


# Sequences of many lengths, end to end


def _spans(offsets: Tensor, used: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Where each sequence starts, and its length."""
    offsets = cast(offsets, dtype=dtypes.int64)
    return offsets[:-1], offsets[1:] - offsets[:-1] if used is None else in_dtype_of(used, offsets)


def _padded(x: Tensor, starts: Tensor, lengths: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    """Tokens as [batch, longest, ...], and which of these are there."""
    room = tensor_type((longest + 1,), dtypes.int64)
    bounds = Bounds("attention: a length against max_seqlen", ValueError, wraps=False)
    there = _positions(longest) < checked_index(lengths, room, axis=0, bounds=bounds)[:, None]
    index = where(there, starts[:, None] + _positions(longest), 0)
    return take(x, index, axis=0, bounds=_TOKENS), there


def _ragged_outline(
    q: Tensor, k: Tensor, v: Tensor, queries: Any, keys: Any, *_: Any, **__: Any
) -> Any:
    shape = known_extent(queries[0], 0), known_extent(q, 1), as_int(queries[2]), as_int(keys[2])
    return q[..., :1] + v[:1, :1], creation.full(0, shape=shape, dtype=v.dtype), widen(q[..., 0]).T


@as_operator("flash_attn_unpadded")
@outlined_by(_ragged_outline)
def _ragged(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    queries: tuple[Tensor, Tensor, IntLike],
    keys: tuple[Tensor, Tensor, IntLike],
    causal: bool,
    window: Any = -1,
    **options: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    """`_attend_where` within each sequence of [token, head, feature] tensors.

    `queries` and `keys` give the starts, the lengths and the longest length. A sequence's last
    query stands at its last key.
    """
    tokens, (rows, columns) = known_extent(q, 0), (as_int(x[2]) for x in (queries, keys))
    (q, asks), (k, answers) = _padded(q, *queries[:2], rows), _padded(k, *keys[:2], columns)
    v = _padded(v, *keys[:2], columns)[0]
    lead = _positions(columns) - _positions(rows)[:, None] + (queries[1] - keys[1])[:, None, None]
    allowed = _within(asks[:, :, None] & answers[:, None], lead, causal, window)
    result, weights, totals = _attend_where(_by_head(q, k, v), allowed[:, None], **options)

    sequence = clip(searchsorted(queries[0], _positions(tokens), right=True) - 1, 0, tokens)
    start, length = (take(x, sequence, axis=0, bounds=_TOKENS) for x in queries[:2])
    step = _positions(tokens) - start
    there = (step >= 0) & (step < length)

    def end_to_end(x: Tensor) -> Tensor:
        flat = movement.flatten(swap_heads(x), first=0, last=1)
        picked = take(flat, where(there, sequence * rows + step, 0), axis=0, bounds=_TOKENS)
        return where(there[:, None, None], picked, 0)

    return end_to_end(result), weights, end_to_end(totals[..., None])[..., 0].T


def flash_attn_unpadded(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: IntLike,
    max_seqlen_k: IntLike,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Attention within the sequences that two lists of offsets cut from [token, head, feature]."""
    rate = _rate("flash_attn_unpadded", dropout, training, fixed_seed_offset, rng_name)
    spans = (*_spans(cu_seqlens_q), max_seqlen_q), (*_spans(cu_seqlens_k), max_seqlen_k)
    result, weights, _ = _ragged(query, key, value, *spans, causal, scale=scale, rate=rate)
    return result, weights if return_softmax else None


def flash_attn_varlen_qkvpacked(
    qkv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    varlen_padded: bool = True,
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`flash_attn_unpadded` of [token, query groups + 2, key heads, feature].

    With `varlen_padded`, each sequence takes up the room of the longest, in the result too.
    """
    rate = _rate("flash_attn_varlen_qkvpacked", dropout, training, fixed_seed_offset, rng_name)
    spans: Any = (*_spans(cu_seqlens_q), max_seqlen_q), (*_spans(cu_seqlens_k), max_seqlen_k)
    if varlen_padded:
        spans = [(creation.coordinates(n, axis=0) * room, n, room) for _, n, room in spans]
    queries, keys = spans
    result, weights, _ = _ragged(*_unpacked(qkv), queries, keys, causal, scale=scale, rate=rate)
    return result, weights if return_softmax else None


def flash_attention_v3_varlen(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: IntLike,
    max_seqlen_k: IntLike,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: Any = (-1, -1),
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
) -> tuple[Tensor, Tensor]:
    """`flash_attn_unpadded` with a window and a soft cap, and the logsumexp as [head, token]."""
    descales = {"q_descale": q_descale, "k_descale": k_descale, "v_descale": v_descale}
    _refuse("flash_attention_v3_varlen", qv=qv, **descales)
    queries = *_spans(cu_seqlens_q, seqused_q), max_seqlen_q
    keys = *_spans(cu_seqlens_k, seqused_k), max_seqlen_k
    result, _, totals = _ragged(
        query, key, value, queries, keys, causal, window_size, scale=softmax_scale, softcap=softcap
    )
    return result, totals


flash_attn_varlen_func = flash_attention_v3_varlen

# Masks in compressed forms


def _hidden_rows(edges: Tensor, row: Tensor, causal: bool) -> Tensor:
    """Which queries each key is hidden from, given the edges [batch, head, key, 1 to 4]."""
    form = causal, known_extent(edges, 3)
    if form not in ((True, 1), (True, 2), (False, 2), (False, 4)):
        raise ValueError(f"flashmask_attention: {form[1]} row indices do not fit {causal=}")
    past = [row >= cast(edges[:, :, None, :, i], dtype=dtypes.int64) for i in range(form[1])]
    if form == (False, 2):  # the rows from the first edge on, and those before the second
        return past[0] | ~past[1]
    hidden = past[0] if form[1] == 1 else past[0] & ~past[1]
    return hidden if causal else hidden | (past[2] & ~past[3])


@as_operator("flashmask_attention")
@postponable
def flashmask_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: Any = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
    block_mask: Tensor | None = None,
) -> Any:
    """Attention in which each key is hidden from ranges of queries, or from those far away."""
    what = "flashmask_attention"
    _refuse(what, block_mask=block_mask, return_seed_offset=return_seed_offset or None)
    if window_size is not None and startend_row_indices is not None:
        raise ValueError(f"{what}: window_size and startend_row_indices cannot both be given")
    rate = _rate(what, dropout, training, fixed_seed_offset, rng_name)
    qkv = _by_head(query, key, value)
    rows, columns = known_extent(query, 1), known_extent(key, 1)
    row = _positions(rows)[:, None]
    lead = _positions(columns) - row + (rows - columns)
    allowed = creation.full_like(lead, True, dtype=dtypes.bool_)
    if startend_row_indices is not None:
        edges = _for_heads(startend_row_indices, known_extent(query, 2))
        allowed = ~_hidden_rows(edges, row, bool(causal))
    allowed = _within(allowed, lead, causal, -1 if window_size is None else window_size)
    result, _, totals = _attend_where(qkv, allowed, softmax_scale, rate)
    return [swap_heads(result), totals] if return_softmax_lse else swap_heads(result)


@outlined_by(lambda query, *_, **__: query)
def sparse_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_csr_offset: Tensor,
    sparse_csr_columns: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Attention on [batch, head, position, feature] to the keys that a CSR pattern lists.

    Zeros in the masks, [batch, key] and [query, key], hide more. The scores are computed densely.
    """
    batch, heads, size, _ = known(query._type.shape)
    columns = checked_index(sparse_csr_columns, key, axis=2, bounds=_TOKENS)
    entries = movement.expand_like(creation.coordinates(columns, axis=2), columns)
    rows = searchsorted(cast(sparse_csr_offset[..., 1:], dtype=dtypes.int64), entries, right=True)
    # Entries past the last offset fall into one more row, which is dropped.
    listed = creation.full(0, shape=(batch, heads, (size + 1) * size), dtype=dtypes.int32)
    listed = put_along(listed, rows * size + columns, 1, axis=2, combine="set", bounds=_TOKENS)
    allowed = movement.reshape(listed, shape=(batch, heads, size + 1, size))[:, :, :size] == 1
    if key_padding_mask is not None:
        allowed = allowed & (key_padding_mask[:, None, None] != 0)
    if attn_mask is not None:
        allowed = allowed & (attn_mask != 0)
    return _attend_where((query, key, value), allowed)[0]
