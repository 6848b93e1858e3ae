"""Activations of the stored values, and attention between the pairs that a mask stores."""

from __future__ import annotations

import math

from sampan import tensor as T
from sampan.engine.eager.tensor import Tensor
from sampan.engine.ops import rules
from sampan.geometric.math import reduce_rows, rows_at
from sampan.nn import functional as F
from sampan.sparse.binary import masked_matmul, matmul
from sampan.sparse.tensor import coalesced, sparse_only
from sampan.sparse.unary import on_values
from sampan.tensor.postponing import known, postponable

relu = on_values("relu", F.relu)
relu6 = on_values("relu6", F.relu6)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`leaky_relu` of each stored value."""
    x = sparse_only("sparse.leaky_relu", x)
    return x._with(F.leaky_relu(x._values, negative_slope))


@postponable
def _softmax_by_key(values: Tensor, keys: Tensor) -> Tensor:
    groups, count = T.searchsorted(keys.sort(), keys), known(keys.shape)[0]

    def shared(x: Tensor, how: str) -> Tensor:
        return rows_at("softmax", reduce_rows("softmax", x, groups, count, how), groups)

    weights = (values - shared(values.detach(), "max")).exp()
    return weights / shared(weights, "sum")


def softmax(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The softmax of the values that are stored along `axis`; the others count as -inf."""
    x = sparse_only("sparse.softmax", x)
    x = x if x._is_csr else coalesced(x)
    axis, rank = rules.axis_index(axis, x.ndim), len(x._extents)
    if axis >= rank:
        return x._with(F.softmax(x._values, axis - rank + 1))
    return x._with(_softmax_by_key(x._values, x._keys([a for a in range(rank) if a != axis])))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: Tensor,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Attention on [batch, heads, length, width], for a mask of [batch * heads, length, length].

    A zero in `key_padding_mask`, [batch, length], or `attn_mask`, [length, length], hides a pair.
    """
    if query.ndim != 4:
        raise ValueError(f"sparse.attention: query must have 4 dimensions, not {list(query.shape)}")
    scaled = query.flatten(0, 1) / math.sqrt(query.shape[-1])
    scores = masked_matmul(scaled, key.flatten(0, 1).mT, sparse_mask)
    heads, rows, columns = scores._indices
    values = scores._values
    for mask, lines in ((key_padding_mask, heads // query.shape[1]), (attn_mask, rows)):
        if mask is not None:
            values = T.where(mask[lines, columns] == 0, -math.inf, values)
    return matmul(softmax(scores._with(values)), value.flatten(0, 1)).unflatten(0, query.shape[:2])
