"""Reductions, scans, order statistics and norms."""

import numpy as np
from scipy import integrate, special

import sampan as paddle
from table import Case

AXES = {"all": None, "first": 0, "middle": 1, "last": -1, "outer": (0, 2)}


def block_shape(d):
    return d.pick((3, 4, 5), (19, 27, 67))


def block(d):
    return [d.distinct(*block_shape(d))]


def near_one(d):
    return [1 + block(d)[0] / d.pick(4, 400)]


def matrix(d):
    return [d.distinct()]


def vectors(d):
    return [d.distinct(3, d.columns + 1)]


def over_axes(function, axes=None):
    return lambda x: [function(x, axis) for axis in axes or AXES.values()]


def along(name, function, expected, inputs=block):
    return [
        Case(f"{name}_{label}", over_axes(function, [axis]), over_axes(expected, [axis]), inputs)
        for label, axis in AXES.items()
    ]


def together(name, function, expected, inputs=block, axes=None, gradients=2):
    return Case(name, over_axes(function, axes), over_axes(expected, axes), inputs, gradients)


def descending(x, axis):
    return np.argsort(-x, axis, kind="stable")


def top(x, k, axis):
    positions = descending(x, axis).take(range(k), axis)
    return np.take_along_axis(x, positions, axis), positions


def few_values(d):
    return [d.integers(0, 4, *block_shape(d)).astype("int32")]


def with_zeros(d):
    x = d.uniform(0.9, 1.1, 3, d.columns)
    x[0, 1] = x[1, 0] = x[1, 2] = 0
    return [x]


def with_nan(d):
    x = d.distinct(3, d.columns + 1)
    x[0, 1] = x[1, 0] = x[1, 2] = np.nan
    return [x]


def p_norm(p):
    return lambda x, axis: (abs(x) ** p).sum(axis) ** (1 / p)


ONE_AXIS = [0, 1, -1]


def skipping(library, x):
    x = library.where(x > 1.7, np.nan, x)
    centres = [f(x, 1) for f in (library.nansum, library.nanmean, library.nanmedian)]
    return [*centres, library.nanquantile(x, 0.3, 1)]


