"""In-place variants. Each changes a tensor that is not a leaf, and that tensor is the result."""

import numpy as np
from scipy import special

import sampan as paddle
import sampan.nn.functional as F
from table import Case, activation, elementwise


def changed(function, x, *args):
    x = x.clone()
    function(x, *args)
    return x


def twin(name):
    return getattr(paddle.Tensor, f"{name}_", None) or getattr(paddle.tensor, f"{name}_", None)


def row(name, calls, inputs, gradients=1):
    """`calls` has a function's change to `x` and the same in NumPy, both of all the inputs."""
    return Case(
        name,
        lambda *xs: [changed(call, *xs) for call, _ in calls],
        lambda *xs: [expected(*xs) for _, expected in calls],
        inputs,
        gradients,
    )


def bound(function, *args):
    return lambda x: function(x, *args)


def put(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def narrow(low, high):
    return lambda d: [d.uniform(low, high, d.pick(3, 67), 19)]


def square_and_row(d):
    return [d.normal(3, 3), d.normal(1, 3)]


def second_row(*shape):
    return paddle.ones(shape or [1], "int64")


UNARY = {name: f for name, (f, _) in elementwise.UNARY.items() if twin(name) and name != "acosh"}
BINARY = elementwise.ARITHMETIC | {
    name: f for name, (f, _) in elementwise.BINARY.items() if twin(name) and name != "floor_divide"
}
LOWER = np.tri(3, dtype=bool)

CASES = [
    row("unary", [(twin(name), f) for name, f in UNARY.items()], narrow(0.1, 0.45)),
    row(
        "above_one",
        [
            (paddle.acosh_, np.arccosh),
            (paddle.gammaln_, special.gammaln),
            (bound(paddle.polygamma_, 1), lambda x: special.polygamma(1, x)),
            (bound(paddle.multigammaln_, 2), lambda x: special.multigammaln(x, 2)),
            (bound(twin("scale"), 2.0, 3.0), lambda x: 2 * x + 3),
            (bound(twin("clip"), 2, 4), lambda x: x.clip(2, 4)),
            (lambda x: paddle.nan_to_num_(x), lambda x: x),
            (bound(paddle.cumsum_, 1), lambda x: x.cumsum(1)),
            (lambda x: paddle.cumprod_(x.scale_(0.3), 1), lambda x: (0.3 * x).cumprod(1)),
            (
                bound(paddle.renorm_, 2, 0, 14.0),
                lambda x: x * np.minimum(14 / np.linalg.norm(x, axis=1, keepdims=True), 1),
            ),
        ],
        narrow(1.5, 5),
    ),
    row(
        "binary",
        [
            *((twin(name), f) for name, f in BINARY.items()),
            (lambda x, y: x.lerp_(y, 0.25), lambda x, y: x + (y - x) / 4),
            (lambda x, y: x.ldexp_(y), lambda x, y: x * 2**y),
            (lambda x, y: paddle.where_(x > 2.5, x, y), lambda x, y: np.where(x > 2.5, x, y)),
        ],
        lambda d: [*narrow(2.1, 2.9)(d), d.uniform(1.5, 2, 19)],
    ),
    row(
        "activations",
        [
            (bound(getattr(F, f"{name}_"), *args), expected)
            for name, (args, expected) in activation.ELEMENTWISE.items()
            if hasattr(F, f"{name}_")
        ],
        narrow(-4, 4),
    ),
    row(
        "shapes",
        [
            (paddle.flatten_, np.ravel),
            (bound(paddle.reshape_, [19, -1]), lambda x: x.reshape(19, -1)),
            (lambda x: x.unsqueeze_([0, 2]).squeeze_(0), lambda x: x[:, None]),
            (paddle.t_, np.transpose),
            (bound(paddle.transpose_, [1, 0]), np.transpose),
            (lambda x: x.cast_(x.dtype), lambda x: x),
            (bound(paddle.tril_, 1), lambda x: np.tril(x, 1)),
            (bound(paddle.triu_, -1), lambda x: np.triu(x, -1)),
        ],
        narrow(-1, 1),
    ),
    row(
        "writes",
        [
            (lambda x, y: x.index_add_(second_row(), 0, y), lambda x, y: put(x, 1, x[1] + y)),
            (lambda x, y: x.index_fill_(second_row(), 0, 2.0), lambda x, y: put(x, 1, 2)),
            (lambda x, y: x.index_put_([second_row()], y), lambda x, y: put(x, 1, y)),
            (lambda x, y: x.scatter_(second_row(), y), lambda x, y: put(x, 1, y)),
            (lambda x, y: x.put_along_axis_(second_row(1, 3), y, 0), lambda x, y: put(x, 1, y)),
            (
                lambda x, y: x.scatter_add_(0, second_row(1, 3), y),
                lambda x, y: put(x, 1, x[1] + y),
            ),
            (
                lambda x, y: x.masked_fill_(paddle.to_tensor(LOWER), 2.0),
                lambda x, y: put(x, LOWER, 2),
            ),
            (
                lambda x, y: x.masked_scatter_(paddle.to_tensor(~LOWER), y),
                lambda x, y: put(x, ~LOWER, y[0]),
            ),
            (lambda x, y: x.addmm_(y.T, y, 2.0, 3.0), lambda x, y: 2 * x + 3 * y.T @ y),
            (
                lambda x, y: x.unsqueeze_(0).baddbmm_(y.T[None], y[None], 2.0, 3.0),
                lambda x, y: (2 * x + 3 * y.T @ y)[None],
            ),
        ],
        square_and_row,
    ),
    Case(
        "incomplete_gamma",
        lambda y: [
            changed(f, paddle.full_like(y, 2.5), y) for f in (paddle.gammainc_, paddle.gammaincc_)
        ],
        lambda y: [special.gammainc(2.5, y), special.gammaincc(2.5, y)],
        lambda d: [d.uniform(0.5, 5, d.columns)],
        1,
    ),
    row(
        "integers",
        [
            (twin(name), f)
            for name, f in elementwise.ON_INTEGERS.items()
            if name != "less_than" and twin(name)
        ],
        elementwise.integers("int32"),
        0,
    ),
    row(
        "truth_values",
        [
            *((twin(name), f) for name, f in elementwise.PREDICATES.items() if twin(name)),
            (lambda a, b: a.logical_not_(), lambda a, b: ~a),
            (lambda a, b: a.bitwise_invert_(), lambda a, b: ~a),
        ],
        lambda d: [d.mask(), d.mask(d.columns)],
        0,
    ),
]
