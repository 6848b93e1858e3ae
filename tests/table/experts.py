"""Tokens that go to the experts of a mixture, and come back."""

import numpy as np

import sampan.nn.functional as F
from table import Case


def there_and_back(x, probs, routes):
    count = x.shape[0]
    tokens, rowmap, weights, _ = F.moe_permute(x, None, routes, probs, 3, [count] * 3, 4)
    return F.moe_unpermute(
        tokens**2, rowmap, routes, weights, count, 3, using_weighted_combine=True
    )


def routed(d):
    routes = (np.arange(d.rows)[:, None] + [0, 1]) % 4 - 1  # -1 is a choice that is not made
    return [d.normal(), d.uniform(0, 1, d.rows, 2), routes]


CASES = [
    Case(
        "there_and_back",
        there_and_back,
        lambda x, probs, routes: (x**2 * (used := probs * (routes >= 0)).sum(1)[:, None], used),
        routed,
        gradients=1,
    )
]
