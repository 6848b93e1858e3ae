import numpy as np

import sampan as paddle
from table import Case


def matrix(d):
    return [d.normal()]


def vector(d):
    return [d.normal(d.pick(4, 187))]


def nothing(d):
    return []


def embedded(x):
    return np.stack([np.diag(row, -1) for row in x]).transpose(2, 0, 1)


def parts(z):
    return z.real(), z.imag()


CASES = [
    Case("tril", lambda x: paddle.tril(x, 1), lambda x: np.tril(x, 1), matrix),
    Case(
        "triu",
        lambda x: paddle.triu(x, -1),
        lambda x: np.triu(x, -1),
        lambda d: [d.normal(2, d.rows, 133)],
    ),
    Case("diag_of_vector", lambda x: paddle.diag(x, 2, 7), lambda x: np.diag(x - 7, 2) + 7, vector),
    Case(
        "diag_of_matrix",
        lambda x: [paddle.diag(x, k) for k in (-1, 0, 3, 999)],
        lambda x: [np.diag(x, k) for k in (-1, 0, 3, 999)],
        matrix,
    ),
    Case(
        "diagflat",
        lambda x: paddle.diagflat(x, -1),
        lambda x: np.diagflat(x, -1),
        lambda d: [d.normal(2, d.pick(2, 93))],
    ),
    Case(
        "diag_embed",
        lambda x: paddle.diag_embed(x, -1, 2, 0),
        embedded,
        lambda d: [d.normal(3, d.pick(2, 107))],
    ),
    Case(
        "meshgrid",
        paddle.meshgrid,
        lambda *xs: np.meshgrid(*xs, indexing="ij"),
        lambda d: [d.normal(d.rows), d.normal(d.columns)],
    ),
    Case(
        "meshgrid_xy",
        lambda *xs: paddle.meshgrid(xs, indexing="xy"),
        np.meshgrid,
        lambda d: [d.normal(2), d.normal(d.rows), d.normal(5)],
    ),
    Case("clone", paddle.clone, np.copy, matrix),
    Case(
        "full_like", lambda x: paddle.full_like(x, 2.5), lambda x: np.full_like(x, 2.5), matrix, 0
    ),
    Case(
        "complex",
        lambda x, y: parts(paddle.complex(x, y) ** 2),
        lambda x, y: (x * x - y * y, 2 * x * y),
        lambda d: [d.normal(), d.normal(d.columns)],
    ),
    Case(
        "polar",
        lambda r, a: parts(paddle.polar(r, a)),
        lambda r, a: (r * np.cos(a), r * np.sin(a)),
        lambda d: [d.normal(), d.normal()],
    ),
    Case(
        "arange",
        lambda: paddle.arange(9000, -30000, -3),
        lambda: np.arange(9000, -30000, -3),
        nothing,
        0,
    ),
    Case(
        "arange_float",
        lambda: paddle.arange(1, 400, 0.01),
        lambda: np.arange(1, 400, 0.01),
        nothing,
        0,
    ),
    Case(
        "linspace",
        lambda: paddle.linspace(-1, 7, 35001),
        lambda: np.linspace(-1, 7, 35001),
        nothing,
        0,
    ),
    Case(
        "logspace",
        lambda: paddle.logspace(-1, 3, 2001, 2),
        lambda: np.logspace(-1, 3, 2001, base=2),
        nothing,
        0,
    ),
    Case("eye", lambda: paddle.eye(131, 267), lambda: np.eye(131, 267), nothing, 0),
]