CASES = [
    *along("sum", paddle.sum, np.sum),
    *along("mean", paddle.mean, np.mean),
    *along("max", paddle.max, np.max),
    together("min", paddle.min, np.min),
    together("prod", paddle.prod, np.prod, near_one, [0, 1, -1]),
    together("prod_with_zeros", paddle.prod, np.prod, with_zeros, [0, 1, None]),
    together("logsumexp", paddle.logsumexp, special.logsumexp),
    together("var", paddle.var, lambda x, axis: x.var(axis, ddof=1)),
    together("std", lambda x, axis: paddle.std(x, axis, unbiased=False), np.std),
    together(
        "keepdim",
        lambda x, axis: x.sum(axis, keepdim=True) * x.max(axis, keepdim=True),
        lambda x, axis: x.sum(axis, keepdims=True) * x.max(axis, keepdims=True),
    ),
    together(
        "transposed_and_sliced",
        lambda x, axis: x.transpose([2, 0, 1])[1::2, :, :-1].sum(axis),
        lambda x, axis: x.transpose([2, 0, 1])[1::2, :, :-1].sum(axis),
    ),
    Case(
        "long_vector",
        lambda x: [x.sum(), x.mean(), x.max(), x.argmin()],
        lambda x: [x.sum(), x.mean(), x.max(), x.argmin()],
        lambda d: [d.distinct(d.pick(7, 70_001))],
    ),
    together("integer_sum", paddle.sum, np.sum, few_values, gradients=0),
    together("integer_max", paddle.max, np.max, lambda d: [d.integers(-999, 0, 9, 8, 67)], None, 0),
    together("count_nonzero", paddle.count_nonzero, np.count_nonzero, few_values, gradients=0),
    together("any", paddle.any, np.any, lambda d: [block(d)[0] > 1.9], gradients=0),
    together("all", paddle.all, np.all, lambda d: [block(d)[0] < 1.9], gradients=0),
    together("argmax", paddle.argmax, np.argmax, block, [None, *ONE_AXIS], 0),
    together("argmin_of_ties", paddle.argmin, np.argmin, few_values, [None, *ONE_AXIS], 0),
    together("cumsum", paddle.cumsum, np.cumsum, block, ONE_AXIS),
    together("integer_cumsum", paddle.cumsum, np.cumsum, few_values, [None, *ONE_AXIS], 0),
    together("cumprod", paddle.cumprod, np.cumprod, near_one, ONE_AXIS),
    together("cumprod_with_zeros", paddle.cumprod, np.cumprod, with_zeros, [0, 1], 1),
    together("logcumsumexp", paddle.logcumsumexp, np.logaddexp.accumulate, vectors, [0, 1]),
    together("cummax", lambda x, a: paddle.cummax(x, a)[0], np.maximum.accumulate, matrix, [0, 1]),
    together("cummin", lambda x, a: paddle.cummin(x, a)[0], np.minimum.accumulate, matrix, [0, 1]),
    together("sort", paddle.sort, np.sort, block, ONE_AXIS),
    together(
        "argsort_of_ties",
        lambda x, a: paddle.argsort(x, a, True),
        descending,
        few_values,
        [0, 2],
        0,
    ),
    Case(
        "topk",
        lambda x: [*paddle.topk(x, 3), *paddle.topk(x, 2, 0), *paddle.topk(x, 1, 1)],
        lambda x: [*top(x, 3, -1), *top(x, 2, 0), *top(x, 1, 1)],
        block,
    ),
    Case("topk_of_ties", lambda x: paddle.topk(x, 3), lambda x: top(x, 3, -1), few_values, 0),
    Case(
        "kthvalue",
        lambda x: paddle.kthvalue(x, 2, 0),
        lambda x: (np.sort(x, 0)[1], np.argsort(x, 0)[1]),
        matrix,
    ),
    together("median", paddle.median, np.median, vectors, [None, 0, 1]),
    together(
        "quantile",
        lambda x, axis: paddle.quantile(x, [0.3, 1], axis, keepdim=True),
        lambda x, axis: np.quantile(x, [0.3, 1], axis, keepdims=True),
        vectors,
        [None, 1],
    ),
    *(
        together(f"{name}_of_nan", getattr(paddle, name), getattr(np, name), with_nan, [0, 1], 0)
        for name in ("nansum", "nanmean", "nanmedian", "median", "max", "argmax", "sort")
    ),
    Case(
        "searchsorted",
        lambda edges, x: [paddle.searchsorted(edges, x), paddle.bucketize(x, edges, right=True)],
        lambda edges, x: [edges.searchsorted(x), edges.searchsorted(x, "right")],
        lambda d: [np.sort(d.integers(0, 9, 6)), d.integers(-1, 10)],
        0,
    ),
    Case(
        "bincount",
        lambda x, w: [paddle.bincount(x), paddle.bincount(x, w, 12)],
        lambda x, w: [np.bincount(x), np.bincount(x, w, 12)],
        lambda d: [d.integers(0, 9, d.columns), d.normal(d.columns)],
    ),
    Case("trace", lambda x: paddle.trace(x, 1, 2, 0), lambda x: np.trace(x, 1, 2, 0), block),
    Case("diff", lambda x: paddle.diff(x, 2, 0, x), lambda x: np.diff(x, 2, 0, x), matrix),
    Case(
        "trapezoid",
        lambda y, x: [paddle.trapezoid(y, dx=2), paddle.cumulative_trapezoid(y, x, axis=0)],
        lambda y, x: [integrate.trapezoid(y, dx=2), integrate.cumulative_trapezoid(y, x, axis=0)],
        lambda d: [d.normal(), d.normal(d.rows)],
    ),
    Case(
        "reduce_as",
        lambda x: paddle.reduce_as(x, x[0, :, :1]),
        lambda x: x.sum((0, 2))[:, None],
        block,
    ),
    together("norm", lambda x, axis: paddle.norm(x, "fro", axis), p_norm(2)),
    together("norm_1", lambda x, axis: paddle.linalg.vector_norm(x, 1, axis), p_norm(1)),
    together("norm_3", lambda x, axis: paddle.linalg.vector_norm(x, 3, axis), p_norm(3)),
    Case(
        "norm_of_two_axes",
        lambda x: paddle.norm(x, axis=[0, 1]),
        lambda x: np.linalg.norm(x, 2),
        matrix,
        1,
    ),
    Case("norm_inf", lambda x: paddle.norm(x, np.inf), lambda x: abs(x).max(), matrix),
    Case(
        "matrix_norms",
        lambda x: [paddle.norm(x, p, [1, 0], True) for p in ("fro", "nuc", 1, 2, -2, -np.inf)],
        lambda x: [np.linalg.norm(x, p, (1, 0), True) for p in ("fro", "nuc", 1, 2, -2, -np.inf)],
        lambda d: [d.normal(4, d.pick(5, 21), 2)],
    ),
    Case(
        "cdist",
        paddle.cdist,
        lambda x, y: np.linalg.norm(x[:, None] - y, axis=-1),
        lambda d: [d.normal(d.rows, 7), d.normal(4, 7)],
    ),
    Case(
        "renorm",
        lambda x: paddle.renorm(x, 2, 1, 1.5),
        lambda x: x * np.minimum(1.5 / np.linalg.norm(x, axis=0), 1),
        vectors,
    ),
    Case(
        "amax_and_dist",
        lambda x: [paddle.amax(x, [0, 2]), paddle.amin(x, 1, True), paddle.dist(x, x[:1] / 3, 3)],
        lambda x: [
            x.max((0, 2)),
            x.min(1, keepdims=True),
            (abs(x - x[:1] / 3) ** 3).sum() ** (1 / 3),
        ],
        block,
        1,
    ),
    Case(
        "mode",
        lambda x: paddle.mode(paddle.concat([x, x[:, 1:2]], 1))[0],
        lambda x: x[:, 1],
        matrix,
        1,
    ),
    Case(
        "passing_over_nan",
        lambda x: skipping(paddle, x),
        lambda x: skipping(np, x),
        vectors,
        1,
    ),
]
