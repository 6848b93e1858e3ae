import numpy as np
from scipy import special

import sampan.nn.functional as F
from table import Case

IGNORED = 2


def labels(d):
    drawn = d.integers(0, d.columns, d.rows)
    drawn[:2] = IGNORED, 0
    return drawn


def classes(d):
    return [d.normal() * 2, labels(d)]


def weighted_classes(d):
    return [*classes(d), d.uniform(0.5, 2, d.columns)]


def chances(d):
    return special.softmax(d.normal(), -1)


def pair(d):
    return [d.normal() * 2, d.normal()]


def binary(d):
    return [d.normal() * 3, d.integers(0, 17)]


def with_targets(name, function, expected, inputs, count=1):
    """A row whose targets are constants of the loss: they come second, as whole sixteenths."""

    def on_tensors(x, *more):
        return function(x, *(y.astype(x.dtype) / 16 for y in more[:count]), *more[count:])

    def on_arrays(x, *more):
        return expected(x, *(y / 16 for y in more[:count]), *more[count:])

    return Case(name, on_tensors, on_arrays, inputs)


def signs(d, *shape):
    return d.integers(0, 2, *shape) * 2 - 1


def chosen(x, label):
    return x[np.arange(len(x)), label]


def surprise(x, label):
    return -chosen(special.log_softmax(x, -1), label)


def soft_surprise(x, label):
    return -(special.log_softmax(x, -1) * label).sum(-1)


def kept_mean(loss, label, weight=None):
    weights = (label != IGNORED) * (1 if weight is None else weight[label])
    return np.average(loss, weights=weights)


def smoothed(x, label):
    return np.eye(x.shape[1])[label] * 0.8 + 0.2 / x.shape[1]


def pixels(d):
    height, width = d.pick((2, 3), (41, 43))
    return [d.normal(3, 7, height, width), d.integers(0, 7, 3, height, width)]


def pixel_choice(x, label):
    return -np.take_along_axis(x, label[:, None], 1)[:, 0]


def bce(p, y):
    return -y * np.log(p) - (1 - y) * np.log1p(-p)


def bce_logits(x, y, gain=1):
    return -gain * y * special.log_expit(x) - (1 - y) * special.log_expit(-x)


def focal(x, y, normalizer):
    p = special.expit(x)
    right = p * y + (1 - p) * (1 - y)
    return ((0.25 * y + 0.75 * (1 - y)) * (1 - right) ** 2 * bce_logits(x, y)).sum() / normalizer[0]


def dice(x, label):
    return (1 - 2 * chosen(x, label) / (x.sum(1) + 1 + 1e-5)).mean()


def cosine_embedding(a, b, y):
    cosine = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    return np.where(y == 1, 1 - cosine, np.maximum(cosine + 0.1, 0))


def triplet(a, p, n):
    near, far, other = (np.linalg.norm(x + 1e-6, 3, axis=1) for x in (a - p, a - n, p - n))
    return np.maximum(near - np.minimum(far, other) + 1, 0)


def multi_margin(x, label, weight):
    excess = np.maximum(1 + x - chosen(x, label)[:, None], 0) ** 2
    return weight[label] * (excess.sum(1) - 1) / x.shape[1]


def poisson(x, n):
    m = np.maximum(n, 1)
    return np.exp(x) - n * x + (n > 1) * (m * np.log(m) - m + np.log(2 * np.pi * m) / 2)


