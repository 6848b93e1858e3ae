"""Indexing and assignment, with one function serving both tensors and arrays."""

from table import Case


def both(name, function, inputs):
    return Case(name, function, function, inputs)


def assigning(name, index, inputs):
    def assign(x, value, *others):
        y = x * 1
        y[index(*others)] = value
        return y * y

    return both(name, assign, inputs)


def through_a_view(x, value):
    y = x * 1
    rows = y[1:]
    rows[::2, 1] = value
    return y * y, rows * 2


def shifted(x):
    y = x * 1
    y[:, 1:] = y[:, :-1]
    return y * y


def block(d):
    return d.normal(d.rows, 3, d.pick(4, 89))


def rows(d, *shape):
    return d.integers(-d.rows, d.rows, *shape)


def three_chosen(d):
    return d.rng.permutation(d.columns) < 3


CASES = [
    both("steps", lambda x: x[::-2, 1::3] * 2, lambda d: [d.normal()]),
    both("new_axes", lambda x: x[None, -1, ..., None, :-1] * 2, lambda d: [block(d)]),
    both("rows", lambda x, i: x[i], lambda d: [d.normal(), rows(d, 2, 40)]),
    both("list", lambda x: x[1:, [0, -1, 0]], lambda d: [d.normal()]),
    both("neighbours", lambda x, i: x[i, [[0], [2]]], lambda d: [block(d), rows(d, 70)]),
    both("apart", lambda x, i: x[i, 1:, [[0], [-1]]], lambda d: [block(d), rows(d, 70)]),
    both("mask", lambda x, m: x[m], lambda d: [d.normal(), d.mask()]),
    both("inner_mask", lambda x, m: x[::2, m], lambda d: [block(d), d.mask(3, d.pick(4, 89))]),
    assigning(
        "set_slice",
        lambda: (slice(None, None, -2), ...),
        lambda d: [d.normal(), d.normal(1, 1, d.columns)],
    ),
    assigning(
        "set_repeated_rows", lambda i: i, lambda d: [d.normal(), d.normal(9, d.columns), rows(d, 9)]
    ),
    assigning(
        "set_apart",
        lambda i: (i, slice(1, None), [0, -1]),
        lambda d: [block(d), d.normal(2, 2), rows(d, 2)],
    ),
    assigning("set_mask_to_one", lambda m: m, lambda d: [d.normal(), d.normal(1), d.mask()]),
    assigning(
        "set_masked_rows", lambda m: m, lambda d: [d.normal(), d.normal(d.columns), d.mask(d.rows)]
    ),
    assigning(
        "set_mask_to_many",
        lambda m: (slice(1, None), m),
        lambda d: [d.normal(), d.normal(3), three_chosen(d)],
    ),
    both("set_through_a_view", through_a_view, lambda d: [d.normal(), d.normal(1)]),
    both("set_overlapping", shifted, lambda d: [d.normal()]),
]
