"""The functions of `compat`, which take PyTorch's arguments, and others with its defaults."""

import numpy as np
from scipy.special import softmax

import sampan as paddle
from sampan import compat
from table import Case

F = compat.nn.functional


def attended(x):
    return softmax(x @ x.mT / 2 + np.where(np.tri(x.shape[2]), 0, -np.inf), -1) @ x


def through_the_layer(x, packed, bias, out):
    layer = compat.nn.MultiheadAttention(8, 2, batch_first=True, dtype=x.dtype)
    vars(layer).update(in_proj_weight=packed, in_proj_bias=bias)  # inputs stand in for parameters
    vars(layer.out_proj).update(weight=out, bias=bias[:8])
    return layer(x, x, x, is_causal=True)


def by_heads(x, packed, bias, out):
    q, k, v = (x @ packed.T + bias).reshape(*x.shape[:2], 3, 2, 4).transpose(2, 0, 3, 1, 4)
    weights = softmax(q @ k.mT / 2 + np.where(np.tri(x.shape[1]), 0, -np.inf), -1)
    return (weights @ v).swapaxes(1, 2).reshape(x.shape) @ out.T + bias[:8], weights.mean(1)


CASES = [
    Case(
        "arrangements",
        lambda x: (
            compat.sort(x, dim=0, descending=True).values,
            compat.split(x, [2, 2, 1], dim=1)[1],
            x.split_with_sizes([1, 4], 1)[1],
            F.pad(x, (1, 2), value=3.0),
            F.unfold(x[None, None], (1, 5))[0],
        ),
        lambda x: (
            np.sort(x, 0)[::-1],
            x[:, 2:4],
            x[:, 1:],
            np.pad(x, [(0, 0), (1, 2)], constant_values=3),
            x.T,
        ),
        lambda d: [d.distinct(d.rows, 5)],
        gradients=1,
    ),
    Case(
        "linear",
        lambda x, w: (F.linear(x, w, w[0]), compat.slogdet(w)[1], paddle.softmax(x[None])),
        lambda x, w: (x @ w.T + w[0], np.linalg.slogdet(w)[1], softmax(x[None], 0)),
        lambda d: [d.normal(d.rows, 3), d.normal(3, 3) + 3 * np.eye(3)],
        gradients=1,
    ),
    Case(
        "attention",
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        attended,
        lambda d: [d.normal(1, 2, d.rows, 4)],
        gradients=1,
    ),
    Case(
        "order_statistics",
        lambda x: [
            f(x, 1).values for f in (compat.max, compat.min, compat.median, compat.nanmedian)
        ],
        lambda x: [np.sort(x, 1)[:, nth] for nth in (5, 0, 2, 2)],
        lambda d: [d.distinct(d.rows, 6)],
        gradients=1,
    ),
    Case(
        "multihead_attention",
        through_the_layer,
        by_heads,
        lambda d: [d.normal(2, d.rows, 8), d.normal(24, 8) / 3, d.normal(24), d.normal(8, 8)],
        gradients=1,
    ),
]
