import numpy as np
from scipy import special

import sampan.nn.functional as F
from table import Case


def tree(d):
    return [d.normal(), d.integers(0, 11, d.rows), d.normal(10, d.columns) / 4, d.normal(10, 1)]


def hsigmoid(x, labels, weight, bias):
    logits, losses = x @ weight.T + bias.T, np.zeros((len(x), 1))
    for n, node in enumerate(labels + 11):
        for _ in range(4):
            node, turn = divmod(node, 2)
            losses[n] += np.logaddexp(0, logits[n, node - 1] * (1 - 2 * turn) if node else 0)
    return losses


def clusters(d):
    shapes = (d.columns, 5), (5,), (d.columns, 2), (2, 3), (d.columns, 1), (1, 4)
    return [d.normal(), np.arange(d.rows) * 4 % 10, *(d.normal(*s) / 4 for s in shapes)]


def adaptive(x, labels, weight, bias, *tails):
    head = special.log_softmax(x @ weight + bias, 1)
    rest = [special.log_softmax(x @ tails[2 * i] @ tails[2 * i + 1], 1) for i in (0, 1)]
    every = np.hstack([head[:, :3], rest[0] + head[:, 3:4], rest[1] + head[:, 4:]])
    return (own := every[np.arange(len(x)), labels]), -own.mean()


def arcface(cosines, labels):
    own = np.arange(cosines.shape[1]) == labels[:, None]
    scores = 8 * np.where(own, np.cos(1.1 * np.arccos(cosines) + 0.4) - 0.2, cosines)
    return -special.log_softmax(scores, 1)[own].mean(), special.softmax(scores, 1)


def label_lists(d):
    labels = d.integers(0, d.columns)
    labels[np.arange(d.rows), np.arange(d.rows) % 4] = -1
    return [d.normal(), labels]


def multi_label_margin(x, labels):
    lists = [row[: list(row).index(-1)] for row in labels]
    gaps = [np.delete(row, own) - row[own, None] for row, own in zip(x, lists, strict=True)]
    return np.array([np.maximum(gap + 1, 0).sum() for gap in gaps]) / x.shape[1]


def npair(anchor, positive, labels):
    alike = labels[:, None] == labels
    log_probs = special.log_softmax(anchor @ positive.T, 1)
    penalty = (anchor**2 + positive**2).sum(1).mean() * 0.1 / 4
    return penalty - ((log_probs * alike).sum(1) / alike.sum(1)).mean()


CASES = [
    Case("hsigmoid_loss", lambda x, y, *w: F.hsigmoid_loss(x, y, 11, *w), hsigmoid, tree),
    Case(
        "adaptive_log_softmax",
        lambda x, y, w, b, *t: F.adaptive_log_softmax_with_loss(
            x, y, w, [t[:2], t[2:]], [3, 6, 10], b
        ),
        adaptive,
        clusters,
    ),
    Case(
        "margin_cross_entropy",
        lambda *xs: F.margin_cross_entropy(*xs, 1.1, 0.4, 0.2, 8, return_softmax=True),
        arcface,
        lambda d: [d.uniform(-0.9, 0.9), d.integers(0, d.columns, d.rows)],
    ),
    Case(
        "multi_label_margin_loss",
        lambda *xs: F.multi_label_margin_loss(*xs, "none"),
        multi_label_margin,
        label_lists,
    ),
    Case(
        "npair_loss",
        lambda *xs: F.npair_loss(*xs, 0.1),
        npair,
        lambda d: [d.normal() / 4, d.normal() / 4, d.integers(0, 2, d.rows)],
    ),
    Case(
        "pairwise_distance",
        lambda x, y: F.pairwise_distance(x, y, 3),
        lambda x, y: np.linalg.norm(x - y + 1e-6, 3, 1),
        lambda d: [d.normal(), d.normal()],
    ),
]
