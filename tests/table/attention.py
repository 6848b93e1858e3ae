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
]
