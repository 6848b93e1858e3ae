import numpy as np
from scipy import special

import sampan.nn.functional as F
from table import Case


def inputs(d, shared=4):
    queries, keys, features = d.pick((3, 4, 2), (37, 45, 24))
    return [
        d.normal(2, queries, 4, features),
        d.normal(2, keys, shared, features),
        d.normal(2, keys, shared, features + 1),
    ]


def attention(q, k, v, bias=0.0):
    k, v = (x.repeat(q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = np.einsum("bqhf,bkhf->bhqk", q, k) / np.sqrt(q.shape[-1]) + bias
    return np.einsum("bhqk,bkhf->bqhf", special.softmax(scores, -1), v)


def only(allowed):
    return np.where(allowed, 0, -np.inf)


def with_bias(d):
    q, k, v = inputs(d)
    return [q, k, v, d.normal(2, 1, q.shape[1], k.shape[1])]


def with_mask(d):
    *qkv, bias = with_bias(d)
    return [*qkv, bias >= np.median(bias, -1, keepdims=True)]


def ragged(d):
    asks, answers = d.pick(([2, 1, 3], [3, 2, 3]), ([20, 1, 13], [25, 9, 13]))
    shapes = (sum(asks), 4, 3), (sum(answers), 2, 3), (sum(answers), 2, 3)
    return [*(d.normal(*s) for s in shapes), np.cumsum([0, *asks]), np.cumsum([0, *answers])]


def each_causally(q, k, v, asks, answers):
    pieces = np.split(q, asks[1:-1]), np.split(k, answers[1:-1]), np.split(v, answers[1:-1])
    results = [
        attention(q[None], k[None], v[None], only(np.tri(len(q), len(k), len(k) - len(q))))[0]
        for q, k, v in zip(*pieces, strict=True)
    ]
    return np.concatenate(results)


def with_hidden_rows(d):
    q, k, v = inputs(d)
    edges = np.sort(d.integers(0, q.shape[1] + 1, 2, 1, k.shape[1], 4), -1)[..., [2, 3, 0, 1]]
    edges[:, :, 0] = 0  # each query sees the first key
    return [q, k, v, edges]


def outside_ranges(q, k, v, edges):
    a, b, c, d = (edges[:, :, None, :, i] <= np.arange(q.shape[1])[:, None] for i in range(4))
    return attention(q, k, v, only(~(a & ~b | c & ~d)))


def with_band(d):
    """Each query sees its own key and the next, around the end."""
    size = d.pick(3, 21)
    columns = (np.arange(size)[:, None] + [0, 1]).ravel() % size
    pattern = [np.tile(x, (2, 2, 1)) for x in (np.arange(size + 1) * 2, columns)]
    return [*(d.normal(2, 2, size, 3) for _ in "qkv"), *pattern]


def banded(q, k, v, *pattern):
    own = np.eye(q.shape[2])
    bias = only(own + np.roll(own, 1, 1))
    return attention(*(x.swapaxes(1, 2) for x in (q, k, v)), bias).swapaxes(1, 2)


CASES = [
    Case("biased", F.scaled_dot_product_attention, attention, with_bias),
    Case(
        "masked",
        F.scaled_dot_product_attention,
        lambda q, k, v, mask: attention(q, k, v, only(mask)),
        with_mask,
    ),
    Case(
        "causal_with_shared_heads",
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
        lambda q, k, v: attention(q, k, v, only(np.tri(q.shape[1], k.shape[1]))),
        lambda d: inputs(d, shared=2),
    ),
    Case(
        "packed",
        lambda qkv: F.flash_attn_qkvpacked(qkv)[0],
        lambda x: attention(x[:, :, :2].reshape(2, -1, 4, 3), x[:, :, 2], x[:, :, 3]),
        lambda d: [d.normal(2, d.rows, 4, 2, 3)],
    ),
    Case(
        "ragged",
        lambda *xs: F.flash_attention_v3_varlen(*xs, 20, 25, causal=True)[0],
        each_causally,
        ragged,
    ),
    Case(
        "unpadded",
        lambda *xs: F.flash_attention.flash_attn_unpadded(*xs, 20, 25, 3**-0.5, causal=True)[0],
        each_causally,
        ragged,
        gradients=1,
    ),
    Case(
        "ragged_and_packed",
        lambda x, ends: F.flash_attn_varlen_qkvpacked(
            x, ends, ends, 200, 200, 0.5, causal=True, varlen_padded=False
        )[0],
        lambda x, ends: each_causally(x[:, 0], x[:, 1], x[:, 2], ends, ends),
        lambda d: [d.normal(d.rows, 3, 2, 4), np.array([0, 1, d.rows])],
        gradients=1,
    ),
    Case("hidden_rows", F.flashmask_attention, outside_ranges, with_hidden_rows),
    Case("sparse", F.sparse_attention, banded, with_band),
]
