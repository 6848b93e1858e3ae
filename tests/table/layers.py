"""Linear maps, lookups and norms."""

import numpy as np

import sampan as paddle
import sampan.nn.functional as F
from table import Case


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def along(values, x, axis):
    return values.reshape([-1 if a == axis % x.ndim else 1 for a in range(x.ndim)])


def affine(y, w, b, axis):
    return y * along(w, y, axis) + along(b, y, axis)


def with_weights(small, large, axis):
    def inputs(d):
        shape = d.pick(small, large)
        return d.normal(*shape) * 2 + 3, d.normal(shape[axis]), d.normal(shape[axis])

    return inputs


def batch_norm(layout, small, large):
    axis = layout.index("C")
    others = tuple(a for a in range(len(small)) if a != axis)

    def actual(x, w, b):
        mean, variance = paddle.zeros(w.shape, w.dtype), paddle.ones(w.shape, w.dtype)
        return F.batch_norm(x, mean, variance, w, b, training=True, data_format=layout)

    return Case(
        f"batch_norm_{layout}_{large[axis]}",
        actual,
        lambda x, w, b: affine(standardised(x, others), w, b, axis),
        with_weights(small, large, axis),
    )


def grouped(x, groups):
    return standardised(x.reshape(len(x), groups, -1), 2).reshape(x.shape)


def damped(x, size):
    means = [
        (x[:, max(c - size // 2, 0) : c + (size + 1) // 2] ** 2).sum(1) / size
        for c in range(x.shape[1])
    ]
    return x / (2 + 0.5 * np.stack(means, 1)) ** 0.75


def unit(x, p, axis):
    return x / np.linalg.norm(x, p, axis, keepdims=True)


def lookups(d):
    return d.integers(0, d.rows, 2, d.rows), d.normal()


IMAGES = (2, 4, 3, 2), (3, 70, 13, 15)
IMAGES_LAST = (2, 3, 2, 4), (3, 13, 15, 70)


def rms(x, weight):
    inverse = 1 / np.sqrt((x * x).mean(1) + 1e-5)
    return x * inverse[:, None] * weight, inverse


def undropped(y, x, gain, shift):
    """`y` with what was dropped put back, so that the result does not depend on the draw."""
    return paddle.where(y > 0, y, gain * x + shift)


# The gain and shift of alpha dropout at p = 0.5, from SELU's two constants.
FLOOR = 1.0507009873554805 * 1.6732632423543772
ALPHA = [(0.5 + FLOOR**2 / 4) ** -0.5 * factor for factor in (1, FLOOR / 2)]


CASES = [
    Case(
        "linear",
        F.linear,
        lambda x, w, b: x @ w + b,
        lambda d: (d.normal(2, d.rows, d.columns), d.normal(d.columns, d.rows), d.normal(d.rows)),
    ),
    Case("linear_vector", F.linear, np.matmul, lambda d: (d.normal(d.rows), d.normal())),
    Case(
        "bilinear",
        F.bilinear,
        lambda x, y, w, b: np.einsum("ni,oij,nj->no", x, w, y, optimize=True) + b,
        lambda d: (d.normal(), d.normal(d.rows, 7), d.normal(4, d.columns, 7), d.normal(1, 4)),
    ),
    Case("embedding", F.embedding, lambda ids, w: w[ids], lookups),
    Case(
        "embedding_padding",
        lambda ids, w: F.embedding(ids, w, -1),
        lambda ids, w: w[ids] * (ids != len(w) - 1)[..., None],
        lookups,
    ),
    Case(
        "one_hot",
        lambda ids: F.one_hot(ids, 9),
        lambda ids: np.eye(9)[ids],
        lambda d: [d.integers(0, 9)],
        gradients=0,
    ),
    Case("normalize", F.normalize, lambda x: unit(x, 2, 1), lambda d: [d.normal()]),
    Case(
        "normalize_p",
        lambda x: F.normalize(x, 3, 0),
        lambda x: unit(x, 3, 0),
        lambda d: [d.normal()],
    ),
    Case(
        "cosine_similarity",
        F.cosine_similarity,
        lambda x, y: (unit(x, 2, 1) * unit(y, 2, 1)).sum(1),
        lambda d: (d.normal(), d.normal(1, d.columns)),
    ),
    batch_norm("NC", (5, 3), (131, 267)),
    batch_norm("NCL", (2, 3, 4), (5, 70, 101)),
    batch_norm("NCHW", *IMAGES),
    batch_norm("NCHW", (2, 1, 3, 2), (9, 3, 35, 37)),
    batch_norm("NHWC", *IMAGES_LAST),
    batch_norm("NCDHW", (2, 2, 2, 3, 2), (3, 35, 5, 7, 9)),
    Case(
        "batch_norm_inference",
        lambda x, w, b: F.batch_norm(x, b, w * w + 1, w, b),
        lambda x, w, b: affine(x - along(b, x, 1), w / np.sqrt(w * w + 1 + 1e-5), b, 1),
        with_weights(*IMAGES, 1),
    ),
    Case(
        "layer_norm",
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        lambda x, w, b: standardised(x, -1) * w + b,
        with_weights((2, 3, 5), (2, 65, 267), -1),
    ),
    Case(
        "layer_norm_bare",
        lambda x: F.layer_norm(x, x.shape[1:]),
        lambda x: standardised(x, (1, 2)),
        lambda d: [d.normal(3, d.rows, 89 if d.large else 2)],
    ),
    Case(
        "group_norm",
        lambda x, w, b: F.group_norm(x, 2, weight=w, bias=b),
        lambda x, w, b: affine(grouped(x, 2), w, b, 1),
        with_weights(*IMAGES, 1),
    ),
    Case(
        "group_norm_nhwc",
        lambda x, w, b: F.group_norm(x, 2, weight=w, bias=b, data_format="NHWC"),
        lambda x, w, b: np.moveaxis(grouped(np.moveaxis(x, -1, 1), 2), 1, -1) * w + b,
        with_weights(*IMAGES_LAST, -1),
    ),
    Case(
        "instance_norm",
        lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
        lambda x, w, b: affine(standardised(x, (2, 3)), w, b, 1),
        with_weights(*IMAGES, 1),
    ),
    Case(
        "local_response_norm",
        lambda x: F.local_response_norm(x, 4, 0.5, k=2.0),
        lambda x: damped(x, 4),
        lambda d: [d.normal(*d.pick(*IMAGES))],
    ),
    Case(
        "rms_norm",
        lambda x, w: F.rms_norm(x, 19, w),
        rms,
        lambda d: [d.normal(d.rows, 19), d.normal(19)],
    ),
    Case(
        "dropouts",
        lambda x: [
            *(
                undropped(f(y, 0.5), y, 2, 0)
                for f, y in [(F.dropout1d, x[0]), (F.dropout2d, x), (F.dropout3d, x[None])]
            ),
            *(undropped(f(x, 0.5), x, *ALPHA) for f in (F.alpha_dropout, F.feature_alpha_dropout)),
        ],
        lambda x: [2 * x[0], 2 * x, 2 * x[None], *[ALPHA[0] * x + ALPHA[1]] * 2],
        lambda d: [d.uniform(1, 2, 2, d.rows, 3, 5)],
        1,
    ),
]
