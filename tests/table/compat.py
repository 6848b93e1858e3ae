"""The functions of `compat`, which take PyTorch's arguments, and others with its defaults."""

import numpy as np
from scipy.special import softmax

import sampan as paddle
from sampan import compat
from table import Case

F = compat.nn.functional


def attended(x):
    return softmax(x @ x.mT / 2 + np.where(np.tri(x.shape[2]), 0, -np.inf), -1) @ x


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
]
