"""Reshaping, joining, gathering and scattering."""

import itertools
from functools import partial

import numpy as np

import sampan as paddle
from table import Case


def block(d):
    return [d.normal(*d.pick((3, 4, 6), (19, 28, 66)))]


def one(d):
    return [d.normal()]


def two(d):
    return [d.normal(), d.normal()]


def moved(name, function, expected, inputs=block):
    """Times 2, so that generated code reads the result even if it is only a view."""

    def doubled(f):
        def call(*xs):
            results = f(*xs)
            return [y * 2 for y in (results if isinstance(results, list) else [results])]

        return call

    return Case(name, doubled(function), doubled(expected), inputs)


def assigned(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def combined(function, x, index, value):
    x = x.copy()
    function.at(x, index, value)
    return x


def rows(d):
    """A matrix, row numbers with repeats, and a row for each."""
    return [d.normal(), d.integers(-d.rows, d.rows, d.rows + 2), d.normal(d.rows + 2, d.columns)]


def columns(d):
    return [d.normal(), d.integers(0, d.columns, 7).astype("int32"), d.normal(d.rows, 7)]


def elements(d):
    return [d.distinct(), d.integers(0, 4, d.rows, 6), d.normal(d.rows, 6)]


def points(d):
    (x,) = block(d)
    index = np.stack([d.integers(-n, n, 2, d.rows) for n in x.shape[:2]], -1)
    return [x, index, d.normal(2, d.rows, x.shape[2])]


def in_rows(index):
    return np.arange(len(index))[:, None], index


def put_reduced(reduce, function, start):
    def expected(x, i, v):
        emptied = assigned(x, in_rows(i), start)
        return [combined(function, base, in_rows(i), v) for base in (x, emptied)]

    return Case(
        f"put_along_axis_{reduce}",
        lambda x, i, v: [paddle.put_along_axis(x, i, v, 1, reduce, own) for own in (True, False)],
        expected,
        elements,
    )


def with_diagonal(x, y):
    return assigned(x, (np.arange(len(y)), np.arange(len(y)) + 1), y)


CASES = [
    moved("reshape", lambda x: paddle.reshape(x, [0, -1, 2]), lambda x: x.reshape(len(x), -1, 2)),
    moved("flatten", lambda x: paddle.flatten(x, 1), lambda x: x.reshape(len(x), -1)),
    moved(
        "reshape_transposed",
        lambda x: x.transpose([2, 0, 1]).reshape([-1, 2]),
        lambda x: x.transpose([2, 0, 1]).reshape([-1, 2]),
    ),
    moved(
        "unsqueeze_squeeze",
        lambda x: paddle.unsqueeze(x, [0, -1, 2]).squeeze([0, 1]),
        lambda x: x[:, None, :, :, None],
    ),
    moved(
        "transpose",
        lambda x: [paddle.transpose(x, [1, 0, 2]), x.transpose(0, 2), x.permute(0, 2, 1)],
        lambda x: [x.transpose(1, 0, 2), x.swapaxes(0, 2), x.transpose(0, 2, 1)],
    ),
    moved("t", paddle.t, np.transpose, one),
    moved(
        "moveaxis",
        lambda x: paddle.moveaxis(x, [0, 2], [-1, 1]),
        lambda x: np.moveaxis(x, [0, 2], [-1, 1]),
    ),
    moved(
        "unflatten",
        lambda x: x.unflatten(1, [2, -1]),
        lambda x: x.reshape(len(x), 2, -1, x.shape[2]),
    ),
    moved(
        "expand",
        lambda x: [paddle.expand(x[:, :1], [2, -1, 3, -1]), paddle.expand_as(x[0, :, :1], x)],
        lambda x: [np.tile(x[:, :1], (2, 1, 3, 1)), np.broadcast_to(x[0, :, :1], x.shape)],
    ),
    moved(
        "tile",
        lambda x: [paddle.tile(x, [2]), paddle.tile(x, [2, 3, 1])],
        lambda x: [np.tile(x, [2]), np.tile(x, [2, 3, 1])],
        one,
    ),
    moved(
        "repeat_interleave",
        lambda x: [paddle.repeat_interleave(x, 2, 0), paddle.repeat_interleave(x, 3)],
        lambda x: [np.repeat(x, 2, 0), np.repeat(x, 3)],
        one,
    ),
    moved(
        "repeat_each",
        lambda x, n: paddle.repeat_interleave(x, n, 1),
        lambda x, n: np.repeat(x, n, 1),
        lambda d: [d.normal(), d.integers(0, 3, d.columns)],
    ),
    moved(
        "concat",
        lambda x, y: [paddle.concat([x, y[1:], x]), paddle.concat([x.T, y.T[:, ::2]], -1)],
        lambda x, y: [np.concatenate([x, y[1:], x]), np.concatenate([x.T, y.T[:, ::2]], -1)],
        two,
    ),
    moved(
        "stack",
        lambda x, y: [paddle.stack([x, y], axis) for axis in (0, 1, -1)],
        lambda x, y: [np.stack([x, y], axis) for axis in (0, 1, -1)],
        two,
    ),
    moved(
        "named_stacks",
        lambda x, y: [f([x[0], y[1]]) for f in (paddle.hstack, paddle.vstack, paddle.dstack)],
        lambda x, y: [f([x[0], y[1]]) for f in (np.hstack, np.vstack, np.dstack)],
        two,
    ),
    moved("split", lambda x: paddle.split(x, [1, -1, 2], 1), lambda x: np.split(x, [1, -2], 1)),
    moved("one_chunk", lambda x: paddle.chunk(x, 3, -1)[1], lambda x: np.split(x, 3, -1)[1]),
    moved(
        "tensor_split", lambda x: paddle.tensor_split(x, 3, 1), lambda x: np.array_split(x, 3, 1)
    ),
    moved("unbind", lambda x: paddle.unbind(x[:, :3], 1), lambda x: [x[:, i] for i in range(3)]),
    moved("unstack", lambda x: paddle.unstack(x[:3]), lambda x: list(x[:3])),
    moved(
        "slice", lambda x: paddle.slice(x, [0, -1], [1, -4], [99, -1]), lambda x: x[1:, :, -4:-1]
    ),
    moved(
        "strided_slice",
        lambda x: paddle.strided_slice(x, [1, 2], [0, -1], [99, -99], [3, -2]),
        lambda x: x[:, ::3, ::-2],
    ),
    moved("crop", lambda x: paddle.crop(x, [2, -1, 3], [1, 1, 2]), lambda x: x[1:3, 1:, 2:5]),
    moved("flip", lambda x: paddle.flip(x, [0, -1]), lambda x: x[::-1, :, ::-1]),
    moved(
        "rot90",
        lambda x: [paddle.rot90(x, k) for k in (1, 2, -1)],
        lambda x: [np.rot90(x, k) for k in (1, 2, -1)],
        one,
    ),
    moved(
        "roll",
        lambda x: [paddle.roll(x, [1, -70, 0], [0, 2, 1]), paddle.roll(x, 5)],
        lambda x: [np.roll(x, [1, -70], [0, 2]), np.roll(x, 5)],
    ),
    moved(
        "diagonal",
        lambda x: [paddle.diagonal(x), paddle.diagonal(x, -1, 2, 0), paddle.diagonal(x, 2, 1, 2)],
        lambda x: [np.diagonal(x), np.diagonal(x, -1, 2, 0), np.diagonal(x, 2, 1, 2)],
    ),
    moved(
        "unfold",
        lambda x: paddle.unfold(x, 1, 3, 1),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, 1),
    ),
    moved(
        "as_strided",
        lambda x: paddle.as_strided(x, [3, x.shape[1]], [1, 2]),
        lambda x: np.lib.stride_tricks.as_strided(x, [3, x.shape[1]], [8, 16]),
        one,
    ),
    Case(
        "index_put",
        lambda x, i, v: [paddle.index_put(x, i.unbind(-1), v, adds) for adds in (False, True)],
        lambda x, i, v: [
            f(x, (i[..., 0], i[..., 1]), v) for f in (assigned, partial(combined, np.add))
        ],
        points,
    ),
    Case(
        "diagonal_scatter",
        lambda x, y: paddle.diagonal_scatter(x, y, 1),
        with_diagonal,
        lambda d: [d.normal(), d.normal(d.rows)],
    ),
    Case(
        "slice_scatter",
        lambda x, y: paddle.slice_scatter(x, y[:, :2], [1], [1], [5], [2]),
        lambda x, y: assigned(x, np.s_[:, 1:5:2], y[:, :2]),
        two,
    ),
    Case(
        "integers",
        lambda x: [paddle.concat([x, x], 1), x.T.flatten(), x.flip(1), x.tile([2, 1])],
        lambda x: [np.hstack([x, x]), x.T.flatten(), x[:, ::-1], np.tile(x, [2, 1])],
        lambda d: [d.integers(0, 256).astype("uint8")],
        0,
    ),
    Case("gather", lambda x, i, v: paddle.gather(x, i), lambda x, i, v: x[i], rows),
    Case(
        "gather_one", lambda x, i, v: paddle.gather(x, i[0], 1), lambda x, i, v: x[:, i[0]], columns
    ),
    Case("index_select", lambda x, i, v: x.T.index_select(i), lambda x, i, v: x.T[i], columns),
    Case(
        "gather_integers",
        lambda x, i: paddle.gather(x, i, 1),
        lambda x, i: x[:, i],
        lambda d: [d.integers(-9, 9), d.integers(0, d.columns, d.columns)],
        0,
    ),
    Case(
        "take",
        lambda x, i: [paddle.take(x, i, "wrap"), paddle.take(x, i, "clip")],
        lambda x, i: [x.take(i, mode="wrap"), x.take(i, mode="clip")],
        lambda d: [d.normal(4, 5), d.integers(-30, 30, 3, d.columns)],
    ),
    Case("scatter", paddle.scatter, assigned, rows),
    Case(
        "scatter_sums",
        lambda x, i, v: paddle.scatter(x, i, v, overwrite=False),
        lambda x, i, v: combined(np.add, assigned(x, i, 0), i, v),
        rows,
    ),
    Case(
        "index_add",
        lambda x, i, v: paddle.index_add(x, i, 1, v, alpha=2),
        lambda x, i, v: combined(np.add, x, np.s_[:, i], 2 * v),
        columns,
    ),
    Case(
        "index_fill",
        lambda x, i, v: paddle.index_fill(x, i, 1, 3.0),
        lambda x, i, v: assigned(x, np.s_[:, i], 3),
        columns,
    ),
    Case(
        "gather_nd", lambda x, i, v: x.gather_nd(i), lambda x, i, v: x[i[..., 0], i[..., 1]], points
    ),
    Case(
        "scatter_nd_add",
        paddle.scatter_nd_add,
        lambda x, i, v: combined(np.add, x, (i[..., 0], i[..., 1]), v),
        points,
    ),
    Case(
        "index_sample", lambda x, i, v: x.index_sample(i), lambda x, i, v: x[in_rows(i)], elements
    ),
    Case(
        "take_along_axis",
        lambda x, i: [x.take_along_axis(i, 0), x.take_along_axis(i[:, :1], 0)],
        lambda x, i: [np.take_along_axis(x, i, 0), x[i[:, 0]]],
        lambda d: [d.normal(), d.integers(-d.rows, d.rows)],
    ),
    Case(
        "take_along_broadcast_source",
        lambda x, i, v: paddle.take_along_axis(x[:1], i, 1),
        lambda x, i, v: x[0][i],
        elements,
    ),
    Case(
        "gather_elements",
        lambda x, i, v: paddle.gather(x, 1, i[:2]),
        lambda x, i, v: x[in_rows(i[:2])],
        elements,
    ),
    Case(
        "put_along_axis",
        lambda x, i, v: paddle.put_along_axis(x, i, v, 1),
        lambda x, i, v: assigned(x, in_rows(i), v),
        elements,
    ),
    put_reduced("add", np.add, 0),
    put_reduced("mul", np.multiply, 1),
    put_reduced("amax", np.maximum, -np.inf),
    put_reduced("amin", np.minimum, np.inf),
    Case(
        "put_along_axis_mean",
        lambda x, i, v: paddle.put_along_axis(x, i, v, 1, "mean"),
        lambda x, i, v: combined(np.add, x, in_rows(i), v) / combined(np.add, x**0, in_rows(i), 1),
        elements,
    ),
    Case(
        "scatter_add",
        lambda x, i, v: paddle.scatter_add(x, 1, i[:2, :4], v),
        lambda x, i, v: combined(np.add, x, in_rows(i[:2, :4]), v[:2, :4]),
        elements,
    ),
    Case(
        "masks",
        lambda x, m: [paddle.masked_select(x, m), paddle.masked_fill(x, m, -2)],
        lambda x, m: [x[:, m].ravel(), np.where(m, -2, x)],
        lambda d: [d.normal(), d.mask(d.columns)],
    ),
    Case(
        "masked_scatter",
        paddle.masked_scatter,
        lambda x, m, v: assigned(x, m, v.ravel()[: m.sum()]),
        lambda d: [d.normal(), d.mask(), d.normal()],
    ),
    Case("nonzero", paddle.nonzero, np.argwhere, lambda d: [d.mask()], 0),
    Case(
        "unique",
        lambda x: [*paddle.unique(x, True, True, True), paddle.unique(x[:, :2], axis=0)],
        lambda x: [*np.unique(x.ravel(), True, True, True), np.unique(x[:, :2], axis=0)],
        lambda d: [d.integers(0, 4)],
        0,
    ),
    Case(
        "views_and_repeats",
        lambda x: [
            x.view([-1]) * 2,
            x.T.view_as(x) * 2,
            x.repeat(2, 1),
            paddle.msort(x),
            x.contiguous() * 2,
        ],
        lambda x: [
            x.ravel() * 2,
            x.T.reshape(x.shape) * 2,
            np.tile(x, (2, 1)),
            np.sort(x, 0),
            x * 2,
        ],
        lambda d: [d.distinct()],
        1,
    ),
    Case(
        "splits_by_name",
        lambda x: [*paddle.vsplit(x, [1]), *paddle.hsplit(x, 2), *paddle.dsplit(x, [1, 4])],
        lambda x: [*np.vsplit(x, [1]), *np.hsplit(x, 2), *np.dsplit(x, [1, 4])],
        block,
        1,
    ),
    Case(
        "assembled",
        lambda x, y: [
            paddle.column_stack([x, y[:, 0]]),
            paddle.block_diag([x, y]),
            paddle.select_scatter(x, y[0], 0, -1),
            paddle.multiplex([x, y], paddle.to_tensor([[1], [0], [1]])),
            paddle.scatter_nd(paddle.to_tensor([[2], [0], [2]]), x, [3, 5]),
        ],
        lambda x, y: [
            np.column_stack([x, y[:, 0]]),
            np.block([[x, 0 * y], [0 * x, y]]),
            np.stack([x[0], x[1], y[0]]),
            np.stack([y[0], x[1], y[2]]),
            np.stack([x[1], 0 * x[1], x[0] + x[2]]),
        ],
        lambda d: [d.normal(3, 5), d.normal(3, 5)],
        1,
    ),
    Case(
        "runs",
        lambda x: paddle.unique_consecutive(x.repeat_interleave(2)),
        np.ravel,
        lambda d: [d.distinct()],
        1,
    ),
    Case(
        "tuples",
        lambda x: [paddle.cartesian_prod([x, x[:2]]), paddle.combinations(x), paddle.vander(x, 3)],
        lambda x: [
            np.array([*itertools.product(x, x[:2])]),
            np.array([*itertools.combinations(x, 2)]),
            np.vander(x, 3),
        ],
        lambda d: [d.normal(d.pick(4, 47))],
        1,
    ),
]