CASES = [
    Case("cross_entropy", F.cross_entropy, lambda x, y: surprise(x, y).mean(), classes),
    Case(
        "cross_entropy_ignoring",
        lambda x, y: F.cross_entropy(x, y, ignore_index=IGNORED),
        lambda x, y: kept_mean(surprise(x, y), y),
        classes,
    ),
    Case(
        "cross_entropy_weighted",
        lambda x, y, w: F.cross_entropy(x, y, w, IGNORED),
        lambda x, y, w: kept_mean(surprise(x, y), y, w),
        weighted_classes,
    ),
    Case(
        "cross_entropy_pixels",
        lambda x, y: F.cross_entropy(x, y, axis=1, reduction="none"),
        lambda x, y: pixel_choice(special.log_softmax(x, 1), y),
        pixels,
    ),
    Case(
        "cross_entropy_of_chances",
        lambda x, y: F.cross_entropy(x, y, use_softmax=False, reduction="sum"),
        lambda x, y: -np.log(chosen(x, y)).sum(),
        lambda d: [d.uniform(0.1, 1), labels(d)],
    ),
    with_targets(
        "cross_entropy_soft",
        lambda x, y, w: F.cross_entropy(x, y, w, soft_label=True),
        lambda x, y, w: np.average(soft_surprise(x, y), weights=y @ w),
        lambda d: [d.normal(), d.integers(1, 5), d.uniform(0.5, 2, d.columns)],
    ),
    Case(
        "cross_entropy_smoothed",
        lambda x, y: F.cross_entropy(x, y, ignore_index=IGNORED, label_smoothing=0.2),
        lambda x, y: kept_mean(soft_surprise(x, smoothed(x, y)), y),
        classes,
    ),
    Case(
        "softmax_with_cross_entropy",
        lambda x, y: F.softmax_with_cross_entropy(x, y, return_softmax=True),
        lambda x, y: (surprise(x, y[:, 0])[:, None], special.softmax(x, -1)),
        lambda d: [d.normal(), labels(d)[:, None]],
    ),
    Case(
        "nll_loss",
        lambda x, y, w: F.nll_loss(x, y, w, IGNORED),
        lambda x, y, w: kept_mean(-chosen(x, y), y, w),
        weighted_classes,
    ),
    Case("nll_loss_pixels", lambda x, y: F.nll_loss(x, y, reduction="none"), pixel_choice, pixels),
    Case(
        "label_smooth", F.label_smooth, lambda y: y * 0.9 + 0.1 / y.shape[1], lambda d: [chances(d)]
    ),
    Case(
        "label_smooth_prior",
        F.label_smooth,
        lambda y, prior: y * 0.9 + 0.1 * prior,
        lambda d: [chances(d), chances(d)[:1]],
    ),
    Case(
        "dice_loss",
        F.dice_loss,
        lambda x, y: dice(x, y[:, 0]),
        lambda d: [chances(d), labels(d)[:, None]],
    ),
    with_targets(
        "kl_div",
        lambda x, y: F.kl_div(x, y, "batchmean"),
        lambda x, y: (y * (np.log(y) - x)).sum() / len(x),
        lambda d: [d.normal() - 2, d.integers(1, 17)],
    ),
    with_targets(
        "kl_div_log_target",
        lambda x, y: F.kl_div(x, y, "none", True),
        lambda x, y: np.exp(y) * (y - x),
        binary,
    ),
    with_targets(
        "binary_cross_entropy",
        lambda p, y, w: F.binary_cross_entropy(p, y, w, "none"),
        lambda p, y, w: bce(p, y) * w,
        lambda d: [d.uniform(0.02, 0.98), d.integers(0, 17), d.normal(d.columns)],
    ),
    with_targets(
        "with_logits",
        F.binary_cross_entropy_with_logits,
        lambda x, y: bce_logits(x, y).mean(),
        binary,
    ),
    with_targets(
        "with_logits_pos_weight",
        lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, None, "none", w),
        bce_logits,
        lambda d: [*binary(d), d.integers(8, 48, d.columns)],
        count=2,
    ),
    with_targets(
        "sigmoid_focal_loss",
        F.sigmoid_focal_loss,
        focal,
        lambda d: [*binary(d), d.uniform(2, 3, 1)],
    ),
    with_targets(
        "log_loss",
        F.log_loss,
        lambda p, y: -y * np.log(p + 1e-4) - (1 - y) * np.log(1.0001 - p),
        lambda d: [d.uniform(0.02, 0.98), d.integers(0, 17)],
    ),
    Case(
        "soft_margin_loss",
        F.soft_margin_loss,
        lambda x, y: np.logaddexp(0, -x * y).mean(),
        lambda d: [d.normal(), signs(d)],
    ),
    Case(
        "multi_label_soft_margin_loss",
        lambda x, y: F.multi_label_soft_margin_loss(x, y, reduction="none"),
        lambda x, y: bce_logits(x, y).mean(1),
        lambda d: [d.normal(), d.integers(0, 2)],
    ),
    Case("mse_loss", F.mse_loss, lambda x, y: ((x - y) ** 2).mean(), pair),
    Case("square_error_cost", F.square_error_cost, lambda x, y: (x - y) ** 2, pair),
    Case("l1_loss", lambda x, y: F.l1_loss(x, y, "sum"), lambda x, y: abs(x - y).sum(), pair),
    Case(
        "smooth_l1_loss",
        lambda x, y: F.smooth_l1_loss(x, y, "none", 1.5, False),
        lambda x, y: special.huber(1.5, x - y) / 1.5,
        pair,
    ),
    Case(
        "poisson_nll_loss",
        lambda x, n: F.poisson_nll_loss(x, n, full=True, reduction="none"),
        poisson,
        lambda d: [d.normal(), d.integers(0, 6)],
    ),
    Case(
        "gaussian_nll_loss",
        F.gaussian_nll_loss,
        lambda x, y, v: ((np.log(v) + (x - y).T ** 2 / v) / 2).mean(),
        lambda d: [*pair(d), d.uniform(0.5, 2, d.rows)],
    ),
    Case(
        "margin_ranking_loss",
        lambda a, b, y: F.margin_ranking_loss(a, b, y, 0.3),
        lambda a, b, y: np.maximum(0.3 - y * (a - b), 0).mean(),
        lambda d: [*pair(d), signs(d)],
    ),
    Case(
        "hinge_embedding_loss",
        F.hinge_embedding_loss,
        lambda x, y: np.where(y == 1, x, np.maximum(1 - x, 0)).mean(),
        lambda d: [d.normal(), signs(d)],
    ),
    Case(
        "cosine_embedding_loss",
        lambda a, b, y: F.cosine_embedding_loss(a, b, y, -0.1, "none"),
        cosine_embedding,
        lambda d: [*pair(d), signs(d, d.rows)],
    ),
    Case(
        "multi_margin_loss",
        lambda x, y, w: F.multi_margin_loss(x, y, 2, weight=w, reduction="none"),
        multi_margin,
        weighted_classes,
    ),
    Case(
        "triplet_margin_loss",
        lambda *xs: F.triplet_margin_loss(*xs, p=3, swap=True, reduction="none"),
        triplet,
        lambda d: [*pair(d), d.normal()],
    ),
]
